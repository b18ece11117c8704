"""How soon a sleeping camera wakes for a small flame.

Each room is a composite's last frame before its flame, held still under a sensor's noise. Then the
composite's flame burns in it. Each stream is played at several phases of the probe.
"""

import argparse
import math
from collections.abc import Iterator, Sequence
from itertools import cycle, islice, takewhile
from pathlib import Path
from statistics import median

import av
import numpy as np
from PIL import Image, ImageFilter

from benchmarks.timing import row
from fedfire.core.arrays import Matrix, Pixels
from fedfire.watch.settings import Camera
from fedfire.watch.sources.live_video import Demand, LiveVideo
from fedfire.watch.sources.packets import LivePacket
from tests.support.still_rooms import RATE, encoded, live_packets

Stream = Sequence[tuple[bytes, int, bool]]

ROOMS = ["atrium", "bedroom-window", "laboratory", "office-lobby", "robot-lab-4", "turquoise-room"]
# The kind of encoding, the noise's deviation in grey levels, and the kilobits a second.
ENCODINGS = [("constant", 3, 2000), ("constant", 6, 500), ("variable", 2, 0), ("hevc", 3, 1000)]
CLIP_SECONDS = 7
ONSET = 3 * RATE + 1
PATCH = 56
STILL_FRAMES = 3 * RATE
BURNING_FRAMES = 3 * RATE
KEY_SECONDS = 4
LEAD_IN_SECONDS = (7, 8, 9)  # Each puts the onset at another phase of the probe.

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("clips", type=Path)
parser.add_argument("rooms", nargs="*", default=ROOMS)


def greys(clip: Path, width: int | None = None, height: int | None = None) -> list[Pixels]:
    """Of its first seconds, at the rate of a camera."""
    with av.open(clip) as video:
        pictures = list(takewhile(lambda each: each.time < CLIP_SECONDS, video.decode(video=0)))
    times = np.array([picture.time for picture in pictures])
    frames = []
    for number in range(CLIP_SECONDS * RATE):
        picture = pictures[np.abs(times - number / RATE).argmin()]
        planes = picture.reformat(width, height, "yuv420p").to_ndarray()
        frames.append(np.asarray(planes[: len(planes) * 2 // 3], np.uint8))
    return frames


def place_of_flame(frames: list[Pixels], original: list[Pixels]) -> tuple[slice, slice]:
    """Where the composite has grown brighter than its original, and that is calm."""

    def excess(numbers: range) -> Matrix:
        excesses = [frames[number].astype(np.float32) - original[number] for number in numbers]
        return np.asarray(np.median(excesses, axis=0), np.float32)

    motion = Image.fromarray(np.ptp(original[::3], axis=0)).reduce(8)
    motion = motion.filter(ImageFilter.MaxFilter(3)).resize(frames[0].shape[::-1])
    gain = excess(range(ONSET, len(frames), 6)) - excess(range(0, ONSET - 2, 8))
    gain = (gain - 0.7 * np.asarray(motion)).clip(0, 255).astype(np.uint8)
    cells = np.asarray(Image.fromarray(gain).reduce(8))
    top, left = (max(0, 8 * at - 24) for at in divmod(int(cells.argmax()), cells.shape[1]))
    return slice(top, top + PATCH), slice(left, left + PATCH)


def story(clips: Path, room: str) -> Iterator[Pixels]:
    frames = greys(clips / "small-3" / f"{room}.mp4")
    height, width = frames[0].shape
    patch = place_of_flame(frames, greys(clips / "none" / f"{room}.mp4", width, height))
    background = frames[ONSET - 3]
    yield from [background] * STILL_FRAMES
    for frame in islice(cycle(frames[ONSET:]), BURNING_FRAMES):
        burning = background.copy()
        burning[patch] = frame[patch]
        yield burning


def after_lead_in(stream: Stream, seconds: int) -> Stream:
    """Its first second over and over, in which it falls asleep, and then the whole."""
    frames = [*stream[:RATE]] * seconds + [*stream]
    return [(content, number, is_key) for number, (content, _, is_key) in enumerate(frames)]


def seconds_to_wake(stream: Stream, kind: str, lead_in: int) -> float:
    """From the onset. Negative if it was awake already."""
    video = LiveVideo(Camera.model_validate({"source": "rtsp://room"}), Demand(True, False), 40)
    awake_at: list[float] = []

    def packets() -> Iterator[LivePacket]:
        for packet in live_packets(after_lead_in(stream, lead_in), kind):
            yield packet
            if packet.arrived_at >= lead_in and not video.is_asleep:
                awake_at.append(packet.arrived_at)
                return

    for _ in video.frames(packets()):
        pass
    return min(awake_at, default=math.inf) - lead_in - STILL_FRAMES / RATE


def main(arguments: argparse.Namespace) -> None:
    row("encoding", "noise", "kbit/s", "room", "bytes, still", "burning", "seconds to wake")
    for room in arguments.rooms:
        frames = list(story(arguments.clips, room))
        for kind, noise, kilobits in ENCODINGS:
            stream = encoded(frames, kind, KEY_SECONDS, noise, kilobits)
            sizes = [len(content) for content, _, _ in stream]
            still = median(sizes[RATE:STILL_FRAMES])
            burning = median(sizes[STILL_FRAMES:])
            delays = [seconds_to_wake(stream, kind, lead_in) for lead_in in LEAD_IN_SECONDS]
            row(kind, noise, kilobits, room, still, burning, *delays)


if __name__ == "__main__":
    main(parser.parse_args())
