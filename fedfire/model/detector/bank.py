"""The bank that ships with the starter: its verifier's features of fires, smoke and other things.

It holds no picture. Whoever has the starter's backbones can try any heads on it in a moment.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Self

import numpy as np

from fedfire.core.arrays import Matrix
from fedfire.core.storage import Record, pack_tensors, read_tensors
from fedfire.model.backbones.backbone import BackboneInfo
from fedfire.model.detector import heads_file

BANK_FILE_NAME = "bank.safetensors"
FLAME_KINDS = ("large", "small", "white", "infrared", "blue")
SMOKE = "smoke"
ORDINARY = "ordinary"
KINDS = (*FLAME_KINDS, SMOKE, ORDINARY)
HAZARD_KINDS = (FLAME_KINDS, (SMOKE,))  # By the verifier's output.

_LEVELS = 255


class _Header(Record):
    """The record in a bank's file: the fingerprint of the backbone that gave its features."""

    backbone: str


@dataclass(frozen=True)
class Bank:
    """The verifier's ``embeddings`` of each kind of picture, a row each."""

    backbone: str
    embeddings: Mapping[str, Matrix]

    @classmethod
    def read(cls, file: Path) -> Self:
        header, tensors = read_tensors(file, _Header)
        embeddings = {kind: tensors["lowest"] + tensors["step"] * tensors[kind] for kind in KINDS}
        return cls(header.backbone, embeddings)

    def of(self, *kinds: str) -> Matrix:
        return np.concatenate([self.embeddings[kind] for kind in kinds])

    def pack(self) -> bytes:
        """A byte for each value, within its column's range."""
        rows = self.of(*KINDS)
        lowest = rows.min(axis=0)
        step = np.maximum(np.ptp(rows, axis=0), 1e-6) / np.float32(_LEVELS)
        levels = {
            kind: ((self.embeddings[kind] - lowest) / step).round().astype(np.uint8)
            for kind in KINDS
        }
        return pack_tensors(
            _Header(backbone=self.backbone), {"lowest": lowest, "step": step, **levels}
        )


def bank_for(backbone: BackboneInfo) -> Bank | None:
    """The one beside the starter, if it has that backbone's features."""
    file = heads_file.STARTER_FILE.with_name(BANK_FILE_NAME)
    bank = _read_bank(file) if file.exists() else None
    return bank if bank and bank.backbone == backbone.fingerprint else None


_read_bank = cache(Bank.read)
