"""The models that a site has adopted, which of them is active, and their thresholds."""

import hashlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

from filelock import FileLock
from pydantic import BaseModel, ConfigDict, Field

from fedfire.core.errors import FedfireError
from fedfire.core.storage import (
    Record,
    damaged,
    file_sha256,
    read_record,
    write_atomically,
    write_record,
)
from fedfire.model.detector.detector import Detector
from fedfire.training.runs.export import detector_bytes, is_starter, newest_model
from fedfire.training.runs.heads import is_heads_file, open_heads
from fedfire.watch.settings import Camera

_MODELS_KEPT, _REFUSALS_KEPT = 5, 20
_PINNED = "Pinned by an operator, unchecked."


class RegisteredModel(BaseModel):
    sha256: Annotated[str, Field(pattern="^[0-9a-f]{64}$")]
    origin: Path
    added: datetime
    thresholds: dict[str, float] = {}
    file_sha256: str | None = None
    reason: str | None = None  # Why it last became active.


class Footage(BaseModel):
    """What a camera was calibrated on, so that each new model can be."""

    paths: list[Path]
    false_alarms_a_day: float
    most_missed: float = 0.25
    fires: Path | None = None


class RegistryIndex(Record):
    """``models`` are in the order of their activation, so the last is the active model."""

    model_config = ConfigDict(frozen=False)

    models: list[RegisteredModel] = []
    pinned: bool = False
    rolled_back: list[str] = []
    refused: dict[str, str] = {}
    footage: dict[str, Footage] = {}

    def activate(self, kept: RegisteredModel, reason: str | None = None) -> None:
        kept.reason = reason
        self.models = [*(m for m in self.models if m.sha256 != kept.sha256), kept][-_MODELS_KEPT:]
        self.rolled_back = [sha256 for sha256 in self.rolled_back if sha256 != kept.sha256]
        self.refused.pop(kept.sha256, None)

    def refuse(self, sha256: str, reason: str) -> None:
        self.refused = dict(list((self.refused | {sha256: reason}).items())[-_REFUSALS_KEPT:])

    def set_threshold(self, sha256: str, camera: str, threshold: float) -> None:
        for kept in self.models:
            if kept.sha256 == sha256:
                kept.thresholds[camera] = threshold


@dataclass(frozen=True)
class ActiveModel:
    detector: Detector
    calibrated: Mapping[str, float]

    def threshold(self, name: str, camera: Camera) -> float:
        return camera.threshold or self.calibrated.get(name, self.detector.info.threshold)

    def smoke_threshold(self, camera: Camera) -> float | None:
        """None if the model knows no smoke, or the camera is not to look for it."""
        own = self.detector.info.smoke_threshold
        return (camera.smoke_threshold or own) if own and camera.smoke else None


@dataclass(frozen=True)
class CandidateModel:
    origin: Path
    graph: bytes
    detector: Detector
    is_from_file: bool = False  # Otherwise the detector keeps the whole graph in memory.

    @classmethod
    def open(cls, origin: Path) -> "CandidateModel":
        if is_heads_file(newest := newest_model(origin)):
            detector, whole = open_heads(newest)
            return cls(_lasting(origin), whole.read_bytes(), detector, is_from_file=True)
        return cls.of(detector_bytes(origin), origin)

    @classmethod
    def of(cls, graph: bytes, origin: Path) -> "CandidateModel":
        return cls(_lasting(origin), graph, Detector(graph, origin))

    @property
    def sha256(self) -> str:
        return self.detector.info.model_sha256


@dataclass(frozen=True)
class ModelRegistry:
    """Any process may change it. A running watch follows within a second."""

    folder: Path

    def index(self) -> RegistryIndex:
        return (
            read_record(self._index_file, RegistryIndex)
            if self._index_file.exists()
            else RegistryIndex()
        )

    @contextmanager
    def changing(self) -> Iterator[RegistryIndex]:
        self.folder.mkdir(parents=True, exist_ok=True)
        with FileLock(self.folder / ".lock"):
            yield (index := self.index())
            write_record(self._index_file, index)
            wanted = {self._file(kept.sha256) for kept in index.models}
            for path in set(self.folder.glob("[0-9a-f]" * 64 + ".onnx")) - wanted:
                path.unlink()

    def active_model(self, before: ActiveModel | None = None) -> ActiveModel:
        if not (models := self.index().models):
            raise FedfireError(f"{self._index_file} names no model; restore it.")
        if before and before.detector.info.model_sha256 == models[-1].sha256:
            return ActiveModel(before.detector, models[-1].thresholds)
        return self.open(models[-1])

    def open(self, kept: RegisteredModel) -> ActiveModel:
        path = self._file(kept.sha256)
        # A model with damaged weights would load, and might never raise an alarm.
        if not path.is_file() or kept.file_sha256 not in (None, file_sha256(path)):
            raise damaged(path, "it is not the file that was stored")
        return ActiveModel(Detector(path, path), kept.thresholds)

    def restore(self, candidate: CandidateModel) -> None:
        """Writes a kept model's file again, from its origin."""
        with self.changing() as index:
            for kept in index.models:
                if kept.sha256 == candidate.sha256:
                    self._store(kept, candidate)

    def ensure_model(self, model: Path) -> ActiveModel | None:
        """An empty registry takes this model unchecked, since any is better than none.

        Gives it if it can go on as it was opened, which saves a second or two.
        """
        if self.index().models:
            return None
        with self.changing() as index:
            self.add(index, first := CandidateModel.open(model), {}, "The first model, unchecked.")
        return ActiveModel(first.detector, {}) if first.is_from_file else None

    def add(
        self,
        index: RegistryIndex,
        candidate: CandidateModel,
        thresholds: dict[str, float],
        reason: str | None = None,
    ) -> None:
        now = datetime.now(UTC)
        kept = RegisteredModel(sha256=candidate.sha256, origin=candidate.origin, added=now)
        kept.thresholds = thresholds
        self._store(kept, candidate)
        index.activate(kept, reason)

    def pin(self, model: str | None) -> RegisteredModel:
        """``model`` is the start of a kept model's hash, or a path; None is the active model."""
        with self.changing() as index:
            kept = [m for m in index.models if m.sha256.startswith((model or "").lower())]
            if model and (is_starter(Path(model)) or Path(model).exists()):
                candidate = CandidateModel.open(Path(model))
                known = (m.thresholds for m in index.models if m.sha256 == candidate.sha256)
                self.add(index, candidate, next(known, {}), _PINNED)
            elif len(kept) == 1 or (kept and not model):
                index.activate(kept[-1], _PINNED if model else kept[-1].reason)
            else:
                raise FedfireError(
                    f"That names {len(kept)} kept models and no file; `fedfire model list` "
                    "shows those that are kept."
                )
            index.pinned = True
            return index.models[-1]

    def unpin(self) -> None:
        with self.changing() as index:
            index.pinned = False

    def roll_back(self) -> RegisteredModel:
        """The model that is left is not adopted again, but later ones are."""
        with self.changing() as index:
            earlier = [m for m in index.models[:-1] if m.sha256 not in index.rolled_back]
            if not earlier:
                raise FedfireError("No earlier model is kept; `fedfire model pin` takes a file.")
            left = index.models[-1].sha256
            index.rolled_back = [*index.rolled_back, left][-_REFUSALS_KEPT:]
            index.activate(earlier[-1], f"Rolled back from {left:.12}.")
            return earlier[-1]

    def _store(self, kept: RegisteredModel, candidate: CandidateModel) -> None:
        write_atomically(self._file(kept.sha256), candidate.graph)
        kept.file_sha256 = hashlib.sha256(candidate.graph).hexdigest()

    @property
    def _index_file(self) -> Path:
        return self.folder / "register.json"

    def _file(self, sha256: str) -> Path:
        return self.folder / f"{sha256}.onnx"


def _lasting(origin: Path) -> Path:
    return origin if is_starter(origin) else origin.absolute()


def registry_of(state: Path) -> ModelRegistry:
    return ModelRegistry(state / "models")
