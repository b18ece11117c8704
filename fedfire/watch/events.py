"""What a watch tells the world."""

import json
import uuid
from datetime import UTC, datetime
from typing import Literal, TypeAlias

from pydantic import BaseModel, ConfigDict, Field

from fedfire.storage import Record

Kind: TypeAlias = Literal["alarm", "clear", "fault", "recovery", "adopted", "refused"]


class Event(Record):
    """An output may get an event twice, and can tell by its ``id``."""

    event: Kind
    id: str = Field(default_factory=lambda: uuid.uuid4().hex)
    time: datetime = Field(default_factory=lambda: datetime.now(UTC))
    camera: str | None = None
    probability: float | None = None
    threshold: float | None = None
    snapshot: str | None = None
    file: str | None = None
    seconds: float | None = None
    model: str | None = None
    reason: str | None = None

    def line(self, **extra: str) -> str:
        return json.dumps(self.model_dump(mode="json", exclude_none=True) | extra)

    def describe(self) -> str:
        details = [
            self.reason,
            None if self.probability is None else f"probability {self.probability:.3f}",
            self.file and self.file + (f" at {self.seconds:.1f} s" if self.seconds else ""),
            self.snapshot and f"snapshot {self.snapshot}",
        ]
        subject = self.camera or f"model {(self.model or 'unknown')[:12]}"
        when = f"{self.time.astimezone():%Y-%m-%d %H:%M:%S}"
        return "; ".join([f"{when} {self.event.upper():8} {subject}", *filter(None, details)])


class CameraState(BaseModel):
    """What a camera's events have said. Until its first frame, a camera ``sees`` nothing."""

    model_config = ConfigDict(frozen=True)

    alarm: bool = False
    fault: str | None = None
    sees: bool = Field(default=False, exclude=True)


class CameraStates(Record):
    """Stored, so that an alarm from before a restart still gets its ``clear``."""

    cameras: dict[str, CameraState] = {}
