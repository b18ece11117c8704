"""The federation as this site's node knows it."""

import math
import threading
import time
from pathlib import Path

from fedfire.console.history.records import now
from fedfire.core.errors import FedfireError
from fedfire.training.runs.folder import CHARTER

_FRESH_SECONDS = 4


class FederationView:
    """However many pages are open, the other sites are asked once in a few seconds."""

    def __init__(self, model: Path) -> None:
        self._bundle, self.exists = model, (model / CHARTER).exists()
        self._asking, self._asked_at = threading.Lock(), -math.inf
        self._answer: dict[str, object] = {"summary": None, "trouble": None, "time": None}

    def describe(self) -> dict[str, object]:
        """While one request waits for the other sites, the rest get the last answer."""
        is_stale = self.exists and time.monotonic() > self._asked_at + _FRESH_SECONDS
        if is_stale and self._asking.acquire(blocking=False):
            try:
                self._answer, self._asked_at = self._ask() | {"time": now()}, time.monotonic()
            finally:
                self._asking.release()
        return self._answer

    def _ask(self) -> dict[str, object]:
        from fedfire.federation.fixed.client import summarize_federation  # It loads gRPC.

        try:
            return {"summary": summarize_federation(self._bundle), "trouble": None}
        except (FedfireError, OSError) as error:
            return {"summary": None, "trouble": str(error)}
