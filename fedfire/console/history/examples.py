"""Keeps the site's labelled examples equal to the verdicts."""

from functools import partial

from fedfire.console.history.incident_files import frame_file
from fedfire.console.history.records import Incident, NotFoundError
from fedfire.console.history.store import History
from fedfire.core.storage import write_atomically
from fedfire.data.dataset.verdicts import remove_example, shrink_examples, write_example
from fedfire.watch.pictures.disk_writer import DiskWriter
from fedfire.watch.pictures.verified import VERIFIED_FILE, verified_file
from fedfire.watch.watcher import Watcher


class ExampleWriter:
    """Copies a judged incident's frames to the examples, where they outlast the incident."""

    def __init__(self, watcher: Watcher, history: History, disk: DiskWriter) -> None:
        self._watcher = watcher
        self._history = history
        self._disk = disk

    def update(self, incident: Incident) -> None:
        if incident.judged:
            self._disk.submit(("example", incident.id), partial(self._write, incident.id))

    def _write(self, incident_id: str) -> None:
        try:
            example = self._history.get(incident_id).as_example()
        except NotFoundError:  # It has expired meanwhile.
            return

        jpegs = self._frames(incident_id, len(example.frames)) if example else []
        folder = self._watcher.examples
        if example and len(jpegs) == len(example.frames):
            write_example(folder, example, jpegs)
            verified = self._history.files.read(incident_id, VERIFIED_FILE)
            if verified and example.verdict == "false":
                write_atomically(verified_file(example, folder), verified)
            shrink_examples(folder, self._watcher.site.examples.megabytes)
        else:
            remove_example(folder, incident_id)

    def _frames(self, incident_id: str, count: int) -> list[bytes]:
        """Those that are still there."""
        names = map(frame_file, range(count))
        jpegs = (self._history.files.read(incident_id, name) for name in names)
        return [jpeg for jpeg in jpegs if jpeg]
