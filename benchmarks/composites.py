"""Rooms with a small flame or with smoke laid in, which public pictures hardly ever show.

Harmless warm things are laid in as flames are, so that pasting is no cue.
"""

from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

import numpy as np
from PIL import Image

from fedfire.core.determinism import stream
from fedfire.core.storage import file_sha256
from fedfire.data.dataset.manifest import Entry
from fedfire.data.media.box import Box
from fedfire.data.media.images import read_image
from fedfire.model.augment.composites import smoky
from fedfire.model.augment.cutouts import piece_of
from fedfire.model.augment.flames import laid_in

SOURCE = "pasted"
ROOM_SOURCES = {"doordetect"}
PIECE_SOURCES = {"dfs", "cair"}
MAX_PIECES = {"fire": 400, "no_fire": 200}
SMOKY_ROOMS = 240


def composites(entries: Sequence[Entry], folder: Path) -> Iterator[tuple[Entry, ...]]:
    """Each new image's entry, with those of the images that it is made of."""
    folder.mkdir(parents=True, exist_ok=True)
    rooms = [entry for entry in entries if entry.source in ROOM_SOURCES]

    for label, limit in MAX_PIECES.items():
        for entry, piece in islice(_pieces(entries, label), limit):
            random = stream(entry.sha256, SOURCE)
            room = rooms[random.integers(len(rooms))]
            image = _laid_into(read_image(Path(room.path)), piece, random)
            yield _save(image, entry, label, folder), entry, room

    for room in rooms[:SMOKY_ROOMS]:
        image = smoky(read_image(Path(room.path)), stream(room.sha256, "smoke"))
        yield _save(image, room, "smoke", folder), room


def _pieces(entries: Sequence[Entry], label: str) -> Iterator[tuple[Entry, Image.Image]]:
    for entry in entries:
        if entry.label == label and entry.source in PIECE_SOURCES:
            piece = piece_of(read_image(Path(entry.path)), is_flame=label == "fire")
            if piece:
                yield entry, piece


def _laid_into(room: Image.Image, piece: Image.Image, random: np.random.Generator) -> Image.Image:
    height = random.triangular(0.08, 0.12, 0.3)
    width = height * piece.width / piece.height * room.height / room.width
    left = random.uniform(0, 1 - width)
    top = random.uniform(0.25, 1 - height)
    dimmed = (np.asarray(room) * random.uniform(0.55, 0.95)).astype(np.uint8)
    return Image.fromarray(laid_in(dimmed, [piece], 0, Box(left, top, left + width, top + height)))


def _save(image: Image.Image, origin: Entry, label: str, folder: Path) -> Entry:
    path = folder.absolute() / f"{label}-{origin.sha256}.jpg"
    image.save(path, quality=78)
    changes = {"path": str(path), "sha256": file_sha256(path), "source": SOURCE, "label": label}
    return origin.model_copy(update=changes)
