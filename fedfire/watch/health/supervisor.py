"""Announces the faults and recoveries of components."""

import time
from collections.abc import Callable, Mapping

from fedfire.watch.alarms.events import Event
from fedfire.watch.alarms.fault_damper import FaultDamper
from fedfire.watch.health.registry import HealthRegistry
from fedfire.watch.health.worker import Worker

_POLL_SECONDS = 0.25
_RECOVERY_SECONDS = 2
# An output's trouble takes a while to show, so a fault from before a restart is not ended sooner.
_RESTART_SECONDS = 15


class Supervisor:
    """The thread that turns changes in the health registry into ``fault`` and ``recovery`` events.

    ``faults_before`` are those that stood when the last watch ended, by component.
    """

    def __init__(
        self,
        health: HealthRegistry,
        faults_before: Mapping[str, str],
        announce: Callable[[Event], None],
    ) -> None:
        self._health = health
        self._announce = announce
        self._dampers = {
            component: FaultDamper(reason, _RECOVERY_SECONDS, first_hold=_RESTART_SECONDS)
            for component, reason in faults_before.items()
        }
        self.worker = Worker("supervisor", self.check)

    def check(self) -> float:
        faults = self._health.faults()
        now = time.monotonic()
        for component in sorted(faults.keys() | self._dampers.keys()):
            damper = self._dampers.setdefault(component, FaultDamper(None, _RECOVERY_SECONDS))
            reason = faults.get(component)
            kind = damper.fail(component, reason, now) if reason else damper.work(now)
            if kind:
                self._announce(Event(event=kind, component=component, reason=reason))
        return _POLL_SECONDS
