"""A watch's examples folder, of one fixed camera whose frames are near duplicates."""

from datetime import UTC, datetime, timedelta

import numpy as np
from PIL import Image

from fedfire.data.dataset.synthetic import draw_scene
from fedfire.data.dataset.verdicts import Example, ExampleFrame, write_example
from fedfire.data.media.images import as_jpeg

BEGAN = datetime(2026, 3, 1, tzinfo=UTC)
BOX = (0.6, 0.6, 0.7, 0.8)


def frame_of(number, room=0):
    scene = np.asarray(draw_scene(np.random.default_rng(room), fire=False).resize((200, 150)))
    noise = np.random.default_rng(number).integers(-4, 5, scene.shape)
    return Image.fromarray((scene + noise).clip(0, 255).astype(np.uint8))


def keep_ordinary(examples, count, camera="hall", room=0):
    (folder := examples / "no_fire/ordinary" / camera).mkdir(parents=True, exist_ok=True)
    paths = [folder / f"{BEGAN + timedelta(hours=n):%Y%m%dT%H%M%S}.jpg" for n in range(count)]
    for number, path in enumerate(paths):
        frame_of(number, room).save(path)
    return paths


def keep_verdict(examples, picture, number=1, **changes):
    facts = {"camera": "hall", "time": BEGAN, "hazard": "fire", "verdict": "false"} | changes
    frames = [ExampleFrame(time=facts["time"], box=BOX)]
    example = Example(id=f"{number:032x}", frames=frames, **facts)
    write_example(examples, example, [as_jpeg(picture)])
    return example.images(examples)[0]
