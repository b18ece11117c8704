"""Watches all the cameras: one thread scores, while others decode, deliver and check models."""

import logging
import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from fedfire.data.vocabulary import SYNTHETIC
from fedfire.errors import FedfireError
from fedfire.storage import cache_folder, exclusively, read_record, write_record
from fedfire.watch.events import CameraState, CameraStates, Event
from fedfire.watch.model_registry import ModelRegistry
from fedfire.watch.model_updater import ModelUpdater
from fedfire.watch.monitor import Monitor, WatchStatus
from fedfire.watch.outbox import LogFile, Outbox, Output
from fedfire.watch.pipeline import CameraPipeline
from fedfire.watch.settings import Watch
from fedfire.watch.snapshots import SnapshotStore

_REGISTRY_SECONDS, _STALL_SECONDS = 1, 30

log = logging.getLogger(__name__)


def registry_of(state: Path) -> ModelRegistry:
    return ModelRegistry(state / "models")


def watch_cameras(
    model: Path, watch: Watch, show: Callable[[Event], None], stopped: threading.Event
) -> bool:
    """Until it is stopped or all recordings have ended. False if one could not be read."""
    _check_sources(watch)
    with ExitStack() as stack:
        state = watch.state or Path(stack.enter_context(TemporaryDirectory()))
        stack.enter_context(exclusively(state, f"Another watch is using {state}; stop it first."))
        watcher = _Watcher(model, watch, state, show, stack)
        updater = ModelUpdater(
            model, watch, watcher.registry, lambda: watcher.active_model, watcher.announce
        )
        with closing(updater):
            watcher.run(stopped)
        return not any(
            own.camera_state.fault for own in watcher.pipelines if not own.camera.is_live
        )


class _Watcher:
    def __init__(
        self,
        model: Path,
        watch: Watch,
        state: Path,
        show: Callable[[Event], None],
        stack: ExitStack,
    ) -> None:
        self._show, self._lock = show, threading.Lock()
        self.registry, self._states_file = registry_of(state), state / "standings.json"
        self.registry.ensure_model(model)
        self.active_model = self.registry.active_model()
        log.info("Watching with the model %.12s.", self.active_model.detector.info.model_sha256)
        if self.active_model.detector.info.synthetic:
            log.warning(SYNTHETIC)

        stored = CameraStates()
        with suppress(FileNotFoundError, FedfireError):
            stored = read_record(self._states_file, CameraStates)
        usual = watch.state or cache_folder()
        snapshots = SnapshotStore(
            watch.snapshots.folder or usual / "snapshots", watch.snapshots.megabytes
        )
        doubtful = None
        if watch.doubtful:
            doubtful = SnapshotStore(
                watch.doubtful.folder or usual / "doubtful", watch.doubtful.megabytes
            )
        self._awake_at = now = time.monotonic()
        self.pipelines = []
        for name, camera in watch.cameras.items():
            camera_state = (
                stored.cameras.get(name, CameraState()) if camera.is_live else CameraState()
            )
            pipeline = CameraPipeline(name, camera, camera_state, snapshots, doubtful, now)
            self.pipelines.append(stack.enter_context(closing(pipeline)))
        self._outboxes = [
            stack.enter_context(closing(Outbox(name, output, state / "outbox")))
            for name, output in self._outputs(watch)
        ]
        stack.enter_context(closing(Monitor(watch.listen, self._status)))

    def run(self, stopped: threading.Event) -> None:
        registry_read_at = time.monotonic()
        while (pipeline := min(self.pipelines, key=lambda own: own.due)).due < math.inf:
            if stopped.wait(min(1, pipeline.due - time.monotonic())):
                return
            self._awake_at = now = time.monotonic()
            if now > registry_read_at + _REGISTRY_SECONDS:
                registry_read_at = now
                self._follow_registry()
            for event in pipeline.step(self.active_model, now) if now >= pipeline.due else ():
                self.announce(event)

    def announce(self, event: Event) -> None:
        with self._lock:
            for outbox in self._outboxes:
                outbox.post(event)
            with suppress(OSError):  # At worst, an alarm is repeated after a restart.
                write_record(self._states_file, CameraStates(cameras=self._camera_states()))
            self._show(event)

    def _follow_registry(self) -> None:
        before = self.active_model
        with suppress(FedfireError, OSError, IndexError):  # No damage there may stop the cameras.
            self.active_model = self.registry.active_model(before)
        if self.active_model.detector is not before.detector:
            self.announce(
                Event(event="adopted", model=self.active_model.detector.info.model_sha256)
            )

    def _outputs(self, watch: Watch) -> Iterator[tuple[str, Output]]:
        if watch.log:
            yield "log", LogFile(watch.log)
        if watch.webhook:
            from fedfire.watch.webhook import WebhookOutput

            yield "webhook", WebhookOutput(watch.webhook, watch.site)
        if watch.mqtt:
            from fedfire.watch.mqtt import MqttOutput

            yield "mqtt", MqttOutput(watch.mqtt, watch.site, self._camera_states)

    def _camera_states(self) -> dict[str, CameraState]:
        return {pipeline.name: pipeline.camera_state for pipeline in self.pipelines}

    def _status(self) -> WatchStatus:
        is_stalled = time.monotonic() - self._awake_at > _STALL_SECONDS
        return WatchStatus(self.pipelines, self._outboxes, self.active_model, is_stalled)


def _check_sources(watch: Watch) -> None:
    if not watch.cameras:
        raise FedfireError("There is nothing to watch; name a source, or a --config with cameras.")
    for name, camera in watch.cameras.items():
        if camera.path and not camera.is_live and not camera.path.exists():
            # A mistyped address looks like a path, and may hold a password.
            shown = "" if set(str(camera.path)) & set(":@=?") else f", {camera.path},"
            raise FedfireError(
                f"The source of {name}{shown} is no file, folder or device, and no rtsp:// or "
                "http:// address; mend it."
            )
