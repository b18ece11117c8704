"""What a site's watch leaves for its node, and what the node tells the federation of that.

Only counts and the active model's hash: never a picture, a camera's name or an address.
"""

import time
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    ValidationError,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    model_validator,
)

from fedfire.core.errors import FedfireError
from fedfire.core.storage import Record, read_record

REPORT_FILE = "state/watch.json"  # In the bundle.
REPORT_SECONDS = 20
STALE_SECONDS = 60

_Count = Annotated[int, Field(ge=0, le=10_000)]


class WatchSummary(BaseModel):
    """The condition of a site's watch, in counts.

    ``none``: no watch has reported to this node. ``unknown``: its report cannot be read.
    ``faults`` counts the failing parts that are no cameras, such as outputs and disks.
    """

    model_config = ConfigDict(frozen=True)

    state: Literal["none", "running", "stopped", "unknown"]
    model: str | None = Field(None, pattern="^[0-9a-f]{64}$")
    cameras: _Count = 0
    working_cameras: _Count = 0
    faults: _Count = 0

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.working_cameras > self.cameras:
            raise ValueError("more cameras work than there are")
        return self

    def without_model(self) -> Self:
        return self.model_copy(update={"model": None})

    def stopped(self) -> "WatchSummary":
        return WatchSummary(state="stopped", model=self.model, cameras=self.cameras)


def _or_unknown(value: object, validate: ValidatorFunctionWrapHandler) -> object:
    try:
        return validate(value)
    except ValidationError:
        return WatchSummary(state="unknown")


# From another member. One that makes no sense must not void the rest of what that member says.
ReportedWatch = Annotated[WatchSummary, WrapValidator(_or_unknown)]


class WatchReport(Record):
    """The file that a watch leaves for its node. ``time`` is in seconds since 1970."""

    time: float = Field(allow_inf_nan=False)
    watch: WatchSummary


def read_watch_summary(bundle: Path) -> WatchSummary:
    """A watch that was killed, or hangs, cannot say so. Its report then goes stale."""
    try:
        report = read_record(bundle / REPORT_FILE, WatchReport)
    except FileNotFoundError:
        return WatchSummary(state="none")
    except (FedfireError, OSError):
        return WatchSummary(state="unknown")
    is_stale = abs(time.time() - report.time) > STALE_SECONDS
    return report.watch.stopped() if is_stale else report.watch
