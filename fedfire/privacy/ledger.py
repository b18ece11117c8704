"""A site's budget and what it has spent, on disk. No sum is released except through it."""

import hashlib
import logging
import math
import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from filelock import FileLock
from pydantic import Field

from fedfire.core.arrays import Doubles, Vector
from fedfire.core.errors import FedfireError
from fedfire.core.storage import (
    PRIVATE_FILE,
    Record,
    make_private_folder,
    pack_tensors,
    read_tensors,
    sync_folder,
    write_atomically,
)
from fedfire.privacy.accounting import Budget, Guarantee, epsilon_of

LEDGER_FILE = "privacy.safetensors"
WITHHELD = "This site is private, so only its own log says why."
_ROUNDING = 1e-12

log = logging.getLogger(__name__)


class Spending(Guarantee):
    """The guarantee so far, of a ``budget`` that has so many more rounds in it."""

    budget: float = Field(gt=0)
    rounds_left: int = Field(ge=0, lt=2**64)

    def describe(self) -> str:
        return f"epsilon {self.epsilon:.3g} of {self.budget:.3g}"


class _Header(Record):
    """The ledger's accounts.

    ``cost`` is the sum of the releases' squared mu. ``request`` is what the last one was for.
    """

    budget: Budget
    secret: str = Field(repr=False)
    cost: float = Field(0, ge=0, allow_inf_nan=False)
    releases: int = Field(0, ge=0)
    request: str = ""

    @property
    def rounds_left(self) -> int:
        share = 1 + _ROUNDING - self.cost / self.budget.mu**2
        return max(0, math.floor(share * self.budget.rounds))


@dataclass(frozen=True)
class Release:
    """A sum of vectors of length at most one, with noise of that ``deviation`` on each value."""

    values: Vector
    deviation: float


@dataclass(frozen=True)
class PrivacyLedger:
    """The file in which a site keeps its budget, its spending and its last release."""

    path: Path

    def set_budget(self, budget: Budget) -> None:
        """What has been spent stays spent."""
        try:
            make_private_folder(self.path.parent)
            with self._lock():
                if not self.path.exists():
                    self._write(_Header(budget=budget, secret=secrets.token_hex(32)), {})
                    return
                header, last = self._read()
                if header.budget != budget:
                    self._write(header.model_copy(update={"budget": budget}), last)
        except OSError as error:
            raise FedfireError(
                f"The privacy budget cannot be kept in {self.path} ({error.strerror}); "
                "make its folder writable."
            ) from None

    def spending(self) -> Spending:
        header, _ = self._read()
        epsilon = epsilon_of(math.sqrt(header.cost), header.budget.delta)
        return Spending(
            epsilon=math.ceil(1e4 * (epsilon - 1e-9)) / 1e4,
            delta=header.budget.delta,
            budget=header.budget.epsilon,
            rounds_left=header.rounds_left,
        )

    def can_answer(self, request: bytes) -> bool:
        header, _ = self._read()
        return header.request == request.hex() or header.rounds_left > 0

    def release(self, request: bytes, clipped_sum: Callable[[], Doubles]) -> Release:
        """The last request gets its answer again, for nothing, even if the examples have changed.

        Any other is paid for on disk before its answer exists anywhere else.
        """
        with self._lock():
            header, last = self._read()
            if header.request != request.hex():
                last = self._pay_for(request, header, clipped_sum)
        return Release(last["values"], last["deviation"].item())

    def _pay_for(
        self, request: bytes, header: _Header, clipped_sum: Callable[[], Doubles]
    ) -> dict[str, Vector]:
        if not header.rounds_left:
            raise FedfireError("This site has spent its privacy budget.")

        exact = clipped_sum()
        deviation = header.budget.noise_multiplier
        # With the sum in it, not even a restored backup puts the same noise on two sums.
        key = f"{header.secret} {header.releases} ".encode() + request + exact.tobytes()
        values = exact + deviation * gaussian(key, exact.size)

        release = {"values": values.astype("f4"), "deviation": np.array([deviation], "f4")}
        paid = {
            "cost": header.cost + deviation**-2,
            "releases": header.releases + 1,
            "request": request.hex(),
        }
        self._write(header.model_copy(update=paid), release)
        return release

    def _lock(self) -> FileLock:
        return FileLock(self.path.with_name(f".{self.path.name}.lock"), mode=PRIVATE_FILE)

    def _read(self) -> tuple[_Header, dict[str, Vector]]:
        try:
            return read_tensors(self.path, _Header)
        except FedfireError:  # Its usual message may quote the header, which holds the secret.
            raise FedfireError(
                f"{self.path} is damaged or newer than this fedfire, so the spent privacy budget "
                "is unknown; restore it."
            ) from None

    def _write(self, header: _Header, last: dict[str, Vector]) -> None:
        write_atomically(self.path, pack_tensors(header, last))
        sync_folder(self.path.parent)


@contextmanager
def withholding_errors(ledger: PrivacyLedger | None) -> Iterator[None]:
    """Flower tells the server why an app failed, and that can name a site's files."""
    try:
        yield
    except (FedfireError, OSError) as error:
        if not ledger:
            raise
        log.warning("%s", error)
        raise FedfireError(WITHHELD) from None


def gaussian(key: bytes, count: int) -> Doubles:
    """Box-Muller on SHAKE-256, since the outputs of NumPy's generators can give away their seed."""
    bits = np.frombuffer(hashlib.shake_256(key).digest(16 * count), "<u8").reshape(2, count)
    radius, angle = (bits + 0.5) / 2.0**64
    values: Doubles = np.sqrt(-2 * np.log(radius)) * np.cos(2 * np.pi * angle)
    return values
