"""One incident while its frames, clip and scores are being gathered."""

from collections.abc import Callable
from datetime import UTC, datetime

from fedfire.console.history.clips import encode_clip
from fedfire.console.history.incident_files import CLIP, SCORES, THUMBNAIL, frame_file
from fedfire.console.history.records import CLIP_SECONDS, Incident, Sample
from fedfire.console.history.store import History
from fedfire.console.live import CameraBuffer, Picture, scaled_jpeg, thinned
from fedfire.core.storage import Record
from fedfire.data.dataset.examples import ExampleFrame
from fedfire.watch.pictures.snapshots import pixels_of

_SCORE_SECONDS, _MAX_SAMPLES = 60, 600
_FRAME_GAP_SECONDS, _THUMBNAIL_SIDE = 2, 400


class Scores(Record):
    samples: list[Sample] = []


class Recording:
    """Its clip is written twice: at once with what went before, and again when it is whole."""

    def __init__(
        self, incident: Incident, history: History, on_frames: Callable[[Incident], None]
    ) -> None:
        self.incident, self._history, self._on_frames = incident, history, on_frames
        self._began = incident.time.timestamp()
        self._frames: list[ExampleFrame] = []
        self._sizes: dict[str, int] = {}
        self._clip_due: float | None = self._began
        self.samples: list[Sample] = []

    @property
    def has_whole_clip(self) -> bool:
        return self._clip_due is None

    def begin(self, buffer: CameraBuffer, snapshot: Picture | None) -> Incident:
        if snapshot:
            self._keep_frame(snapshot, self.incident.probability)
            self._put(THUMBNAIL, scaled_jpeg(pixels_of(snapshot.jpeg), _THUMBNAIL_SIDE))
        self.samples = buffer.samples_since(self._began - _SCORE_SECONDS)
        self._history.add(incident := self.incident.model_copy(update={"frames": [*self._frames]}))
        return incident

    def follow(self, buffer: CameraBuffer) -> None:
        """Takes the new scores, and for a while the frames that show what the alarm is about."""
        known = self.samples[-1][0] if self.samples else self._began - _SCORE_SECONDS
        self.samples = thinned([*self.samples, *buffer.samples_since(known)], _MAX_SAMPLES)
        if self.has_whole_clip or not (latest := buffer.latest) or not self._frames:
            return
        seen, threshold = latest.seen, self.incident.threshold
        score = seen.fire if self.incident.hazard == "fire" else seen.smoke
        due = self._frames[-1].time.timestamp() + _FRAME_GAP_SECONDS
        if threshold and score >= threshold and due <= seen.time <= self._began + CLIP_SECONDS:
            box = seen.box if self.incident.hazard == "fire" else None
            self._keep_frame(Picture(seen.time, latest.jpeg, box), score)

    def is_clip_due(self, now: float) -> bool:
        """Also if the clock has been set back."""
        return self._clip_due is not None and not self._began - 1 <= now < self._clip_due

    def write_clip(self, buffer: CameraBuffer, now: float, *, is_last: bool = False) -> None:
        is_whole = is_last or not self._began - 1 <= now < self._began + CLIP_SECONDS
        self._clip_due = None if is_whole else self._began + CLIP_SECONDS
        pictures = [p for p in buffer.previews.copy() if abs(p.time - self._began) <= CLIP_SECONDS]
        changes: dict[str, object] = {"frames": [*self._frames]}
        if len(pictures) > 1:
            self._put(CLIP, encode_clip(pictures))
            changes["clip_frames"] = len(pictures)
        self.write_scores()
        self._on_frames(self._history.change(self.incident.id, **changes))

    def write_scores(self) -> None:
        self._put(SCORES, Scores(samples=self.samples).model_dump_json().encode())
        self._history.set_size(self.incident.id, sum(self._sizes.values()))

    def _keep_frame(self, picture: Picture, score: float | None) -> None:
        self._put(frame_file(len(self._frames)), picture.jpeg)
        time = datetime.fromtimestamp(picture.time, UTC)
        self._frames.append(ExampleFrame(time=time, box=picture.box, score=score))

    def _put(self, name: str, content: bytes) -> None:
        self._sizes[name] = len(content)
        self._history.files.put(self.incident.id, name, content)
