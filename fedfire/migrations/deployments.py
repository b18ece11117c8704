"""The door of a deployment whose members all keep their state on this machine."""

from collections.abc import Sequence
from pathlib import Path

from fedfire.migrations import m004_refound_deployment
from fedfire.migrations.runner import migrate


def migrate_deployment(admin: Path, members: Sequence[Path]) -> None:
    """Before any member is started. The bundles lie in one folder."""
    migrate(admin.parent, [m004_refound_deployment.migration(admin, members)])
