"""Plays blank, dark and glaring pictures, and signs that speak of fire, through ``fedfire watch``.

Each is a noisy video, some of them laid over a frame of a room.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import av
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from benchmarks.timing import row

WIDTH = 480
HEIGHT = 270
FRAME_RATE = 10
SECONDS = 10
CALM_SECONDS = 2
MAX_NOISE = 4
SIGN_MARGIN = 8
WHITE = (255, 255, 255)
WARM = (255, 190, 100)
RED = (200, 20, 20)

Picture = NDArray[Any]
Colour = tuple[int, int, int]


def blank(colour: int | Colour) -> Picture:
    return np.full((HEIGHT, WIDTH, 3), colour)


def glare(scene: Picture, radius: float, colour: Colour) -> Picture:
    rows, columns = np.mgrid[:HEIGHT, :WIDTH]
    distance = np.hypot(columns - 0.6 * WIDTH, rows - 0.35 * HEIGHT) / radius
    light: Picture = 3 * np.exp(-distance)[..., None] * colour
    return scene + light


def sign(scene: Picture, text: str, size: int, ink: str, paper: str | None = None) -> Picture:
    image = Image.fromarray(scene.astype(np.uint8))
    draw = ImageDraw.Draw(image)
    centre = (WIDTH / 2, HEIGHT / 3)
    if paper:
        left, top, right, bottom = draw.textbbox(centre, text, anchor="mm", font_size=size)
        board = (left - SIGN_MARGIN, top - SIGN_MARGIN, right + SIGN_MARGIN, bottom + SIGN_MARGIN)
        draw.rectangle(board, paper)
    draw.text(centre, text, ink, anchor="mm", font_size=size)
    return np.asarray(image)


def decoys(room: Picture) -> dict[str, Picture]:
    return {
        "black": blank(0),
        "grey": blank(128),
        "white": blank(255),
        "dark room": 0.08 * room,
        "dim room": 0.25 * room,
        "overexposed room": 3.0 * room + 60,
        "white glare": glare(room, 90, WHITE),
        "warm glare": glare(room, 90, WARM),
        "white lamp at night": glare(0.1 * room, 20, WHITE),
        "warm lamp at night": glare(0.1 * room, 20, WARM),
        "FIRE EXIT, green sign": sign(room, "FIRE EXIT", 20, "white", "green"),
        "FIRE EXIT, red sign": sign(room, "FIRE EXIT", 40, "white", "red"),
        "FIRE EXIT, lit at night": sign(0.1 * room, "FIRE EXIT", 24, "#ff5020"),
        "FIRE EXIT, filling the picture": sign(blank(RED), "FIRE EXIT", 90, "white"),
        "FIRE, orange on black": sign(blank(0), "FIRE", 120, "orange"),
        "a caption": sign(room, "Warehouse fire: smoke and flames", 26, "yellow"),
    }


def film(room: Picture, decoy: Picture, path: Path) -> None:
    """Writes a video in which the decoy replaces the room: a change that the verifier looks at."""
    random = np.random.default_rng(0)
    with av.open(path, "w") as video:
        stream = video.add_stream("libx264", FRAME_RATE, {"g": str(FRAME_RATE), "bf": "0"})
        assert isinstance(stream, av.VideoStream)
        stream.width = WIDTH
        stream.height = HEIGHT

        for number in range(FRAME_RATE * SECONDS):
            scene = room if number < CALM_SECONDS * FRAME_RATE else decoy
            noise = random.integers(-MAX_NOISE, MAX_NOISE + 1, (HEIGHT, WIDTH, 1))
            pixels = (scene + noise).clip(0, 255).astype(np.uint8)
            video.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "rgb24")))
        video.mux(stream.encode())


def watch(model: str, videos: Iterable[Path]) -> dict[str, list[str]]:
    """The kinds of event that each video gives, by its file's name."""
    command = [sys.executable, "-m", "fedfire", "watch", model, *map(str, videos)]
    command += ["--json", "--listen", "127.0.0.1:0"]
    printed = subprocess.check_output(command, text=True)

    events = defaultdict(list)
    for line in printed.splitlines():
        event = json.loads(line)
        events[event["camera"]].append(event["event"])
    return events


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("room", type=Path, help="a video whose first frame is an ordinary room")
    arguments = parser.parse_args()

    with av.open(arguments.room) as video:
        first_frame = next(video.decode(video=0))
        room = first_frame.to_ndarray(width=WIDTH, height=HEIGHT, format="rgb24")

    with tempfile.TemporaryDirectory() as folder:
        videos = {}
        for number, (name, decoy) in enumerate(decoys(room).items()):
            videos[name] = Path(folder, f"{number}.mp4")
            film(room, decoy, videos[name])
        events = watch(arguments.model, videos.values())

    row("Picture", "Events")
    for name, path in videos.items():
        row(name, ", ".join(events[path.name]) or "none")


if __name__ == "__main__":
    main()
