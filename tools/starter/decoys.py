"""Plays blank, dark and glaring pictures, and signs that speak of fire, through ``fedfire watch``.

Each is a noisy video, some of them laid over a frame of a room.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import av
import numpy as np
from PIL import Image, ImageDraw

from benchmarks.timing import row
from tests.support.watching import write_video

WIDTH, HEIGHT, RATE, SECONDS = 480, 270, 10, 10

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("model")
parser.add_argument("room", type=Path, help="a video whose first frame is an ordinary room")
arguments = parser.parse_args()

with av.open(arguments.room) as video:
    room = next(video.decode(video=0)).to_ndarray(width=WIDTH, height=HEIGHT, format="rgb24")


def blank(level):
    return np.full(room.shape, level)


def glare(scene, radius, colour):
    rows, columns = np.mgrid[:HEIGHT, :WIDTH]
    distance = np.hypot(columns - 0.6 * WIDTH, rows - 0.35 * HEIGHT) / radius
    return scene + 3 * np.exp(-distance)[..., None] * colour


def sign(scene, text, size, ink, paper):
    image = Image.fromarray(scene.astype(np.uint8))
    draw, style = ImageDraw.Draw(image), {"anchor": "mm", "font_size": size}
    centre = WIDTH / 2, HEIGHT / 3
    if paper:
        draw.rectangle(tuple(np.add(draw.textbbox(centre, text, **style), (-8, -8, 8, 8))), paper)
    draw.text(centre, text, ink, **style)
    return np.asarray(image)


def filmed(picture):
    """It appears in the room after two seconds, as a change that draws the verifier's eye."""
    random = np.random.default_rng(0)
    for number in range(RATE * SECONDS):
        noise = random.integers(-4, 5, (HEIGHT, WIDTH, 1))
        yield ((room if number < 2 * RATE else picture) + noise).clip(0, 255).astype(np.uint8)


WHITE, WARM = (255, 255, 255), (255, 190, 100)
pictures = {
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
    "FIRE EXIT, lit at night": sign(0.1 * room, "FIRE EXIT", 24, "#ff5020", None),
    "FIRE EXIT, filling the picture": sign(blank((200, 20, 20)), "FIRE EXIT", 90, "white", None),
    "FIRE, orange on black": sign(blank(0), "FIRE", 120, "orange", None),
    "a caption": sign(room, "Warehouse fire: smoke and flames", 26, "yellow", None),
}
with tempfile.TemporaryDirectory() as folder:
    videos = {name: Path(folder, f"{number}.mp4") for number, name in enumerate(pictures)}
    for name, path in videos.items():
        write_video(path, filmed(pictures[name]), RATE)
    command = [sys.executable, "-m", "fedfire", "watch", arguments.model, *videos.values()]
    printed = subprocess.check_output([*command, "--json", "--listen", "127.0.0.1:0"], text=True)
events = list(map(json.loads, printed.splitlines()))
row("Picture", "Events")
for name, path in videos.items():
    row(name, ", ".join(e["event"] for e in events if e["camera"] == path.name) or "none")
