"""Rooms with a small flame or with smoke laid in, which public pictures hardly ever show.

Harmless warm things are laid in as flames are, so that pasting is no cue.
"""

from itertools import islice
from pathlib import Path

import numpy as np
from PIL import Image

from fedfire.data.images import read_image
from fedfire.determinism import stream
from fedfire.storage import file_sha256
from fedfire.vision.box import Box
from fedfire.watch.measure.flames import flame_in, laid_in

SOURCE = "pasted"
ROOMS, CUT_FROM = {"doordetect"}, {"dfs", "cair"}
MOST = {"fire": 400, "no_fire": 200}
SMOKY_ROOMS = 240
LEAST_HOT_SHARE, MOST_HOT_SHARE = 0.06, 0.7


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
        image = _smoky(read_image(Path(room.path)), stream(room.sha256, "smoke"))
        yield saved(image, room, "smoke"), room


def _piece(entry):
    """Cutting by colour also gives hands and lit walls. A flame has a yellow core, and an edge."""
    if not (piece := flame_in(Path(entry.path))):
        return None
    if entry.label != "fire":  # Cut by its colour, a lamp would have the outline of a flame.
        oval = Image.radial_gradient("L").point(lambda radius: 8 * (180 - radius))
        piece[0].putalpha(oval.resize(piece[0].size))
        return piece
    red, green, _, alpha = np.moveaxis(np.asarray(piece[0]), 2, 0)
    hot = np.mean((red >= 240) & (green >= 190) & (alpha >= 128))
    return piece if LEAST_HOT_SHARE <= hot <= MOST_HOT_SHARE else None


def _laid_into(room, piece, random):
    height = random.triangular(0.08, 0.12, 0.3)
    width = height * piece[0].width / piece[0].height * room.height / room.width
    left, top = random.uniform(0, 1 - width), random.uniform(0.25, 1 - height)
    dimmed = (np.asarray(room) * random.uniform(0.55, 0.95)).astype(np.uint8)
    return Image.fromarray(laid_in(dimmed, piece, 0, Box(left, top, left + width, top + height)))


def _smoky(room, random):
    """A cloud with billows of every size, which are lit from above. Most smoke indoors is pale."""

    def billows():
        octaves = (
            Image.fromarray(random.normal(0, cells**-1.1, (cells, cells)).astype("f4"))
            for cells in (4, 8, 16, 32, 64)
        )
        return sum(
            np.asarray(octave.resize(room.size, Image.Resampling.BICUBIC)) for octave in octaves
        )

    down, across = np.mgrid[: room.height, : room.width] / np.reshape(room.size[::-1], (2, 1, 1))
    x, y, (wide, high) = random.random(), random.uniform(0, 0.7), random.uniform(0.3, 0.75, 2)
    density = 1 - np.hypot((across - x) / wide, (down - y) / high) + (shape := billows())
    cover = random.uniform(0.8, 1) * -np.expm1(-random.uniform(2, 7) * density.clip(0))
    light = 1 + 0.3 * billows() + 0.6 * (np.roll(shape, -4, axis=0) - shape)
    colour = random.choice([random.uniform(40, 130), *random.uniform(150, 235, 3)])
    smoke = light[..., None] * colour * random.uniform(0.96, 1.04, 3)
    dimmed = np.asarray(room) * random.uniform(0.6, 1)
    return Image.fromarray((dimmed + cover[..., None] * (smoke - dimmed)).clip(0, 255).astype("u1"))
