"""A site's own frames with a flame or smoke laid in, for a site that has had no fire.

Ordinary frames alone would teach that this site means no fire. Harmless things are laid in and
cropped as flames are, so that neither pasting nor a close-up is a cue.
"""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from hashlib import sha256
from pathlib import Path
from typing import Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from fedfire.core.determinism import stream
from fedfire.core.progress import track
from fedfire.core.storage import file_sha256, write_atomically
from fedfire.data.dataset.manifest import Entry, Manifest
from fedfire.data.media.box import Box
from fedfire.data.media.close_ups import close_up
from fedfire.data.media.images import MAX_SIDE, as_jpeg, read_image, recompressed
from fedfire.data.vocabulary import SPLITS, Label, Split
from fedfire.model.augment.cutouts import Cutouts, oval
from fedfire.model.augment.flames import MAX_FLAME_SIDE, laid_in

_VERSION = 1  # Kept files are used again, so raise it whenever the pictures change.
_RARE_SHARE = 0.1
_MIN_ROOMS = 12  # In each split. Fewer are used several times.
_MAX_ROOMS: dict[Split, int] = {"train": 200, "validation": 60, "test": 60}
_MAX_ROOMS_OF_A_UNIT = 8

_HARMLESS_CHANCE = 0.5
_SMOKE_CHANCE = 0.25
_WHOLE_FRAME_CHANCE = 0.25
_AT_A_LIGHT_CHANCE = 0.3

# A piece's lowest, usual and greatest height, as a share of the room's.
_CLOSE_UP_HEIGHTS = (0.05, 0.1, 0.25)
_WHOLE_FRAME_HEIGHTS = (0.15, 0.25, 0.5)

_GRID = 24
_MAX_GREY_SPREAD = 4  # Between the channels of a pixel that has no colour.

# What a composite shows. A "light" is a close-up of the room itself, with nothing laid in.
_Subject: TypeAlias = Literal["light", "flame", "harmless", "smoke"]


def with_composites(
    manifest: Manifest,
    cutouts: Cutouts,
    labels: Collection[Label],
    store: Path,
    *,
    is_private: bool = False,
) -> Manifest:
    """Each composite has the split, the source and the unit of its room. ``store`` keeps them."""
    if manifest.has_composites:
        return manifest

    choose_turns = _turns_by_unit if is_private else _turns
    turns = list(choose_turns(manifest.images))
    composites: dict[str, Entry] = {}
    for room, turn in track(turns, "Laying in flames", len(turns)):
        for path, label in _composites_of(room, turn, cutouts, labels, store):
            digest = file_sha256(path)
            changes = {"path": str(path), "sha256": digest, "label": label, "kind": "composite"}
            composites.setdefault(digest, room.model_copy(update=changes))
    return manifest.model_copy(update={"images": [*manifest.images, *composites.values()]})


def smoky(room: Image.Image, random: np.random.Generator) -> Image.Image:
    """A cloud with billows of every size, which are lit from above. Most smoke indoors is pale."""
    rows, columns = np.mgrid[: room.height, : room.width]
    down = rows / room.height
    across = columns / room.width

    x = random.random()
    y = random.uniform(0, 0.7)
    width, height = random.uniform(0.3, 0.75, 2)
    shape = _billows(room.size, random)
    density = 1 - np.hypot((across - x) / width, (down - y) / height) + shape
    cover = random.uniform(0.8, 1) * -np.expm1(-random.uniform(2, 7) * density.clip(0))

    light = 1 + 0.3 * _billows(room.size, random) + 0.6 * (np.roll(shape, -4, axis=0) - shape)
    grey = random.choice([random.uniform(40, 130), *random.uniform(150, 235, 3)])
    smoke = light[..., None] * grey * random.uniform(0.96, 1.04, 3)

    dimmed = np.asarray(room) * random.uniform(0.6, 1)
    pixels = dimmed + cover[..., None] * (smoke - dimmed)
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8))


def _billows(size: tuple[int, int], random: np.random.Generator) -> NDArray[np.float32]:
    """Smooth noise of five octaves, the finer ones weaker."""
    total = np.zeros(size[::-1], np.float32)
    for cells in (4, 8, 16, 32, 64):
        noise = random.normal(0, cells**-1.1, (cells, cells)).astype(np.float32)
        total += np.asarray(Image.fromarray(noise).resize(size, Image.Resampling.BICUBIC))
    return total


def _turns(images: Sequence[Entry]) -> Iterator[tuple[Entry, int]]:
    """Each use of a room, with the count of its earlier uses.

    The rooms are the cameras' frames, or where fires are rare all images without one.
    """
    fires = sum(entry.label == "fire" for entry in images)
    kinds = {"frame", None} if fires <= _RARE_SHARE * len(images) else {"frame"}
    rooms = sorted(
        (entry for entry in images if entry.label == "no_fire" and entry.kind in kinds),
        key=lambda entry: entry.sha256,  # As frames come and go, most of the choice stays.
    )
    for source in sorted({room.source for room in rooms}):
        for split in SPLITS:
            candidates = [room for room in rooms if room.source == source and room.split == split]
            chosen = candidates[: _MAX_ROOMS[split]]
            if not chosen:
                continue
            for number in range(max(len(chosen), _MIN_ROOMS)):
                turn, index = divmod(number, len(chosen))
                yield chosen[index], turn


def _turns_by_unit(images: Sequence[Entry]) -> Iterator[tuple[Entry, int]]:
    """For a private site, where a unit's composites must not depend on any other image."""
    taken: Counter[tuple[str | None, str]] = Counter()
    for room in sorted(images, key=lambda entry: entry.sha256):
        if room.label == "no_fire" and room.kind == "frame":
            taken[room.unit, room.split] += 1
            if taken[room.unit, room.split] <= _MAX_ROOMS_OF_A_UNIT:
                yield room, 0


def _composites_of(
    room: Entry, turn: int, cutouts: Cutouts, labels: Collection[Label], store: Path
) -> Iterator[tuple[Path, Label]]:
    """The files of one use of a room. Only those that ``store`` lacks are made."""
    harmless_draw, smoke_draw = stream(room.sha256, turn, "composites").random(2)
    subjects: dict[_Subject, Label] = {"light": "no_fire", "flame": "fire"}
    if harmless_draw < _HARMLESS_CHANCE:
        subjects["harmless"] = "no_fire"
    if smoke_draw < _SMOKE_CHANCE and "smoke" in labels:
        subjects["smoke"] = "smoke"

    key = sha256(f"{_VERSION} {room.sha256} {turn} {cutouts.digest}".encode()).hexdigest()[:32]
    frame = None
    for subject, label in subjects.items():
        path = store / f"{key}-{subject}.jpg"
        if not path.exists():
            if frame is None:
                frame = read_image(Path(room.path))
                frame.thumbnail((MAX_SIDE, MAX_SIDE))
            picture = _picture(frame, subject, cutouts, stream(room.sha256, turn, subject))
            write_atomically(path, as_jpeg(picture))
        yield path, label


def _picture(
    room: Image.Image, subject: _Subject, cutouts: Cutouts, random: np.random.Generator
) -> Image.Image:
    if subject == "smoke":
        small = room.copy()
        small.thumbnail((MAX_FLAME_SIDE, MAX_FLAME_SIDE))
        return smoky(small, random)

    is_whole_frame = subject != "light" and random.random() < _WHOLE_FRAME_CHANCE
    heights = _WHOLE_FRAME_HEIGHTS if is_whole_frame else _CLOSE_UP_HEIGHTS
    height = random.triangular(*heights)
    if subject == "light" or random.random() < _AT_A_LIGHT_CHANCE:
        centre = _choose_light(room, random)
    else:
        centre = (random.random(), random.uniform(0.2, 1))

    if subject == "light":
        box = _box_at(centre, height, room, aspect=1)
        scene = room
    else:
        piece = _choose_piece(room, subject, cutouts, random)
        box = _box_at(centre, height, room, aspect=piece.width / piece.height)
        scene = Image.fromarray(laid_in(np.asarray(room), [piece], 0, box))

    # A camera compresses a flame as it does the room.
    scene = recompressed(scene, int(random.integers(35, 90)))
    if is_whole_frame:
        return scene
    return close_up(scene, box) or scene


def _box_at(centre: tuple[float, float], height: float, room: Image.Image, aspect: float) -> Box:
    """As near the centre as the room's edges allow. ``aspect`` is width over height, in pixels."""
    x, y = centre
    width = min(1, height * room.height / room.width * aspect)
    left = min(max(x - width / 2, 0), 1 - width)
    top = min(max(y - height / 2, 0), 1 - height)
    return Box(left, top, left + width, top + height)


def _choose_piece(
    room: Image.Image, subject: _Subject, cutouts: Cutouts, random: np.random.Generator
) -> Image.Image:
    pieces = cutouts.flames_or_synthetic if subject == "flame" else cutouts.harmless
    if pieces:
        piece = pieces[int(random.integers(len(pieces)))]
    else:
        x, y = _choose_light(room, random)
        piece = oval(close_up(room, (x, y, x, y)) or room)
    if random.random() < 0.5:
        piece = ImageOps.mirror(piece)

    colour_spread = np.ptp(np.asarray(room.resize((_GRID, _GRID))), axis=2).max()
    if colour_spread <= _MAX_GREY_SPREAD:
        red, *_, alpha = piece.split()  # A camera's night mode is most sensitive to red.
        return Image.merge("RGBA", (red, red, red, alpha))
    return piece


def _choose_light(room: Image.Image, random: np.random.Generator) -> tuple[float, float]:
    """A place that is bright or warm, as those are at which a watch looks closely."""
    cells = np.asarray(room.resize((_GRID, _GRID), Image.Resampling.BOX)) / 255
    red = cells[..., 0]
    blue = cells[..., 2]
    glow = red**2 * (np.maximum(red - blue, 0) + 0.15 * red**4)
    weights = np.square(glow).ravel() + 1e-9
    cell = int(random.choice(weights.size, p=weights / weights.sum()))
    row, column = divmod(cell, _GRID)
    return (column + 0.5) / _GRID, (row + 0.5) / _GRID
