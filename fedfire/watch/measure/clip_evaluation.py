"""Plays labelled videos through the alarm path, and counts events instead of frames."""

import statistics
from collections import deque
from collections.abc import Callable, Iterator, Sequence

from pydantic import BaseModel

from fedfire.core.errors import FedfireError
from fedfire.core.formatting import printable
from fedfire.core.progress import map_in_threads
from fedfire.data.dataset.manifest import Remark
from fedfire.data.media.video import SourceError, TimedPictures
from fedfire.data.vocabulary import Label
from fedfire.model.detector.detector import Detector
from fedfire.watch.alarms.events import Event, Hazard
from fedfire.watch.cameras.pipeline import replay
from fedfire.watch.measure.clip_labels import Clip
from fedfire.watch.measure.poisson import upper_bound
from fedfire.watch.models.registry import ActiveModel
from fedfire.watch.settings import Camera
from fedfire.watch.sources.recordings import pictures_in, sampled


class ClipResult(BaseModel):
    """The events of one clip, against its label.

    ``alarms`` and ``smoke`` are the seconds at which one went on, and ``box`` is the first alarm's.
    A clip is found, with a ``delay``, if the first event of its label is not before its onset.
    """

    path: str
    label: Label
    group: str
    onset: float
    seconds: float
    alarms: list[float]
    smoke: list[float]
    box: tuple[float, float, float, float] | None
    delay: float | None
    faults: list[str]

    @property
    def ordinary_seconds(self) -> float:
        return self.seconds if self.label == "no_fire" else min(self.onset, self.seconds)

    def false_alarms(self, hazard: Hazard) -> int:
        times = self.alarms if hazard == "fire" else self.smoke
        return sum(self.label == "no_fire" or time < self.onset for time in times)


class GroupResult(BaseModel):
    """The counts for a group of clips: how many give an alarm, give smoke, and are found."""

    group: str
    label: Label
    clips: int
    alarm: int
    smoke: int
    found: int | None
    median_delay: float | None
    longest_delay: float | None


class FalseAlarms(BaseModel):
    """The alarms in clips without fire, and before onsets.

    ``at_most_an_hour`` has 95% confidence.
    """

    count: int
    hours: float
    an_hour: float
    at_most_an_hour: float


class ClipEvaluation(BaseModel):
    """The results on a folder of clips."""

    groups: list[GroupResult]
    false_alarms: FalseAlarms | None
    false_smoke: FalseAlarms | None
    clips: list[ClipResult]
    skipped: list[Remark]


def evaluate_clips(
    detector: Detector,
    camera: Camera,
    clips: Sequence[Clip],
    group_of: Callable[[Clip], str],
    *,
    grey: bool = False,
) -> ClipEvaluation:
    model = ActiveModel(detector, {})

    def play(clip: Clip) -> ClipResult | Remark:
        try:
            if not clip.label:
                raise SourceError("neither a table nor its folder's name gives its label")
            return _played(clip, clip.label, group_of(clip), camera, model, grey=grey)
        except SourceError as error:
            return Remark(path=printable(clip.path), reason=str(error))

    outcomes = list(map_in_threads(play, clips, "Playing videos"))
    results = [outcome for outcome in outcomes if isinstance(outcome, ClipResult)]
    skipped = [outcome for outcome in outcomes if isinstance(outcome, Remark)]
    if not results:
        raise FedfireError(
            f"No video can be measured ({skipped[0].path}: {skipped[0].reason}); sort them into "
            "folders named fire, smoke and none, or add --label."
        )
    knows_smoke = model.smoke_threshold(camera) is not None
    return ClipEvaluation(
        groups=list(_groups(results)),
        false_alarms=_false_alarms(results, "fire"),
        false_smoke=_false_alarms(results, "smoke") if knows_smoke else None,
        clips=results,
        skipped=skipped,
    )


def _played(
    clip: Clip, label: Label, group: str, camera: Camera, model: ActiveModel, *, grey: bool
) -> ClipResult:
    last_two_times: deque[float] = deque(maxlen=2)

    def pictures() -> TimedPictures:
        start = None  # A recorder's time stamps need not begin at zero.
        for picture, stamp in pictures_in(clip.path):
            if start is None:
                start = stamp
            last_two_times.append(stamp - start)
            yield picture.reformat(format="gray") if grey else picture, stamp - start

    timed: list[tuple[float, Event]] = [
        (round(frame.seconds or 0, 3), event)
        for frame, result in replay(sampled(pictures(), clip.path, camera), camera, model)
        for event in result.events
        if not event.repeat
    ]
    if not last_two_times:
        raise SourceError("it holds no frames")

    alarms = [seconds for seconds, event in timed if event.event == "alarm"]
    smoke = [seconds for seconds, event in timed if event.event == "smoke"]
    wanted = {"fire": alarms, "smoke": smoke}.get(label)
    delay = None
    if wanted and wanted[0] >= clip.onset:
        delay = round(wanted[0] - clip.onset, 3)
    return ClipResult(
        path=printable(clip.path),
        label=label,
        group=printable(group),
        onset=clip.onset,
        seconds=round(2 * last_two_times[-1] - last_two_times[0], 3),  # To the last frame's end.
        alarms=alarms,
        smoke=smoke,
        box=next((event.box for _, event in timed if event.event == "alarm"), None),
        delay=delay,
        faults=[event.reason for _, event in timed if event.reason],
    )


def _groups(results: Sequence[ClipResult]) -> Iterator[GroupResult]:
    for label, group in sorted({(clip.label, clip.group) for clip in results}):
        clips = [clip for clip in results if (clip.label, clip.group) == (label, group)]
        delays = [clip.delay for clip in clips if clip.delay is not None]
        yield GroupResult(
            group=group,
            label=label,
            clips=len(clips),
            alarm=sum(bool(clip.alarms) for clip in clips),
            smoke=sum(bool(clip.smoke) for clip in clips),
            found=None if label == "no_fire" else len(delays),
            median_delay=statistics.median(delays) if delays else None,
            longest_delay=max(delays, default=None),
        )


def _false_alarms(results: Sequence[ClipResult], hazard: Hazard) -> FalseAlarms | None:
    hours = sum(clip.ordinary_seconds for clip in results) / 3600
    if not hours:
        return None
    count = sum(clip.false_alarms(hazard) for clip in results)
    return FalseAlarms(
        count=count, hours=hours, an_hour=count / hours, at_most_an_hour=upper_bound(count) / hours
    )
