"""Small flames laid into rooms, and harmless warm things laid in alike, so that pasting is no cue.

Public pictures of fire hardly ever show a small flame in an ordinary room, which is what a camera
should see first.
"""

import hashlib
from pathlib import Path

import numpy as np
from PIL import Image

from fedfire.data.images import read_image
from fedfire.determinism import stream
from fedfire.vision.box import Box
from fedfire.watch.measure.flames import flame_in, laid_in

SOURCE = "pasted"
ROOMS, CUT_FROM = {"doordetect"}, {"dfs", "cair"}
MOST = {"fire": 400, "no_fire": 200}
LEAST_HOT_SHARE, MOST_HOT_SHARE = 0.06, 0.7


def pasted(entries, folder):
    """Each new image's entry, with those of the two images that it is made of."""
    rooms = [entry for entry in entries if entry.source in ROOMS]
    folder.mkdir(parents=True, exist_ok=True)
    for label, most in MOST.items():
        own = (entry for entry in entries if entry.label == label and entry.source in CUT_FROM)
        cut = ((entry, piece) for entry in own if (piece := _piece(entry)))
        for _, (entry, piece) in zip(range(most), cut, strict=False):
            random = stream(entry.sha256, SOURCE)
            room, path = rooms[random.integers(len(rooms))], folder / f"{entry.sha256}.jpg"
            _laid_into(read_image(Path(room.path)), piece, random).save(path, quality=78)
            sha256 = hashlib.sha256(path.read_bytes()).hexdigest()
            made = {"path": str(path.absolute()), "sha256": sha256, "source": SOURCE}
            yield entry.model_copy(update=made), entry, room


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
