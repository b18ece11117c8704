"""Commands that come through MQTT, as from Home Assistant's buttons."""

import logging
from collections import deque

from fedfire.console.actions import Actions
from fedfire.core.errors import FedfireError
from fedfire.core.formatting import visible
from fedfire.watch.alarms.snoozes import USUAL_SNOOZE_MINUTES
from fedfire.watch.health.worker import Worker

_BY = "MQTT"
_MAX_WAITING = 50
_GAP_SECONDS = 0.05
_IDLE_SECONDS = 1

log = logging.getLogger(__name__)


class MqttCommands:
    """A queue of commands, with its own thread so that none holds up an alarm's delivery."""

    def __init__(self, actions: Actions) -> None:
        self._actions = actions
        self._waiting: deque[tuple[str | None, str]] = deque(maxlen=_MAX_WAITING)
        self.worker = Worker("commands", self._run_next)

    def offer(self, camera: str | None, text: str) -> None:
        self._waiting.append((camera, text))
        self.worker.wake()

    def _run_next(self) -> float:
        if not self._waiting:
            return _IDLE_SECONDS
        key, text = self._waiting.popleft()
        try:
            camera = self._actions.camera(key) if key else None
            self._run(camera, text.lower().split())
        except (FedfireError, OSError) as error:
            log.warning("The MQTT command %r is ignored. %s", text, visible(str(error)))
        return _GAP_SECONDS

    def _run(self, camera: str | None, words: list[str]) -> None:
        actions = self._actions
        match words:
            case ["test"] if not camera:
                actions.test(_BY)
            case ["acknowledge"] if camera:
                actions.acknowledge_all(camera, _BY)
            case ["acknowledge", incident] if camera:
                actions.acknowledge(incident, _BY)
            case ["real" | "false" as verdict, *named] if camera and len(named) <= 1:
                incident = named[0] if named else actions.newest_incident(camera).id
                actions.judge(incident, "real" if verdict == "real" else "false", _BY)
            case ["snooze"] if camera:
                actions.snooze(camera, USUAL_SNOOZE_MINUTES, _BY)
            case ["snooze", minutes] if camera and minutes.isdecimal():
                actions.snooze(camera, int(minutes), _BY)
            case ["resume"] if camera:
                actions.resume(camera, _BY)
            case _:
                raise FedfireError(
                    "A camera takes acknowledge, real, false, snooze or resume, and the site test."
                )
