"""A watch's condition at one moment, as /health and /metrics give it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, InfoMetricFamily, Metric

from fedfire.watch.cameras.pipeline import CameraPipeline
from fedfire.watch.models.registry import ActiveModel


@dataclass(frozen=True, eq=False)
class WatchStatus:
    """``components`` has the trouble of each part that is no camera, or None if it works."""

    pipelines: Sequence[CameraPipeline]
    components: Mapping[str, str | None]
    undelivered: Mapping[str, int]
    active_model: ActiveModel
    snoozed_until: Mapping[str, datetime] = field(default_factory=dict)

    def health(self) -> dict[str, object]:
        faults = {name: error for name, error in self.components.items() if error}
        return {
            "healthy": not faults and all(map(self.is_up, self.pipelines)),
            "model": self.active_model.detector.info.model_sha256,
            "cameras": {own.name: self._camera_health(own) for own in self.pipelines},
            "faults": faults,
            "undelivered": self.undelivered,
        }

    def collect(self) -> Iterator[Metric]:
        model = self.active_model
        gauges: dict[tuple[str, str], Callable[[CameraPipeline], float | None]] = {
            ("camera_up", "Whether usable frames are being scored in time."): self.is_up,
            ("alarm", "Whether its alarm for flames is on."): lambda own: own.state.alarm,
            ("fire_probability", "Its last score; NaN while it is blind."): (
                lambda own: own.fire_score if self.is_up(own) else float("nan")
            ),
            ("threshold", "The score that counts towards an alarm."): (
                lambda own: model.threshold(own.name, own.camera)
            ),
            ("snoozed", "Whether its alarms are kept from the outputs."): (
                lambda own: own.name in self.snoozed_until
            ),
            ("smoke_alarm", "Whether its alarm for smoke is on."): lambda own: own.state.smoke,
            ("smoke_probability", "Its last score for smoke."): (
                lambda own: None if own.state.smoke is None else own.smoke_score
            ),
            ("smoke_threshold", "The score that counts towards an alarm for smoke."): (
                lambda own: model.smoke_threshold(own.camera)
            ),
        }
        for (name, meaning), value in gauges.items():
            values = {own.name: value(own) for own in self.pipelines}
            yield _family(GaugeMetricFamily, name, meaning, "camera", values)
        frames = {own.name: own.frames for own in self.pipelines}
        yield _family(CounterMetricFamily, "frames", "Frames scored.", "camera", frames)
        yield _family(
            GaugeMetricFamily, "undelivered", "Events waiting.", "output", self.undelivered
        )
        works = {name: not error for name, error in self.components.items()}
        yield _family(GaugeMetricFamily, "component_up", "Whether it works.", "component", works)
        sha256 = model.detector.info.model_sha256
        yield InfoMetricFamily("fedfire_model", "The active model.", {"sha256": sha256})

    def is_up(self, pipeline: CameraPipeline) -> bool:
        return pipeline.state.sees and not self.components.get("scoring")

    def _camera_health(self, pipeline: CameraPipeline) -> dict[str, object]:
        state, until = pipeline.state, self.snoozed_until.get(pipeline.name)
        health = state.model_dump(exclude={"smoke"} if state.smoke is None else None)
        return health | ({"snoozed_until": until.isoformat()} if until else {})


def _family(
    kind: type[GaugeMetricFamily | CounterMetricFamily],
    name: str,
    meaning: str,
    label: str,
    values: Mapping[str, float | None],
) -> Metric:
    family = kind(f"fedfire_{name}", meaning, labels=[label])
    for key, value in values.items():
        if value is not None:
            family.add_metric([key], value)
    return family
