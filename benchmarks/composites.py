"""Rooms with a small flame or with smoke laid in, which public pictures hardly ever show.

Harmless warm things are laid in as flames are, so that pasting is no cue.
"""

from itertools import islice
from pathlib import Path

import numpy as np
from PIL import Image

from fedfire.core.determinism import stream
from fedfire.core.storage import file_sha256
from fedfire.data.media.box import Box
from fedfire.data.media.images import read_image
from fedfire.model.augment.composites import smoky
from fedfire.model.augment.cutouts import piece_of
from fedfire.model.augment.flames import laid_in

SOURCE = "pasted"
ROOMS, CUT_FROM = {"doordetect"}, {"dfs", "cair"}
MOST = {"fire": 400, "no_fire": 200}
SMOKY_ROOMS = 240


def composites(entries, folder):
    """Each new image's entry, with those of the images that it is made of."""

    def saved(image, entry, label):
        image.save(path := folder.absolute() / f"{label}-{entry.sha256}.jpg", quality=78)
        made = {"path": str(path), "sha256": file_sha256(path), "source": SOURCE, "label": label}
        return entry.model_copy(update=made)

    rooms = [entry for entry in entries if entry.source in ROOMS]
    folder.mkdir(parents=True, exist_ok=True)
    for label, most in MOST.items():
        own = (entry for entry in entries if entry.label == label and entry.source in CUT_FROM)
        for entry, piece in islice(((e, piece) for e in own if (piece := _piece(e))), most):
            random = stream(entry.sha256, SOURCE)
            room = rooms[random.integers(len(rooms))]
            image = _laid_into(read_image(Path(room.path)), piece, random)
            yield saved(image, entry, label), entry, room
    for room in rooms[:SMOKY_ROOMS]:
        image = smoky(read_image(Path(room.path)), stream(room.sha256, "smoke"))
        yield saved(image, room, "smoke"), room


def _piece(entry):
    return piece_of(read_image(Path(entry.path)), is_flame=entry.label == "fire")


def _laid_into(room, piece, random):
    height = random.triangular(0.08, 0.12, 0.3)
    width = height * piece.width / piece.height * room.height / room.width
    left, top = random.uniform(0, 1 - width), random.uniform(0.25, 1 - height)
    dimmed = (np.asarray(room) * random.uniform(0.55, 0.95)).astype(np.uint8)
    return Image.fromarray(laid_in(dimmed, [piece], 0, Box(left, top, left + width, top + height)))
