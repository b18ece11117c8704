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
from fedfire.watch.events import Event, Standing, Standings
from fedfire.watch.model_registry import Shelf
from fedfire.watch.model_updater import Steward
from fedfire.watch.monitor import Monitor, Situation
from fedfire.watch.outbox import LogFile, Outbox, Output
from fedfire.watch.pipeline import Lookout
from fedfire.watch.settings import Watch
from fedfire.watch.snapshots import Album

_SHELF_SECONDS, _STALL_SECONDS = 1, 30

log = logging.getLogger(__name__)


def shelf_of(state: Path) -> Shelf:
    return Shelf(state / "models")


def watch_cameras(
    model: Path, watch: Watch, show: Callable[[Event], None], stopped: threading.Event
) -> bool:
    """Until it is stopped or all recordings have ended. False if one could not be read."""
    _check_sources(watch)
    with ExitStack() as stack:
        state = watch.state or Path(stack.enter_context(TemporaryDirectory()))
        stack.enter_context(exclusively(state, f"Another watch is using {state}; stop it first."))
        watcher = _Watcher(model, watch, state, show, stack)
        steward = Steward(model, watch, watcher.shelf, lambda: watcher.duty, watcher.announce)
        with closing(steward):
            watcher.run(stopped)
        return not any(own.standing.fault for own in watcher.lookouts if not own.camera.is_live)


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
        self.shelf, self._standings_file = shelf_of(state), state / "standings.json"
        self.shelf.stock(model)
        self.duty = self.shelf.duty()
        log.info("Watching with the model %.12s.", self.duty.detector.info.model_sha256)
        if self.duty.detector.info.synthetic:
            log.warning(SYNTHETIC)

        stored = Standings()
        with suppress(FileNotFoundError, FedfireError):
            stored = read_record(self._standings_file, Standings)
        usual = watch.state or cache_folder()
        snapshots = Album(watch.snapshots.folder or usual / "snapshots", watch.snapshots.megabytes)
        doubtful = None
        if watch.doubtful:
            doubtful = Album(watch.doubtful.folder or usual / "doubtful", watch.doubtful.megabytes)
        self._awake_at = now = time.monotonic()
        self.lookouts = []
        for name, camera in watch.cameras.items():
            standing = stored.cameras.get(name, Standing()) if camera.is_live else Standing()
            lookout = Lookout(name, camera, standing, snapshots, doubtful, now)
            self.lookouts.append(stack.enter_context(closing(lookout)))
        self._outboxes = [
            stack.enter_context(closing(Outbox(name, output, state / "outbox")))
            for name, output in self._outputs(watch)
        ]
        stack.enter_context(closing(Monitor(watch.listen, self._situation)))

    def run(self, stopped: threading.Event) -> None:
        looked_at_shelf = time.monotonic()
        while (lookout := min(self.lookouts, key=lambda own: own.due)).due < math.inf:
            if stopped.wait(min(1, lookout.due - time.monotonic())):
                return
            self._awake_at = now = time.monotonic()
            if now > looked_at_shelf + _SHELF_SECONDS:
                looked_at_shelf = now
                self._follow_shelf()
            for event in lookout.step(self.duty, now) if now >= lookout.due else ():
                self.announce(event)

    def announce(self, event: Event) -> None:
        with self._lock:
            for outbox in self._outboxes:
                outbox.post(event)
            with suppress(OSError):  # At worst, an alarm is repeated after a restart.
                write_record(self._standings_file, Standings(cameras=self._standings()))
            self._show(event)

    def _follow_shelf(self) -> None:
        before = self.duty
        with suppress(FedfireError, OSError, IndexError):  # No damage there may stop the cameras.
            self.duty = self.shelf.duty(before)
        if self.duty.detector is not before.detector:
            self.announce(Event(event="adopted", model=self.duty.detector.info.model_sha256))

    def _outputs(self, watch: Watch) -> Iterator[tuple[str, Output]]:
        if watch.log:
            yield "log", LogFile(watch.log)
        if watch.webhook:
            from fedfire.watch.webhook import WebhookOutput

            yield "webhook", WebhookOutput(watch.webhook, watch.site)
        if watch.mqtt:
            from fedfire.watch.mqtt import MqttOutput

            yield "mqtt", MqttOutput(watch.mqtt, watch.site, self._standings)

    def _standings(self) -> dict[str, Standing]:
        return {lookout.name: lookout.standing for lookout in self.lookouts}

    def _situation(self) -> Situation:
        is_stalled = time.monotonic() - self._awake_at > _STALL_SECONDS
        return Situation(self.lookouts, self._outboxes, self.duty, is_stalled)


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
