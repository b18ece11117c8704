"""How often fires are found, and how often an alarm is false."""

from collections.abc import Sequence
from typing import Annotated, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field, computed_field

from fedfire.core.arrays import Integers
from fedfire.model.heads.examples import FIRE, NO_FIRE, SMOKE

Rate = Annotated[float, Field(ge=0, le=1)] | None


class Rates(BaseModel):
    """A detector's rates for flames. A rate is None where there is no example of its class."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    fire_recall: Rate = None
    false_alarm_rate: Rate = None

    @computed_field  # type: ignore[prop-decorator]
    @property
    def balanced_accuracy(self) -> float | None:
        if self.fire_recall is None or self.false_alarm_rate is None:
            return None
        return (self.fire_recall + 1 - self.false_alarm_rate) / 2

    @classmethod
    def of(cls, alarms: NDArray[np.bool_], labels: Integers) -> Self:
        return cls(
            fire_recall=_share(alarms[labels == FIRE]),
            false_alarm_rate=_share(alarms[labels == NO_FIRE]),
        )


class SmokeRates(BaseModel):
    """A detector's rates for smoke.

    Pictures of flames count for neither, since nobody says whether they show smoke.
    """

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    smoke_recall: Rate = None
    false_alarm_rate: Rate = None

    @classmethod
    def of(cls, alarms: NDArray[np.bool_], labels: Integers) -> Self:
        return cls(
            smoke_recall=_share(alarms[labels == SMOKE]),
            false_alarm_rate=_share(alarms[labels == NO_FIRE]),
        )

    def describe(self) -> str:
        recall = _written(self.smoke_recall)
        false_alarm_rate = _written(self.false_alarm_rate)
        return f"Smoke: recall {recall}, false-alarm rate {false_alarm_rate}."


def _written(rate: float | None) -> str:
    return "unknown" if rate is None else f"{rate:.3f}"


def _share(alarms: NDArray[np.bool_]) -> float | None:
    return float(alarms.mean()) if alarms.size else None


def rates_by_source(
    alarms: NDArray[np.bool_], labels: Integers, sources: Sequence[str]
) -> dict[str, Rates]:
    rates = {}
    for source in sorted(set(sources)):
        is_from_source = np.array(sources) == source
        rates[source] = Rates.of(alarms[is_from_source], labels[is_from_source])
    return rates
