"""The door of a site's kept models."""

from contextlib import suppress

from fedfire.core.errors import FedfireError
from fedfire.migrations import m006_kept_heads
from fedfire.migrations.runner import migrate_if_possible
from fedfire.watch.models.registry import ModelRegistry


def migrate_models(registry: ModelRegistry) -> None:
    """Before a watch opens its model. A damaged index is for the watch to report."""
    with suppress(FedfireError, OSError):
        if registry.index().models:
            migrate_if_possible(registry.folder.parent, [m006_kept_heads.migration(registry)])
