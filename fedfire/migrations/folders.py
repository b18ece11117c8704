"""The doors that need nothing but ``core``: stored settings, a run, a watch's state, the cache."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from fedfire.core.errors import FedfireError
from fedfire.core.storage import cache_folder
from fedfire.migrations import m001_private_modes, m002_runs_without_rules, m005_one_backbone
from fedfire.migrations.runner import migrate, migrate_if_possible


def current_settings(stored: Mapping[str, object]) -> dict[str, object]:
    """Settings that some release has stored, in today's keys."""
    return m002_runs_without_rules.without_rules(stored)


def migrate_run(run: Path) -> None:
    """Before a run is written to, once its configuration has been read."""
    migrations = [
        m001_private_modes.migration(run, m001_private_modes.IN_A_RUN),
        m002_runs_without_rules.migration(run),
        m005_one_backbone.migration(run, m005_one_backbone.IN_A_RUN),
    ]
    migrate_if_possible(run, migrations)


def migrate_watch_state(state: Path) -> None:
    """Before a watch starts. It never keeps one from starting."""
    migrations = [m001_private_modes.migration(state, m001_private_modes.IN_A_WATCH)]
    migrate_if_possible(state, migrations)


def migrate_cache() -> None:
    """Before any command. A missing or read-only cache is no reason to write or say anything."""
    cache = cache_folder()
    migrations = [
        m001_private_modes.migration(cache, m001_private_modes.IN_THE_CACHE),
        m005_one_backbone.cache_migration(cache),
    ]
    with suppress(FedfireError, OSError):
        if cache.is_dir():
            migrate(cache, migrations)
