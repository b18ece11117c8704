"""Features on disk, by backbone fingerprint, image content and view."""

import hashlib
import os
import sqlite3
import zlib
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Protocol

import numpy as np

from fedfire.core.arrays import Matrix, Vector
from fedfire.core.errors import FedfireError
from fedfire.core.progress import map_in_threads
from fedfire.core.storage import cache_folder, in_cache
from fedfire.data.dataset.manifest import IF_MOVED
from fedfire.data.media.images import UnreadableImageError, decode, read_content
from fedfire.model.augment.views import PLAIN, render
from fedfire.model.backbones.backbone import Backbone

_FOLDER, _IMAGES_PER_COMMIT, _LOCK_SECONDS = "features-1", 32, 120


class Listed(Protocol):
    @property
    def path(self) -> str: ...

    @property
    def sha256(self) -> str: ...


def cached_features(
    backbone: Backbone, images: Sequence[Listed], views: Sequence[str] = (PLAIN,)
) -> Matrix:
    """Features by image and view. Only missing ones are computed, and kept as they come."""
    features = np.empty((len(images), len(views), backbone.info.width), np.float32)
    with _database(backbone.info.fingerprint) as database:
        missing: dict[int, list[str]] = {}
        for row, image in enumerate(images):
            query = "SELECT view, CAST(vector AS BLOB) FROM features WHERE image = ?"
            stored = dict(database.execute(query, [image.sha256]))
            for column, view in enumerate(views):
                if _is_whole(stored.get(view) or b"", features[row, column].nbytes):
                    features[row, column] = np.frombuffer(stored[view], "<f4", features.shape[2])
                else:
                    missing.setdefault(row, []).append(view)

        def extract(row: int) -> dict[str, Vector]:
            return _extract(backbone, images[row], missing[row])

        fresh: list[tuple[Listed, str, bytes]] = []
        extracted = map_in_threads(extract, list(missing), "Extracting features")
        for done, (row, vectors) in enumerate(zip(missing, extracted, strict=True), start=1):
            for view, vector in vectors.items():
                features[row, views.index(view)] = vector
                fresh.append((images[row], view, _sealed(vector.astype("<f4").tobytes())))
            if done % _IMAGES_PER_COMMIT == 0 or done == len(missing):
                _store(database, fresh)
                fresh.clear()
    return features


def feature_files() -> list[Path]:
    return sorted((cache_folder() / _FOLDER).glob("[0-9a-f]" * 64 + ".sqlite"))


def erase_features(file: Path, staying: Collection[str], *, dry_run: bool) -> int:
    """Of all images but those with these hashes. Gives the number of images."""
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
            for own in (file, file.with_name(f"{file.name}-journal")):
                own.unlink(missing_ok=True)
    return len(erased)


def _store(database: sqlite3.Connection, fresh: Sequence[tuple[Listed, str, bytes]]) -> None:
    """An image that was erased meanwhile must not get its features back, so look under the lock."""
    with database:
        database.execute("BEGIN IMMEDIATE")
        rows = [
            (own.sha256, view, values) for own, view, values in fresh if os.path.exists(own.path)
        ]
        database.executemany("REPLACE INTO features VALUES (?, ?, ?)", rows)


def _sealed(values: bytes) -> bytes:
    """SQLite notices damage to its own structure, but not to a value."""
    return values + zlib.crc32(values).to_bytes(4, "little")


def _is_whole(stored: bytes, size: int) -> bool:
    """The first release stored no checksum."""
    return len(stored) == size or (len(stored) > size and stored == _sealed(stored[:size]))


def _extract(backbone: Backbone, listed: Listed, views: Sequence[str]) -> dict[str, Vector]:
    path = Path(listed.path)
    try:
        content = read_content(path)
    except UnreadableImageError as error:
        raise UnreadableImageError(path, f"{error.reason}; {IF_MOVED}") from None
    if hashlib.sha256(content).hexdigest() != listed.sha256:
        raise FedfireError(f"{path} has changed; run `fedfire data prepare` again.")
    image = decode(content, path)
    return {v: backbone.features(np.asarray(render(image, v, listed.sha256))) for v in views}


@contextmanager
def _database(fingerprint: str) -> Iterator[sqlite3.Connection]:
    path = in_cache(_FOLDER, f"{fingerprint}.sqlite")
    try:
        with closing(sqlite3.connect(path, timeout=_LOCK_SECONDS)) as database:
            database.execute(
                "CREATE TABLE IF NOT EXISTS features "
                "(image TEXT, view TEXT, vector BLOB, PRIMARY KEY (image, view))"
            )
            yield database
    except sqlite3.DatabaseError as error:
        raise FedfireError(
            f"The feature cache {path} cannot be used ({error}); delete it, or set "
            "FEDFIRE_CACHE to a writable folder with free space."
        ) from None
