"""A research task's examples, from an ``.npz`` file or a folder of its official files."""

import hashlib
import math
import tarfile
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fedfire.core.arrays import Integers, Matrix
from fedfire.core.determinism import stream
from fedfire.core.errors import FedfireError
from fedfire.core.storage import cache_folder
from fedfire.data.fetch.research_files import PUBLICATIONS, Arrays
from fedfire.data.fetch.research_sets import RESEARCH_SETS, ResearchSet

_UNREADABLE = (EOFError, LookupError, ValueError, tarfile.TarError, zipfile.BadZipFile, zlib.error)


def download_folder(task: str) -> Path:
    return cache_folder() / "tasks" / task.partition(":")[0]


def read_npz(path: Path) -> Arrays:
    try:
        return _load_npz(path)
    except (*_UNREADABLE, FileNotFoundError, IsADirectoryError):
        raise FedfireError(
            f"{path} is no .npz file; name one with the arrays x and y as the data set."
        ) from None


def _load_npz(path: Path) -> Arrays:
    with path.open("rb") as file:
        return dict(np.lib.npyio.NpzFile(file, allow_pickle=False))


@dataclass(frozen=True)
class TaskData:
    """A task's examples, as the arrays ``x`` and ``y``.

    Images keep their official ``is_test``. Windows of sensor data have a ``subject`` instead.
    """

    task: ResearchSet
    arrays: Arrays

    @classmethod
    def read(cls, name: str, path: Path) -> Self:
        task = RESEARCH_SETS[name]
        keys = ("x", "y", "is_test" if task.has_images else "subject")
        try:
            if path.suffix.lower() == ".npz" or path.is_file():
                arrays = _load_npz(path)
            else:
                arrays = PUBLICATIONS[name].arrays(path)
            data = cls(task, {key: arrays[key] for key in keys})
            data._check()
        except _UNREADABLE as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else error
            raise FedfireError(
                f"{path} is not {task.title} ({cause}); name a folder for its official files, or "
                f"an .npz file with the arrays {', '.join(keys)}."
            ) from None
        return data

    @classmethod
    def of_own_task(cls, name: str, given: Mapping[str, ArrayLike]) -> Self:
        """Without ``is_test``, a random fifth is tested."""
        try:
            unknown = given.keys() - {"x", "y", "is_test", "subject"}
            if unknown:
                raise ValueError(f"it has {min(unknown)!r}")
            arrays = {key: np.asarray(given[key]) for key in dict.fromkeys(["x", "y", *given])}
            if "subject" in arrays:  # They may be names.
                arrays["subject"] = np.unique(arrays["subject"], return_inverse=True)[1]
            classes = tuple(map(str, range(max(2, np.unique(arrays["y"]).size))))
            arrays.setdefault("is_test", stream("test").permutation(len(arrays["x"])) % 5 == 0)
            data = cls(ResearchSet(name, classes, arrays["x"].shape[1:], name), arrays)
            data._check()
        except (KeyError, TypeError, ValueError) as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else error
            raise FedfireError(
                f"The data of {name} is unusable ({cause}); give the arrays x and y, and if you "
                "like is_test and subject."
            ) from None
        return data

    @property
    def holds_indices(self) -> bool:
        """Such as a text's tokens. Bytes are taken for pixels."""
        return self.arrays["x"].dtype.kind in "iu" and self.arrays["x"].dtype != np.uint8

    @cached_property
    def labels(self) -> Integers:
        return self.arrays["y"].astype(np.int64)

    def features(self, rows: Integers) -> Matrix:
        """A flat row for each example. The paper's images get values around zero."""
        values: NDArray[Any] = self.arrays["x"][rows].astype(np.float32)
        scaled = (values - 128) / 64 if self.task.has_images else values
        return scaled.reshape(len(rows), math.prod(self.task.shape))

    def digest(self) -> str:
        digest = hashlib.sha256()
        for array in self.arrays.values():
            digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()

    def _check(self) -> None:
        x, *columns = self.arrays.values()
        if x.shape[1:] != self.task.shape or any(column.shape != (len(x),) for column in columns):
            raise ValueError(f"x needs rows of shape {self.task.shape}, and the others one value")
        if self.task.has_images and x.dtype != np.uint8:
            raise ValueError("pixels must be unsigned bytes")
        for array in self.arrays.values():
            if array.dtype.kind not in "biuf" or not np.isfinite(array).all():
                raise ValueError("not every value is a finite number")
        if not np.isin(self.arrays["y"], range(len(self.task.classes))).all():
            raise ValueError(f"y must count from 0 to {len(self.task.classes) - 1}")
