"""The models that a site has adopted, which of them is on duty, and their thresholds."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

from filelock import FileLock
from pydantic import BaseModel, ConfigDict, Field

from fedfire.errors import FedfireError
from fedfire.runs.export import detector_bytes
from fedfire.storage import Record, read_record, write_atomically, write_record
from fedfire.vision.detector import Detector
from fedfire.watch.settings import Camera

_MODELS_KEPT, _REFUSALS_KEPT = 5, 20


class Kept(BaseModel):
    sha256: Annotated[str, Field(pattern="^[0-9a-f]{64}$")]
    origin: Path
    added: datetime
    thresholds: dict[str, float] = {}


class Footage(BaseModel):
    """What a camera was calibrated on, so that each new model can be."""

    paths: list[Path]
    false_alarms_a_day: float


class Register(Record):
    """``models`` are in the order in which they went on duty, so the last is on duty now."""

    model_config = ConfigDict(frozen=False)

    models: list[Kept] = []
    pinned: bool = False
    rolled_back: list[str] = []
    refused: dict[str, str] = {}
    footage: dict[str, Footage] = {}

    def put_on_duty(self, kept: Kept) -> None:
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
class Duty:
    detector: Detector
    calibrated: Mapping[str, float]

    def threshold(self, name: str, camera: Camera) -> float:
        return camera.threshold or self.calibrated.get(name, self.detector.info.threshold)


@dataclass(frozen=True)
class Candidate:
    origin: Path
    graph: bytes
    detector: Detector

    @classmethod
    def open(cls, origin: Path) -> "Candidate":
        graph = detector_bytes(origin)
        return cls(origin.absolute(), graph, Detector(graph, origin))

    @property
    def sha256(self) -> str:
        return self.detector.info.model_sha256


@dataclass(frozen=True)
class Shelf:
    """Any process may change it. A running watch follows within a second."""

    folder: Path

    def register(self) -> Register:
        return read_record(self._register, Register) if self._register.exists() else Register()

    @contextmanager
    def changing(self) -> Iterator[Register]:
        self.folder.mkdir(parents=True, exist_ok=True)
        with FileLock(self.folder / ".lock"):
            yield (register := self.register())
            write_record(self._register, register)
            wanted = {self._file(kept.sha256) for kept in register.models}
            for path in set(self.folder.glob("[0-9a-f]" * 64 + ".onnx")) - wanted:
                path.unlink()

    def duty(self, before: Duty | None = None) -> Duty:
        kept = self.register().models[-1]
        if before and before.detector.info.model_sha256 == kept.sha256:
            return Duty(before.detector, kept.thresholds)
        return Duty(Detector(self._file(kept.sha256), self._file(kept.sha256)), kept.thresholds)

    def stock(self, model: Path) -> None:
        """The first model goes on duty unchecked, since any is better than none."""
        if not self.register().models:
            with self.changing() as register:
                self.add(register, Candidate.open(model), {})

    def add(self, register: Register, candidate: Candidate, thresholds: dict[str, float]) -> None:
        now = datetime.now(UTC)
        kept = Kept(sha256=candidate.sha256, origin=candidate.origin, added=now)
        kept.thresholds = thresholds
        write_atomically(self._file(kept.sha256), candidate.graph)
        register.put_on_duty(kept)

    def pin(self, model: str | None) -> Kept:
        """``model`` is the start of a kept model's hash, or a path; None is the one on duty."""
        with self.changing() as register:
            kept = [m for m in register.models if m.sha256.startswith((model or "").lower())]
            if model and Path(model).exists():
                candidate = Candidate.open(Path(model))
                known = (m.thresholds for m in register.models if m.sha256 == candidate.sha256)
                self.add(register, candidate, next(known, {}))
            elif len(kept) == 1 or (kept and not model):
                register.put_on_duty(kept[-1])
            else:
                raise FedfireError(
                    f"That names {len(kept)} kept models and no file; `fedfire model list` "
                    "shows those that are kept."
                )
            register.pinned = True
            return register.models[-1]

    def unpin(self) -> None:
        with self.changing() as register:
            register.pinned = False

    def roll_back(self) -> Kept:
        """The model that is left is not adopted again, but later ones are."""
        with self.changing() as register:
            earlier = [m for m in register.models[:-1] if m.sha256 not in register.rolled_back]
            if not earlier:
                raise FedfireError("No earlier model is kept; `fedfire model pin` takes a file.")
            left = register.models[-1].sha256
            register.rolled_back = [*register.rolled_back, left][-_REFUSALS_KEPT:]
            register.put_on_duty(earlier[-1])
            return earlier[-1]

    @property
    def _register(self) -> Path:
        return self.folder / "register.json"

    def _file(self, sha256: str) -> Path:
        return self.folder / f"{sha256}.onnx"
