"""Which pictures an erasure is about."""

import uuid
from datetime import UTC, date, datetime, time, timedelta

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field

from fedfire.core.errors import FedfireError
from fedfire.core.formatting import listed
from fedfire.watch.settings import slug


class ErasureScope(BaseModel):
    """The cameras and the period whose pictures are to be erased.

    No ``cameras`` means all. The period includes ``since``, and ends just before ``until``. What
    the cameras have seen since the erasure ``began`` is never part of it.
    """

    model_config = ConfigDict(frozen=True)

    id: str = Field(default_factory=lambda: uuid.uuid4().hex, pattern="^[0-9a-f]{32}$")
    began: AwareDatetime = Field(default_factory=lambda: datetime.now(UTC))
    cameras: list[str] = []
    since: AwareDatetime | None = None
    until: AwareDatetime | None = None

    @property
    def is_everything(self) -> bool:
        return not (self.cameras or self.since or self.until)

    def has_camera(self, camera: str) -> bool:
        """By its name, or by the slug that files and topics have for it."""
        if not self.cameras:
            return True
        return any(name == camera or slug(name) in (camera, slug(camera)) for name in self.cameras)

    def covers(self, camera: str, seconds: float, margin: float = 0) -> bool:
        """Whether that camera's pictures within ``margin`` of that time reach into it."""
        # A time in the future is from before the clock was set back, and so is not new.
        is_new = self.began.timestamp() < seconds <= datetime.now(UTC).timestamp()
        return (
            self.has_camera(camera)
            and not is_new
            and not self.begins_after(seconds + margin)
            and not (self.until and seconds - margin >= self.until.timestamp())
        )

    def begins_after(self, seconds: float) -> bool:
        return bool(self.since and seconds < self.since.timestamp())

    def describe(self) -> str:
        cameras = listed(self.cameras, len(self.cameras)) or "all cameras"
        bounds = []
        if self.since:
            bounds.append(f"from {_local(self.since)}")
        if self.until:
            bounds.append(f"before {_local(self.until)}")
        return f"{cameras}, {' and '.join(bounds) or 'at any time'}"


def period_of(since: str | None, until: str | None) -> tuple[datetime | None, datetime | None]:
    """In this machine's time zone unless an offset is given. A day alone counts whole."""
    start = None if since is None else _moment("--since", since, days_later=0)
    end = None if until is None else _moment("--until", until, days_later=1)
    if start and end and start >= end:
        raise FedfireError(f"--since {since} is not before --until {until}; mend one of them.")
    return start, end


def _local(moment: datetime) -> str:
    return f"{moment.astimezone():%Y-%m-%d %H:%M:%S %Z}"


def _moment(option: str, written: str, days_later: int) -> datetime:
    try:
        try:
            day = date.fromisoformat(written.strip()) + timedelta(days_later)
            return datetime.combine(day, time()).astimezone()
        except ValueError:
            return datetime.fromisoformat(written.strip()).astimezone()
    except (ValueError, OverflowError):
        raise FedfireError(
            f"{option} {written!r} is no date; write 2026-03-01 or 2026-03-01T14:30, in this "
            f"machine's time zone ({datetime.now().astimezone():%Z}) or with an offset like +01:00."
        ) from None
