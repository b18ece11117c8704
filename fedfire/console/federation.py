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
    """The federation's status. However many pages are open, it is fetched once in a while."""

    def __init__(self, model: Path) -> None:
        self.exists = (model / CHARTER).exists()
        self._bundle = model
        self._asking = threading.Lock()
        self._asked_at = -math.inf
        self._answer: dict[str, object] = {"summary": None, "trouble": None, "time": None}

    def describe(self) -> dict[str, object]:
        """While one request waits for the other sites, the rest get the last answer."""
        is_stale = self.exists and time.monotonic() > self._asked_at + _FRESH_SECONDS
        if is_stale and self._asking.acquire(blocking=False):
            try:
                self._answer = self._ask() | {"time": now()}
                self._asked_at = time.monotonic()
            finally:
                self._asking.release()
        return self._answer

    def _ask(self) -> dict[str, object]:
        from fedfire.federation.connect import summarize_federation  # It loads gRPC.

        try:
            return {"summary": summarize_federation(self._bundle), "trouble": None}
        except (FedfireError, OSError) as error:
            return {"summary": None, "trouble": str(error)}
