"""Up to 0.2.0, a run named its rules version, and ``--rules`` put one among its settings.

Those settings are also in a suite's cells and in exported models, which fedfire may not write to.
So the key is dropped whenever settings are read, and only a run that resumes changes on disk.
"""

import json
import logging
from collections.abc import Mapping
from functools import partial
from pathlib import Path

from fedfire.migrations.runner import Backup, Migration

NAME = "002_runs_without_rules"

_CONFIG = "config.json"
_SUMMARY = "summary.json"
_LAST_RULES = 3  # Its arithmetic is today's.

log = logging.getLogger(__name__)


def without_rules(settings: Mapping[str, object]) -> dict[str, object]:
    return {key: value for key, value in settings.items() if key != "rules"}


def migration(run: Path) -> Migration:
    """Keeps an unfinished run's configuration, which resuming writes anew without a version."""
    return Migration(NAME, partial(_keep_config, run))


def _keep_config(run: Path, backup: Backup) -> None:
    if (run / _SUMMARY).exists() or not (run / _CONFIG).exists():
        return

    content = (run / _CONFIG).read_bytes()
    backup.keep(_CONFIG, content)
    rules = json.loads(content).get("rules", _LAST_RULES)
    if rules != _LAST_RULES:
        log.info("%s began under rules version %s, and goes on under this release's.", run, rules)
