"""Keeps the site's node informed of how the watch is, through a file in their bundle."""

import logging
import math
import time
from collections.abc import Callable
from pathlib import Path

from fedfire.core.storage import write_record
from fedfire.federation.members.watch_report import (
    REPORT_FILE,
    REPORT_SECONDS,
    WatchReport,
    WatchSummary,
)
from fedfire.training.runs.folder import CHARTER
from fedfire.watch.health.status import WatchStatus
from fedfire.watch.health.worker import Worker

_POLL_SECONDS = 1

log = logging.getLogger(__name__)


class NodeReporter:
    """Reports if ``model`` is a bundle and a camera is live, so a trial on a video says nothing."""

    def __init__(self, model: Path, status: Callable[[], WatchStatus]) -> None:
        self._file, self._status = model / REPORT_FILE, status
        self._reported: WatchSummary | None = None
        self._due, self._is_failing = -math.inf, False
        self._worker = Worker("reporter", self._report_if_due)
        if (model / CHARTER).exists():
            self._worker.start()

    def close(self) -> None:
        if self._worker.stop(2) and self._reported:
            self._write(self._reported.stopped())

    def _report_if_due(self) -> float:
        summary = _summary_of(self._status())
        is_due = summary != self._reported or time.monotonic() >= self._due
        if is_due and (summary.cameras or self._reported):
            self._write(summary)
        return _POLL_SECONDS

    def _write(self, summary: WatchSummary) -> None:
        if not self._file.parent.exists():  # It is the node's to make, and to own.
            return
        self._reported, self._due = summary, time.monotonic() + REPORT_SECONDS
        try:
            write_record(self._file, WatchReport(time=time.time(), watch=summary))
            self._is_failing = False
        except OSError as error:
            if not self._is_failing:
                log.warning("Cannot write %s for the node: %s.", self._file, error.strerror)
            self._is_failing = True


def _summary_of(status: WatchStatus) -> WatchSummary:
    live = [pipeline for pipeline in status.pipelines if pipeline.camera.is_live]
    return WatchSummary(
        state="running",
        model=status.active_model.detector.info.model_sha256,
        cameras=len(live),
        working_cameras=sum(map(status.is_up, live)),
        faults=sum(map(bool, status.components.values())),
    )
