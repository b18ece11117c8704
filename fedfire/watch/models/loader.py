"""Keeps a working model in memory: the registry's active one, or the best that can be had."""

import logging
import math
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from fedfire.core.errors import FedfireError
from fedfire.watch.alarms.events import Event
from fedfire.watch.health.worker import Worker
from fedfire.watch.models.registry import ActiveModel, CandidateModel, ModelRegistry, RegistryIndex

_POLL_SECONDS, _RETRY_SECONDS = 0.5, 10
_REPAIR_REPORT_SECONDS = 5

log = logging.getLogger(__name__)


class ModelLoader:
    """A damaged or read-only registry is its ``error``. Only having no model at all raises."""

    def __init__(
        self, model: Path, registry: ModelRegistry, announce: Callable[[Event], None]
    ) -> None:
        self._model, self._registry, self._announce = model, registry, announce
        self._failure, self._failure_ends = "", -math.inf
        try:
            self.active = registry.active_model(registry.ensure_model(model))
        except (FedfireError, OSError) as error:
            self._failure, self._failure_ends = _reason(error), math.inf
            self.active = self._substitute()
        self.worker = Worker("models", self._follow, stuck_seconds=120)

    @property
    def error(self) -> str | None:
        return self._failure if time.monotonic() < self._failure_ends else self.worker.error

    def _substitute(self) -> ActiveModel:
        """MODEL, unless the site has turned it down and still has an earlier one."""
        index = RegistryIndex()
        with suppress(FedfireError, OSError):
            index = self._registry.index()
        unwanted = {*index.refused, *index.rolled_back}
        try:
            named = CandidateModel.open(self._model)
        except FedfireError:
            if earlier := self._earlier(index):
                return earlier
            raise
        if named.sha256 in unwanted and (earlier := self._earlier(index)):
            return earlier
        kept = {own.sha256: own.thresholds for own in index.models}
        if named.sha256 in kept:
            with suppress(FedfireError, OSError):
                self._registry.restore(named)
        return ActiveModel(named.detector, kept.get(named.sha256, {}))

    def _earlier(self, index: RegistryIndex) -> ActiveModel | None:
        for kept in reversed(index.models):
            with suppress(FedfireError, OSError):
                if kept.sha256 not in index.rolled_back:
                    return self._registry.open(kept)
        return None

    def _follow(self) -> float:
        before = self.active
        try:
            self._registry.ensure_model(self._model)
            self.active = self._registry.active_model(before)
        except (FedfireError, OSError) as error:
            self._failure, self._failure_ends = _reason(error), math.inf
            return _RETRY_SECONDS
        self._failure_ends = min(self._failure_ends, time.monotonic() + _REPAIR_REPORT_SECONDS)
        if self.active.detector is not before.detector:
            self._announce(Event(event="adopted", model=self.active.detector.info.model_sha256))
        return _POLL_SECONDS


def _reason(error: Exception) -> str:
    if isinstance(error, OSError):
        return f"{error.filename} cannot be used ({error.strerror})"
    return str(error)
