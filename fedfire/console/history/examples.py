"""Keeps the site's labelled examples equal to the verdicts."""

from contextlib import suppress
from functools import partial

from fedfire.console.history.incident_files import frame_file
from fedfire.console.history.records import Incident, NotFoundError
from fedfire.console.history.store import History
from fedfire.data.dataset.examples import remove_example, shrink_examples, write_example
from fedfire.watch.pictures.disk_writer import DiskWriter
from fedfire.watch.watcher import Watcher


class ExampleWriter:
    """An example is a copy, so it outlasts its incident."""

    def __init__(self, watcher: Watcher, history: History, disk: DiskWriter) -> None:
        self._watcher, self._history, self._disk = watcher, history, disk

    def update(self, incident: Incident) -> None:
        if incident.judged:
            self._disk.submit(("example", incident.id), partial(self._write, incident.id))

    def _write(self, incident: str) -> None:
        folder, settings = self._watcher.examples, self._watcher.site.examples
        with suppress(NotFoundError):
            example = self._history.get(incident).as_example()
            names = map(frame_file, range(len(example.frames) if example else 0))
            jpegs = [self._history.files.read(incident, name) for name in names]
            if example and all(jpegs):
                write_example(folder, example, [*filter(None, jpegs)])
                shrink_examples(folder, settings.megabytes)
            else:
                remove_example(folder, incident)
