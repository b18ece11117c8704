"""Features on disk, by backbone fingerprint, image content and view."""

import hashlib
import os
import sqlite3
import zlib
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np

from fedfire.core.arrays import Matrix, Vector
from fedfire.core.errors import FedfireError
from fedfire.core.progress import map_in_threads
from fedfire.core.storage import cache_folder, in_cache, touch_private
from fedfire.data.dataset.manifest import IF_MOVED
from fedfire.data.media.images import UnreadableImageError, decode, read_content
from fedfire.model.augment.views import PLAIN, render
from fedfire.model.backbones.backbone import Backbone

_FOLDER = "features-1"
_IMAGES_PER_COMMIT = 32
_LOCK_SECONDS = 120


class ListedImage(Protocol):
    """An image's file, and the hash that its content must have."""

    @property
    def path(self) -> str: ...

    @property
    def sha256(self) -> str: ...


class _Extracted(NamedTuple):
    """The features of one view of an image, which are not stored yet."""

    image: ListedImage
    view: str
    vector: Vector


def cached_features(
    backbone: Backbone, images: Sequence[ListedImage], views: Sequence[str] = (PLAIN,)
) -> Matrix:
    """Features by image and view. Only missing ones are computed, and kept as they come."""
    width = backbone.info.width
    features = np.empty((len(images), len(views), width), np.float32)
    with _database(backbone.info.fingerprint) as database:
        missing_views: dict[int, list[str]] = {}
        for row, image in enumerate(images):
            stored = _load(database, image, width)
            for column, view in enumerate(views):
                if view in stored:
                    features[row, column] = stored[view]
                else:
                    missing_views.setdefault(row, []).append(view)

        def extract(row: int) -> list[_Extracted]:
            return _extract(backbone, images[row], missing_views[row])

        rows = list(missing_views)
        results = map_in_threads(extract, rows, "Extracting features")
        unsaved: list[_Extracted] = []
        for done, (row, extracted) in enumerate(zip(rows, results, strict=True), start=1):
            for _, view, vector in extracted:
                features[row, views.index(view)] = vector
            unsaved += extracted
            if done % _IMAGES_PER_COMMIT == 0 or done == len(rows):
                _store(database, unsaved)
                unsaved.clear()
    return features


def feature_files() -> list[Path]:
    """The cache's databases: one for each backbone."""
    return sorted((cache_folder() / _FOLDER).glob("[0-9a-f]" * 64 + ".sqlite"))


def erase_features(file: Path, staying: Collection[str], *, dry_run: bool) -> int:
    """Erase the features of all images but those with these hashes, and count those images."""
    erased = []
    try:
        address = f"{file.absolute().as_uri()}?mode=rw"
        with closing(sqlite3.connect(address, _LOCK_SECONDS, uri=True)) as database:
            database.execute("PRAGMA secure_delete = ON")
            with database:
                database.execute("BEGIN" if dry_run else "BEGIN IMMEDIATE")
                images = database.execute("SELECT DISTINCT image FROM features").fetchall()
                erased = [row for row in images if row[0] not in staying]
                if dry_run:
                    return len(erased)
                database.executemany("DELETE FROM features WHERE image = ?", erased)
            database.execute("VACUUM")  # Rows that were moved or replaced left copies in the file.
    except sqlite3.DatabaseError:
        if not dry_run:  # It is damaged, or the disk is too full to rewrite it.
            file.unlink(missing_ok=True)
            file.with_name(f"{file.name}-journal").unlink(missing_ok=True)
    return len(erased)


def _extract(backbone: Backbone, listed: ListedImage, views: Sequence[str]) -> list[_Extracted]:
    path = Path(listed.path)
    try:
        content = read_content(path)
    except UnreadableImageError as error:
        raise UnreadableImageError(path, f"{error.reason}; {IF_MOVED}") from None
    if hashlib.sha256(content).hexdigest() != listed.sha256:
        raise FedfireError(f"{path} has changed; run `fedfire data prepare` again.")

    image = decode(content, path)
    extracted = []
    for view in views:
        pixels = np.asarray(render(image, view, listed.sha256))
        extracted.append(_Extracted(listed, view, backbone.features(pixels)))
    return extracted


def _load(database: sqlite3.Connection, image: ListedImage, width: int) -> dict[str, Vector]:
    """An image's stored features by view, but for any that fail their checksum."""
    query = "SELECT view, CAST(vector AS BLOB) FROM features WHERE image = ?"
    size = width * np.dtype("<f4").itemsize
    return {
        view: np.frombuffer(blob, "<f4", width)
        for view, blob in database.execute(query, [image.sha256])
        if blob and blob == _with_checksum(blob[:size])
    }


def _store(database: sqlite3.Connection, extracted: Sequence[_Extracted]) -> None:
    """An image that was erased meanwhile must not get its features back, so look under the lock."""
    with database:
        database.execute("BEGIN IMMEDIATE")
        rows = [
            (image.sha256, view, _with_checksum(vector.astype("<f4").tobytes()))
            for image, view, vector in extracted
            if os.path.exists(image.path)
        ]
        database.executemany("REPLACE INTO features VALUES (?, ?, ?)", rows)


def _with_checksum(values: bytes) -> bytes:
    """SQLite notices damage to its own structure, but not to a value."""
    return values + zlib.crc32(values).to_bytes(4, "little")


@contextmanager
def _database(fingerprint: str) -> Iterator[sqlite3.Connection]:
    path = in_cache(_FOLDER, f"{fingerprint}.sqlite")
    try:
        touch_private(path)  # SQLite gives its journal the same mode.
    except OSError as error:
        raise _unusable(path, error.strerror) from None
    try:
        with closing(sqlite3.connect(path, timeout=_LOCK_SECONDS)) as database:
            database.execute(
                "CREATE TABLE IF NOT EXISTS features "
                "(image TEXT, view TEXT, vector BLOB, PRIMARY KEY (image, view))"
            )
            yield database
    except sqlite3.DatabaseError as error:
        raise _unusable(path, error) from None


def _unusable(path: Path, cause: object) -> FedfireError:
    return FedfireError(
        f"The feature cache {path} cannot be used ({cause}); delete it, or set "
        "FEDFIRE_CACHE to a writable folder with free space."
    )
