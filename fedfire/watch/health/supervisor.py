"""Turns the trouble of anything but a camera into faults and recoveries."""

import time
from collections.abc import Callable, Mapping

from fedfire.watch.alarms.events import Event, EventWithFrame
from fedfire.watch.alarms.fault_damper import FaultDamper
from fedfire.watch.health.worker import Worker
from fedfire.watch.outputs.dispatcher import Dispatcher

_POLL_SECONDS = 0.25
_RECOVERY_SECONDS = 2
# An output's trouble takes a while to show, so a fault from before a restart is not ended sooner.
_RESTART_SECONDS = 15


class Supervisor:
    """``errors`` gives the reason of each component that is failing at present."""

    def __init__(self, errors: Callable[[], Mapping[str, str]], dispatcher: Dispatcher) -> None:
        self._errors, self._dispatcher = errors, dispatcher
        self._dampers = {
            name: FaultDamper(reason, _RECOVERY_SECONDS, first_hold=_RESTART_SECONDS)
            for name, reason in dispatcher.before.faults.items()
        }
        self.worker = Worker("supervisor", self.check)

    def check(self) -> float:
        errors, now = self._errors(), time.monotonic()
        for name in sorted(errors.keys() | self._dampers.keys()):
            damper = self._dampers.setdefault(name, FaultDamper(None, _RECOVERY_SECONDS))
            reason = errors.get(name)
            if kind := damper.fail(name, reason, now) if reason else damper.work(now):
                event = Event(event=kind, component=name, reason=reason)
                self._dispatcher.publish([EventWithFrame(event)], faults={name: reason})
        return _POLL_SECONDS
