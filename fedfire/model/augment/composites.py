"""A site's own frames with a flame or smoke laid in, for a site that has had no fire.

Ordinary frames alone would teach that this site means no fire. Harmless things are laid in and
cropped as flames are, so that neither pasting nor a close-up is a cue.
"""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from hashlib import sha256
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from fedfire.core.determinism import stream
from fedfire.core.progress import track
from fedfire.core.storage import file_sha256, write_atomically
from fedfire.data.dataset.manifest import Entry, Manifest
from fedfire.data.media.box import Box
from fedfire.data.media.close_ups import close_up
from fedfire.data.media.images import LONGEST_SIDE, as_jpeg, read_image, recompressed
from fedfire.data.vocabulary import SPLITS, Label, Split
from fedfire.model.augment.cutouts import Cutouts, oval
from fedfire.model.augment.flames import LONGEST_SIDE as SMALL_SIDE
from fedfire.model.augment.flames import laid_in

_VERSION = 1  # Kept files are used again, so raise it whenever the pictures change.
_RARE_SHARE = 0.1
_FEWEST_ROOMS = 12  # In each split. Fewer are used several times.
_MAX_ROOMS: dict[Split, int] = {"train": 200, "validation": 60, "test": 60}
_MAX_ROOMS_OF_A_UNIT = 8
_HARMLESS, _SMOKY, _WHOLE, _AT_A_LIGHT = 0.5, 0.25, 0.25, 0.3
_SMALL, _LARGE = (0.05, 0.1, 0.25), (0.15, 0.25, 0.5)  # Least, usual and greatest height.
_GRID, _COLOURLESS = 24, 4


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
    made: dict[str, Entry] = {}
    turns = list((_turns_by_unit if is_private else _turns)(manifest.images))
    for room, turn in track(turns, "Laying in flames", len(turns)):
        for path, label in _made_of(room, turn, cutouts, labels, store):
            own = {"path": str(path), "sha256": file_sha256(path), "label": label}
            entry = room.model_copy(update=own | {"kind": "composite"})
            made.setdefault(entry.sha256, entry)
    return manifest.model_copy(update={"images": [*manifest.images, *made.values()]})


def smoky(room: Image.Image, random: np.random.Generator) -> Image.Image:
    """A cloud with billows of every size, which are lit from above. Most smoke indoors is pale."""

    def billows() -> NDArray[np.float32]:
        octaves = (
            Image.fromarray(random.normal(0, cells**-1.1, (cells, cells)).astype("f4"))
            for cells in (4, 8, 16, 32, 64)
        )
        return np.asarray(
            sum(np.asarray(own.resize(room.size, Image.Resampling.BICUBIC)) for own in octaves)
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


def _turns(images: Sequence[Entry]) -> Iterator[tuple[Entry, int]]:
    """The rooms are the cameras' frames, or where fires are rare all images without one."""
    fires = sum(entry.label == "fire" for entry in images)
    kinds = {"frame", None} if fires <= _RARE_SHARE * len(images) else {"frame"}
    rooms = sorted(
        (entry for entry in images if entry.label == "no_fire" and entry.kind in kinds),
        key=lambda entry: entry.sha256,  # As frames come and go, most of the choice stays.
    )
    for source in sorted({room.source for room in rooms}):
        for split in SPLITS:
            own = [r for r in rooms if (r.source, r.split) == (source, split)][: _MAX_ROOMS[split]]
            for number in range(max(len(own), _FEWEST_ROOMS) if own else 0):
                yield own[number % len(own)], number // len(own)


def _turns_by_unit(images: Sequence[Entry]) -> Iterator[tuple[Entry, int]]:
    """A unit's composites must not depend on how many other images there are."""
    taken: Counter[tuple[str | None, str]] = Counter()
    for room in sorted(images, key=lambda entry: entry.sha256):
        if (room.label, room.kind) == ("no_fire", "frame"):
            taken[room.unit, room.split] += 1
            if taken[room.unit, room.split] <= _MAX_ROOMS_OF_A_UNIT:
                yield room, 0


def _made_of(
    room: Entry, turn: int, cutouts: Cutouts, labels: Collection[Label], store: Path
) -> Iterator[tuple[Path, Label]]:
    harmless, smoke = stream(room.sha256, turn, "composites").random(2) < (_HARMLESS, _SMOKY)
    wanted: dict[str, Label] = {"light": "no_fire", "flame": "fire"}
    if harmless:
        wanted["harmless"] = "no_fire"
    if smoke and "smoke" in labels:
        wanted["smoke"] = "smoke"
    key = sha256(f"{_VERSION} {room.sha256} {turn} {cutouts.digest}".encode()).hexdigest()[:32]
    frame = None
    for subject, label in wanted.items():
        if not (path := store / f"{key}-{subject}.jpg").exists():
            frame = frame or read_image(Path(room.path))
            frame.thumbnail((LONGEST_SIDE, LONGEST_SIDE))
            picture = _picture(frame, subject, cutouts, stream(room.sha256, turn, subject))
            write_atomically(path, as_jpeg(picture))
        yield path, label


def _picture(
    room: Image.Image, subject: str, cutouts: Cutouts, random: np.random.Generator
) -> Image.Image:
    if subject == "smoke":
        (small := room.copy()).thumbnail((SMALL_SIDE, SMALL_SIDE))
        return smoky(small, random)
    is_whole = subject != "light" and random.random() < _WHOLE
    height = random.triangular(*(_LARGE if is_whole else _SMALL))
    is_at_a_light = subject == "light" or random.random() < _AT_A_LIGHT
    x, y = _a_light(room, random) if is_at_a_light else (random.random(), random.uniform(0.2, 1))
    piece = None if subject == "light" else _piece(room, subject, cutouts, random)
    width = min(1, height * room.height / room.width * (piece.width / piece.height if piece else 1))
    left, top = min(max(x - width / 2, 0), 1 - width), min(max(y - height / 2, 0), 1 - height)
    box = Box(left, top, left + width, top + height)
    scene = Image.fromarray(laid_in(np.asarray(room), [piece], 0, box)) if piece else room
    # A camera compresses a flame as it does the room.
    scene = recompressed(scene, int(random.integers(35, 90)))
    return scene if is_whole else close_up(scene, box) or scene


def _piece(
    room: Image.Image, subject: str, cutouts: Cutouts, random: np.random.Generator
) -> Image.Image:
    pieces = cutouts.flames_or_synthetic if subject == "flame" else cutouts.harmless
    if pieces:
        piece = pieces[int(random.integers(len(pieces)))]
    else:
        x, y = _a_light(room, random)
        piece = oval(close_up(room, (x, y, x, y)) or room)
    piece = ImageOps.mirror(piece) if random.random() < 0.5 else piece
    if np.ptp(np.asarray(room.resize((_GRID, _GRID))), axis=2).max() <= _COLOURLESS:
        red, *_, alpha = piece.split()  # A camera's night mode is most sensitive to red.
        return Image.merge("RGBA", (red, red, red, alpha))
    return piece


def _a_light(room: Image.Image, random: np.random.Generator) -> tuple[float, float]:
    """A place that is bright or warm, as those are at which a watch looks closely."""
    cells = np.asarray(room.resize((_GRID, _GRID), Image.Resampling.BOX)) / 255
    red, blue = cells[..., 0], cells[..., 2]
    weights = np.square(red**2 * (np.maximum(red - blue, 0) + 0.15 * red**4)).ravel() + 1e-9
    row, column = divmod(int(random.choice(weights.size, p=weights / weights.sum())), _GRID)
    return (column + 0.5) / _GRID, (row + 0.5) / _GRID
