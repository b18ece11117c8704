"""The parts of a running console, and the watch's way into them."""

from collections.abc import Mapping
from contextlib import ExitStack, closing
from pathlib import Path

from fedfire.console.actions import Actions
from fedfire.console.auth.accounts import console_folder
from fedfire.console.auth.sign_in import SignIn
from fedfire.console.camera_editor import CameraEditor
from fedfire.console.federation import FederationView
from fedfire.console.history.examples import ExampleWriter
from fedfire.console.history.recorder import Recorder
from fedfire.console.history.store import History
from fedfire.console.live import LiveView
from fedfire.console.mqtt_commands import MqttCommands
from fedfire.core.errors import FedfireError
from fedfire.watch.alarms.events import EventWithFrame
from fedfire.watch.observer import Observer, SeenFrame
from fedfire.watch.pictures.disk_writer import DiskWriter
from fedfire.watch.pictures.erasure.selection import ErasureScope
from fedfire.watch.watcher import Watcher


class Services(Observer):
    """``version`` changes whenever open pages should look again. ``stack`` ends its threads."""

    def __init__(self, watcher: Watcher, config: Path | None, stack: ExitStack) -> None:
        self.watcher, self.folder, self.version = watcher, console_folder(watcher.state), 0
        self.is_closing = False
        self.disk, self._history_disk = (
            stack.enter_context(closing(DiskWriter(name))) for name in ("console", "history")
        )
        self.history = history = History(self.folder, self._history_disk, self._changed)
        stack.callback(history.database.close)
        self.live, self.sign_in = LiveView(lambda: watcher.cameras), SignIn(self.folder, self.disk)
        examples = ExampleWriter(watcher, history, self._history_disk)
        self.recorder = Recorder(watcher, history, self.live, examples)
        self.sign_in.record = self.recorder.record
        self.actions = Actions(watcher, history, self.live, self.recorder, examples)
        self.editor, self.federation = CameraEditor(watcher, config), FederationView(watcher.model)
        self._commands = MqttCommands(self.actions)
        self._workers = (self.live.worker, self.sign_in.worker, self._commands.worker)
        self.recorder.worker.start()
        stack.callback(self._history_disk.flush, 3)
        stack.callback(self.recorder.close)
        for worker in self._workers:
            worker.start()
            stack.callback(worker.stop, 0.5)

    def frame(self, seen: SeenFrame) -> None:
        self.live.offer(seen)

    def notice(self, notice: EventWithFrame) -> None:
        self.recorder.offer(notice)
        self._changed()

    def command(self, camera: str | None, text: str) -> None:
        self._commands.offer(camera, text)

    def forget(self, selection: ErasureScope) -> None:
        self.live.forget(selection)
        self.recorder.erase(selection)
        self._history_disk.catch_up()
        if error := self.history.database.error:  # Its file has the incidents still.
            raise FedfireError(error)

    def errors(self) -> Mapping[str, str | None]:
        history = (self.history.database, self._history_disk, self.recorder.worker)
        parts = {"history": history, "console": (self.sign_in, self.disk, *self._workers)}
        return {
            name: next(filter(None, (part.error for part in own)), None)
            for name, own in parts.items()
        }

    def _changed(self) -> None:
        self.version += 1
