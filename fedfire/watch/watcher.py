"""Puts a watch together from its site's settings, and changes it when those change."""

import logging
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, ExitStack, closing, nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory

from fedfire.core.errors import FedfireError
from fedfire.core.formatting import printable
from fedfire.core.storage import cache_folder, exclusively
from fedfire.data.vocabulary import SYNTHETIC
from fedfire.watch.alarms.events import Event, EventWithFrame, SiteState
from fedfire.watch.cameras.scoring_loop import ScoringLoop
from fedfire.watch.health import systemd
from fedfire.watch.health.monitor import Monitor
from fedfire.watch.health.node_reporter import NodeReporter
from fedfire.watch.health.status import WatchStatus
from fedfire.watch.health.supervisor import Supervisor
from fedfire.watch.health.worker import Worker
from fedfire.watch.models.adoption import ModelUpdater
from fedfire.watch.models.loader import ModelLoader
from fedfire.watch.models.registry import ActiveModel, registry_of
from fedfire.watch.observer import Observer
from fedfire.watch.outputs.base import Output
from fedfire.watch.outputs.dispatcher import STDOUT, Dispatcher
from fedfire.watch.outputs.log_file import LogFile
from fedfire.watch.outputs.mqtt import MqttOutput
from fedfire.watch.outputs.webhook import WebhookOutput
from fedfire.watch.pictures.disk_writer import DiskWriter
from fedfire.watch.pictures.erasure.requests import ErasureListener
from fedfire.watch.pictures.erasure.selection import ErasureScope
from fedfire.watch.pictures.ordinary_frames import OrdinaryFrames
from fedfire.watch.pictures.snapshots import AlarmSnapshots, DoubtfulFrames, SnapshotStore
from fedfire.watch.scoring.false_alarms import FalseAlarmMemory
from fedfire.watch.settings import Camera, Pictures, Watch, check_cameras

_DAMAGE_REPORT_SECONDS, _RELOAD_POLL_SECONDS = 5, 0.2

log = logging.getLogger(__name__)


def watch_cameras(
    model: Path,
    read_site: Callable[[], Watch],
    stdout: Output,
    stopped: threading.Event,
    reload_asked: threading.Event,
    companion: "Callable[[Watcher], AbstractContextManager[object]]" = nullcontext,
) -> bool:
    """Until it is stopped or all recordings have ended. False if one could not be read."""
    with ExitStack() as stack:
        watcher = Watcher(model, read_site, stdout, reload_asked, stack)
        with companion(watcher):
            return watcher.run(stopped)


class Watcher:
    """Whatever it starts, ``stack`` ends."""

    def __init__(
        self,
        model: Path,
        read_site: Callable[[], Watch],
        stdout: Output,
        reload_asked: threading.Event,
        stack: ExitStack,
    ) -> None:
        self._read_site, self._reload_asked, self._site = read_site, reload_asked, read_site()
        check_cameras(site := self._site)
        self._config_error: str | None = None
        self._reloading, self._observer, self.model = threading.Lock(), Observer(), model
        self.state = state = site.state or Path(stack.enter_context(TemporaryDirectory()))
        self._pictures = site.state or cache_folder()
        try:
            stack.enter_context(
                exclusively(state, f"Another watch is using {state}; stop it first.")
            )
        except OSError as error:  # The first write there makes it a fault.
            log.warning("Cannot lock %s: %s.", state, error.strerror)

        self.registry = registry = registry_of(state)
        self._models = models = ModelLoader(model, registry, self._announce)
        log.info("Watching with the model %.12s.", models.active.detector.info.model_sha256)
        if models.active.detector.info.synthetic:
            log.warning(SYNTHETIC)

        self._disks = {
            name: stack.enter_context(closing(DiskWriter(name)))
            for name in ("state", "snapshots", "doubtful", "ordinary")
        }
        store = self._store(site.snapshots, "snapshots")
        self._snapshots = AlarmSnapshots(store, self._disks["snapshots"])
        self.dispatcher = Dispatcher(state, self._disks["state"], self._snapshots)
        outputs = {name: own for name, own in self._outputs(site, Watch()).items() if own}
        stack.callback(self.dispatcher.close)
        self._verdicts = FalseAlarmMemory(lambda: self.examples, lambda: models.active.detector)
        stack.callback(self._verdicts.close)
        self._verdicts.worker.start()
        self._loop = ScoringLoop(
            site.cameras, lambda: models.active, self.dispatcher, self._verdicts
        )
        stack.callback(self._loop.close)
        self._loop.doubtful, self._loop.ordinary = self._doubtful(site), self._ordinary(site)
        self.dispatcher.start(self._loop.states, {STDOUT: stdout, **outputs})
        self._damage_reported_by = time.monotonic() + _DAMAGE_REPORT_SECONDS

        self._updater = ModelUpdater(
            model, lambda: self._site, registry, lambda: models.active, self._announce
        )
        stack.callback(self._updater.close)
        self._supervisor = Supervisor(self._errors, self.dispatcher)
        self._reloader = Worker("config", self._reload_if_asked)
        for worker in (models.worker, self._reloader, self._supervisor.worker):
            worker.start()
            stack.callback(worker.stop, 10)
        self._erasures = ErasureListener(state, self._forget, self._withdraw)
        self.monitor = Monitor(site.listen, [*map(str, site.console.proxies)], self.status)
        stack.callback(self.monitor.close)
        stack.enter_context(closing(NodeReporter(model, self.status)))

    @property
    def site(self) -> Watch:
        return self._site

    @property
    def cameras(self) -> Mapping[str, Camera]:
        """By the names that events give them."""
        return {printable(name): camera for name, camera in self._site.cameras.items()}

    @property
    def examples(self) -> Path:
        return self._examples_of(self._site)

    @property
    def active_model(self) -> ActiveModel:
        return self._models.active

    def standing_alarms(self) -> set[tuple[str, str]]:
        """The camera and the hazard of each, from before its event is handed on."""
        states = self._loop.states.items()
        fires = {(name, "fire") for name, own in states if own.alarm}
        return fires | {(name, "smoke") for name, own in states if own.smoke}

    def observe_with(self, observer: Observer) -> None:
        self._observer = self._loop.observer = self.dispatcher.observer = observer

    def run(self, stopped: threading.Event) -> bool:
        systemd.notify("READY=1")
        self._erasures.worker.start()  # Only now, since the console has to forget too.
        try:
            self._loop.run(stopped, self._heartbeat)
        finally:
            self._erasures.worker.stop(1)
        self._supervisor.worker.stop(1)
        self._supervisor.check()
        if not stopped.is_set():
            self.dispatcher.drain_stdout()
        stdout = self.dispatcher.senders[STDOUT]
        return not (stdout.is_failing or any(task.has_failed for task in self._loop.tasks))

    def status(self) -> WatchStatus:
        senders, snoozes = self.dispatcher.senders, self.dispatcher.snoozes
        return WatchStatus(
            [task.pipeline for task in self._loop.tasks],
            self._components(),
            {name: len(sender.outbox) for name, sender in senders.items() if name != STDOUT},
            self._models.active,
            {name: event.until for name, event in snoozes.items() if event.until},
        )

    def apply(self, site: Watch) -> None:
        """Changes what differs from the settings in force. If it raises, nothing has changed."""
        check_cameras(site)
        outputs = self._outputs(site, before := self._site)
        if _fixed_at_start(site) != _fixed_at_start(before):
            log.warning("A new state, listen or [console] takes a restart, except for its hosts.")
        self._snapshots.store = self._store(site.snapshots, "snapshots")
        if site.doubtful != before.doubtful:
            self._loop.doubtful = self._doubtful(site)
        if (site.ordinary, site.examples) != (before.ordinary, before.examples):
            self._loop.ordinary = self._ordinary(site)
        self._site, self._loop.cameras = site, site.cameras
        self.dispatcher.set_outputs(outputs)

    def reload(self) -> str | None:
        """Reads the settings again. Gives the reason if the old ones stay in force."""
        with self._reloading:
            try:
                self.apply(self._read_site())
            except (FedfireError, OSError, RecursionError) as error:
                self._config_error = f"the old settings stay in force: {error}"
                log.warning("Not reloaded: %s", error)
            else:
                self._config_error = None
                log.info("Reloaded the settings.")
            return self._config_error

    def _reload_if_asked(self) -> float:
        if self._reload_asked.is_set():
            self._reload_asked.clear()
            self.reload()
        return _RELOAD_POLL_SECONDS

    def _forget(self, selection: ErasureScope) -> None:
        """Afterwards it writes none of these pictures, so their files can be erased for good."""
        for task in self._loop.tasks:
            if selection.has_camera(task.name):
                task.pipeline.forget_frames()
        for holder in (self._snapshots, self._loop.ordinary, self._loop.doubtful, self._observer):
            if holder:
                holder.forget(selection)
        for name in ("snapshots", "doubtful", "ordinary"):
            self._disks[name].catch_up()

    def _withdraw(self, selection: ErasureScope) -> bool:
        return all(own.output.withdraw(selection) for own in self.dispatcher.senders.values())

    def _heartbeat(self) -> None:
        """Only while an alarm would get out. Otherwise systemd should restart the watch."""
        if not (self.dispatcher.worker.error or self._supervisor.worker.error):
            systemd.notify("WATCHDOG=1")

    def _components(self) -> dict[str, str | None]:
        dispatcher, tasks = self.dispatcher, self._loop.tasks
        verifier = (task.pipeline.verifier_error for task in tasks if not task.has_ended)
        components = {name: disk.error for name, disk in self._disks.items()}
        if time.monotonic() < self._damage_reported_by:
            components["state"] = components["state"] or dispatcher.damage
        return components | {
            "scoring": "no camera is being scored" if self._loop.is_stalled else None,
            "verifier": next(filter(None, verifier), None),
            "models": self._models.error or self._updater.worker.error,
            "verdicts": self._verdicts.worker.error,
            "config": self._config_error or self._reloader.error,
            "events": dispatcher.worker.error or self._supervisor.worker.error,
            **self._observer.errors(),
            **{
                name: sender.error and f"cannot deliver: {sender.error}"
                for name, sender in dispatcher.senders.items()
            },
        }

    def _errors(self) -> Mapping[str, str]:
        return {name: error for name, error in self._components().items() if error}

    def _announce(self, event: Event) -> None:
        self.dispatcher.publish([EventWithFrame(event)])

    def _outputs(self, site: Watch, before: Watch) -> dict[str, Output | None]:
        """Those that are new or changed, and None for each that is gone."""
        outputs: dict[str, Output | None] = {}
        is_renamed, snapshot_of = site.site != before.site, self._snapshots.jpeg_of
        if site.log != before.log:
            outputs["log"] = LogFile(site.log) if site.log else None
        if site.webhook != before.webhook or is_renamed:
            outputs["webhook"] = (
                WebhookOutput(site.webhook, site.site, snapshot_of) if site.webhook else None
            )
        if site.mqtt != before.mqtt or is_renamed:
            outputs["mqtt"] = (
                MqttOutput(site.mqtt, site.site, self._site_state, self._for_mqtt, self._command)
                if site.mqtt
                else None
            )
        return outputs

    def _for_mqtt(self, event: Event) -> bytes | None:
        """An output that hung while it was replaced may still deliver, under its old settings."""
        broker = self._site.mqtt
        return self._snapshots.jpeg_of(event) if broker and broker.snapshots else None

    def _command(self, camera: str | None, text: str) -> None:
        self._observer.command(camera, text)

    def _site_state(self) -> SiteState:
        """A scoring loop that is stuck cannot say itself that its cameras are blind."""
        state = self.dispatcher.site_state()
        if not self._loop.is_stalled:
            return state
        blind = {
            name: own.model_copy(update={"sees": False}) for name, own in state.cameras.items()
        }
        return state.model_copy(update={"cameras": blind})

    def _store(self, pictures: Pictures, usual: str) -> SnapshotStore:
        return SnapshotStore(pictures.folder or self._pictures / usual, pictures.megabytes)

    def _doubtful(self, site: Watch) -> DoubtfulFrames | None:
        if not site.doubtful:
            return None
        return DoubtfulFrames(self._store(site.doubtful, "doubtful"), self._disks["doubtful"])

    def _ordinary(self, site: Watch) -> OrdinaryFrames | None:
        if not site.ordinary:
            return None
        return OrdinaryFrames(self._examples_of(site), site.ordinary, self._disks["ordinary"])

    def _examples_of(self, site: Watch) -> Path:
        return site.examples.folder or self.state / "examples"


def _fixed_at_start(site: Watch) -> object:
    return site.state, site.listen, site.console.model_dump(exclude={"hosts"})
