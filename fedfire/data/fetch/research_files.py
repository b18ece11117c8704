"""The research tasks' official files: where they are published, and how they are laid out."""

import gzip
import hashlib
import io
import logging
import tarfile
import zipfile
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fedfire.core.errors import DownloadError
from fedfire.core.storage import write_atomically
from fedfire.data.fetch.downloads import Downloader
from fedfire.data.fetch.retries import TransferError

Arrays: TypeAlias = dict[str, NDArray[Any]]

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Publication:
    """A task's official files, each with its makers' MD5 sum, and the way to read them."""

    address: str
    files: dict[str, str]
    read: Callable[[list[Path]], list[Arrays]]

    def arrays(self, folder: Path) -> Arrays:
        """As an ``.npz`` would hold them. Files that the folder lacks are downloaded into it."""
        for name in self.files:
            if not (folder / name).exists():
                write_atomically(folder / name, self._download(name, folder))
        train, test = self.read([folder / name for name in self.files])
        joined = {key: np.concatenate([train[key], test[key]]) for key in train}
        return joined | {"is_test": np.arange(len(joined["y"])) >= len(train["y"])}

    def _download(self, name: str, folder: Path) -> bytes:
        def is_intact(content: bytes) -> bool:
            return hashlib.md5(content, usedforsecurity=False).hexdigest() == self.files[name]

        url = f"{self.address}/{name}"
        log.info("Downloading %s", url)
        try:
            with closing(Downloader()) as downloader:
                return downloader.get(url, is_intact, name)
        except TransferError as error:
            raise DownloadError(
                f"{error.cause}; try later, put {url} in {folder} yourself, or name an .npz file."
            ) from None


def _fashion_mnist(paths: list[Path]) -> list[Arrays]:
    def idx(path: Path) -> NDArray[np.uint8]:
        content = gzip.decompress(path.read_bytes())
        shape = np.frombuffer(content, ">u4", content[3], offset=4)
        return np.frombuffer(content, np.uint8, offset=4 + shape.nbytes).reshape(shape)

    return [{"x": idx(images), "y": idx(labels)} for images, labels in (paths[:2], paths[2:])]


def _cifar_10(paths: list[Path]) -> list[Arrays]:
    """The binary version, since the Python one is a pickle."""
    with tarfile.open(paths[0]) as archive:
        batches = {}
        for member in archive:
            file = archive.extractfile(member) if member.name.endswith(".bin") else None
            if file:
                batches[Path(member.name).stem] = file.read()

    def split(*names: str) -> Arrays:
        rows = np.frombuffer(b"".join(batches[name] for name in names), np.uint8).reshape(-1, 3073)
        return {"x": rows[:, 1:].reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1), "y": rows[:, 0]}

    return [split(*(f"data_batch_{number}" for number in range(1, 6))), split("test_batch")]


def _har(paths: list[Path]) -> list[Arrays]:
    with zipfile.ZipFile(paths[0]) as outer:
        inner = zipfile.ZipFile(io.BytesIO(outer.read("UCI HAR Dataset.zip")))

    def table(name: str, split: str, kind: type) -> NDArray[Any]:
        return np.loadtxt(inner.open(f"UCI HAR Dataset/{split}/{name}_{split}.txt"), kind)

    return [
        {
            "x": table("X", split, np.float32),
            "y": table("y", split, int) - 1,
            "subject": table("subject", split, int),
        }
        for split in ("train", "test")
    ]


PUBLICATIONS = {
    "har": Publication(
        "https://archive.ics.uci.edu/static/public/240",
        {"human+activity+recognition+using+smartphones.zip": "96924e20fe5b8c9ffc2196eec7d5048f"},
        _har,
    ),
    "fashion-mnist": Publication(
        "https://raw.githubusercontent.com/zalandoresearch/fashion-mnist/master/data/fashion",
        {
            "train-images-idx3-ubyte.gz": "8d4fb7e6c68d591d4c3dfef9ec88bf0d",
            "train-labels-idx1-ubyte.gz": "25c81989df183df01b3e8a0aad5dffbe",
            "t10k-images-idx3-ubyte.gz": "bef4ecab320f06d8554ea6380940ec79",
            "t10k-labels-idx1-ubyte.gz": "bb300cfdad3c16e7a12a480ee83cd310",
        },
        _fashion_mnist,
    ),
    "cifar-10": Publication(
        "https://www.cs.toronto.edu/~kriz",
        {"cifar-10-binary.tar.gz": "c32a1d4ab5d03f1284b67883e8d87530"},
        _cifar_10,
    ),
}
