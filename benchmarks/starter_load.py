"""Eight 720p cameras on one core, through a real RTSP server: a calm minute, then all burning.

Each camera shows an ordinary clip over and over, then the same clip with a flame laid in, or a
clip of a real fire. It needs mediamtx.
"""

import argparse
import tempfile
import time
from collections.abc import Mapping
from contextlib import ExitStack
from datetime import datetime
from fractions import Fraction
from itertools import cycle, islice
from pathlib import Path

import av
import psutil

from benchmarks.timing import row
from tests.support.services import Camera, RtspServer
from tests.support.watching import Watching, write_video

RATE = 15
PIECE_START = 3
PIECE_SECONDS = 4
CALM_SECONDS = 72
SETTLING_SECONDS = 20
BURNING_SECONDS = 20

# Each camera's ordinary clip, and its clip of a real fire.
FIRE_IN_ROOM = {
    "atrium": "bedroom-early",
    "bedroom-red-mat": "fireplace-logs",
    "hallway": "kitchen-sink",
    "laboratory": "living-room-sofa",
    "office-lobby": "paper-on-floor",
    "red-jacket": "torch-on-table",
    "robot-lab-1": "flame-in-glass",
    "underground-platform": "toy-car",
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("model", type=Path)
parser.add_argument("clips", type=Path)
parser.add_argument("flames", choices=["fire", "small-20", "small-10"])
parser.add_argument("--core", default="0", help="the watch's; give the cameras another")
parser.add_argument("--keep", type=Path, help="a folder for the encoded pieces, to use them again")


def encoded_piece(clip: Path, folder: Path) -> Path:
    """A few seconds of the clip, forwards and then backwards, at about 2 Mbit/s."""
    path = folder / f"{clip.parent.name}-{clip.name}"
    if path.exists():
        return path
    with av.open(clip) as video:
        end = PIECE_START + PIECE_SECONDS
        frames = [frame for frame in video.decode(video=0) if PIECE_START <= frame.time < end]
    count = RATE * PIECE_SECONDS
    frames = [frames[number * len(frames) // count] for number in range(count)]
    pictures = (frame.reformat(1280, 720, "rgb24").to_ndarray() for frame in frames + frames[::-1])
    write_video(path, pictures, RATE, preset="veryfast", b="2M")
    return path


def packets_of(piece: Path) -> list[bytes]:
    with av.open(piece) as video:
        return [bytes(packet) for packet in video.demux(video=0) if packet.size]


def write_joined(path: Path, calm: Path, burning: Path) -> None:
    """Each of the two pieces over and over, without encoding them again."""
    packets = [
        *islice(cycle(packets_of(calm)), RATE * CALM_SECONDS),
        *islice(cycle(packets_of(burning)), RATE * 2 * BURNING_SECONDS),
    ]
    with av.open(calm) as template, av.open(path, "w") as joined:
        stream = joined.add_stream_from_template(template.streams.video[0])
        for number, content in enumerate(packets):
            packet = av.Packet(content)
            packet.stream = stream
            packet.time_base = Fraction(1, RATE)
            packet.pts = number
            packet.dts = number
            packet.is_keyframe = number % RATE == 0
            joined.mux(packet)


def measure(title: str, watch: Watching, until: float) -> None:
    process = psutil.Process(watch.process.pid)
    began = time.time()
    before = watch.metric("fedfire_frames_total")
    process.cpu_percent()  # The next call measures from this one.
    megabytes = []
    while time.time() < until:
        time.sleep(0.5)
        megabytes.append(process.memory_info().rss // 10**6)

    after = watch.metric("fedfire_frames_total")
    min_frames = min(now - then for now, then in zip(after, before, strict=True))
    row(title, min_frames / (time.time() - began), round(process.cpu_percent()), max(megabytes))


def report_events(watch: Watching, onsets: Mapping[str, float]) -> None:
    row("camera", "event", "seconds after the onset", "reason")
    for event in watch.events:
        onset = onsets.get(event.get("camera"), min(onsets.values()))
        delay = datetime.fromisoformat(event["time"]).timestamp() - onset
        row(event.get("camera"), event["event"], delay, event.get("reason") or "")


def main(arguments: argparse.Namespace) -> None:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        pieces = arguments.keep or folder
        for room, fire in FIRE_IN_ROOM.items():
            name = fire if arguments.flames == "fire" else room
            calm = encoded_piece(arguments.clips / "none" / f"{room}.mp4", pieces)
            burning = encoded_piece(arguments.clips / arguments.flames / f"{name}.mp4", pieces)
            write_joined(folder / f"{room}.mp4", calm, burning)

        server = stack.enter_context(RtspServer(folder))
        tables = [f"[cameras.{room}]\nsource = '{server.address(room)}'\n" for room in FIRE_IN_ROOM]
        site = folder / "site.toml"
        site.write_text("".join(tables))
        prefix = ["taskset", "--cpu-list", arguments.core]
        watch = stack.enter_context(Watching(arguments.model, "--config", site, prefix=prefix))

        onsets = {}
        for room in FIRE_IN_ROOM:
            camera = stack.enter_context(Camera(folder / f"{room}.mp4", server.address(room)))
            onsets[room] = camera.began + CALM_SECONDS
        time.sleep(SETTLING_SECONDS)

        row("eight cameras", "least scored a second", "% of one core", "most MB")
        measure("calm", watch, min(onsets.values()))
        measure("burning", watch, max(onsets.values()) + BURNING_SECONDS)
        report_events(watch, onsets)


if __name__ == "__main__":
    main(parser.parse_args())
