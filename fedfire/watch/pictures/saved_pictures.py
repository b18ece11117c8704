"""The three kinds of picture that a watch saves, as its site's settings ask for them."""

from pathlib import Path

from fedfire.watch.health.registry import HealthRegistry
from fedfire.watch.pictures.disk_writer import DiskWriter
from fedfire.watch.pictures.erasure.selection import ErasureScope
from fedfire.watch.pictures.ordinary_frames import OrdinaryFrames
from fedfire.watch.pictures.snapshots import AlarmSnapshots, DoubtfulFrames, SnapshotStore
from fedfire.watch.settings import Pictures, Watch


class SavedPictures:
    """A watch's snapshots of alarms, and its doubtful and ordinary frames, if it keeps those.

    Each kind has a disk writer of its own, so that one hung disk holds up no other. Folders that
    the site does not name lie in ``usual_parent``.
    """

    def __init__(
        self, site: Watch, usual_parent: Path, examples: Path, health: HealthRegistry
    ) -> None:
        self._site = site
        self._usual_parent = usual_parent
        self._disks = {name: DiskWriter(name) for name in ("snapshots", "doubtful", "ordinary")}
        for name, disk in self._disks.items():
            health.add(name, disk)

        store = self._store(site.snapshots, "snapshots")
        self.snapshots = AlarmSnapshots(store, self._disks["snapshots"])
        self.doubtful = self._doubtful_frames(site)
        self.ordinary = self._ordinary_frames(site, examples)

    def apply(self, site: Watch, examples: Path) -> None:
        """Takes up new settings. A kind whose settings are the same keeps what it remembers."""
        before = self._site
        self._site = site
        self.snapshots.store = self._store(site.snapshots, "snapshots")
        if site.doubtful != before.doubtful:
            self.doubtful = self._doubtful_frames(site)
        if (site.ordinary, site.examples) != (before.ordinary, before.examples):
            self.ordinary = self._ordinary_frames(site, examples)

    def forget(self, selection: ErasureScope) -> None:
        """Drops these pictures from memory. Some may still be being written, until ``catch_up``."""
        for kind in (self.snapshots, self.doubtful, self.ordinary):
            if kind:
                kind.forget(selection)

    def catch_up(self) -> None:
        for disk in self._disks.values():
            disk.catch_up()

    def close(self) -> None:
        for disk in self._disks.values():
            disk.close()

    def _store(self, settings: Pictures, usual_name: str) -> SnapshotStore:
        return SnapshotStore(settings.folder or self._usual_parent / usual_name, settings.megabytes)

    def _doubtful_frames(self, site: Watch) -> DoubtfulFrames | None:
        if not site.doubtful:
            return None
        return DoubtfulFrames(self._store(site.doubtful, "doubtful"), self._disks["doubtful"])

    def _ordinary_frames(self, site: Watch, examples: Path) -> OrdinaryFrames | None:
        if not site.ordinary:
            return None
        return OrdinaryFrames(examples, site.ordinary, self._disks["ordinary"])
