"""Eight 720p cameras on one core, through a real RTSP server: a calm minute, then all burning.

Each camera shows an ordinary clip over and over, then the same clip with a flame laid in, or a
clip of a real fire. It needs mediamtx.
"""

import argparse
import tempfile
import time
from contextlib import ExitStack
from datetime import datetime
from itertools import cycle, islice
from pathlib import Path

import av
import psutil

from benchmarks.timing import row
from tests.support.services import Camera, RtspServer
from tests.support.watching import Watching, write_video

RATE, PIECE_SECONDS, CALM_SECONDS, SETTLING_SECONDS, BURNING_SECONDS = 15, 4, 72, 20, 20
ROOMS = (
    *("atrium", "bedroom-red-mat", "hallway", "laboratory"),
    *("office-lobby", "red-jacket", "robot-lab-1", "underground-platform"),
)
FIRES = (
    *("bedroom-early", "fireplace-logs", "kitchen-sink", "living-room-sofa"),
    *("paper-on-floor", "torch-on-table", "flame-in-glass", "toy-car"),
)

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("model", type=Path)
parser.add_argument("clips", type=Path)
parser.add_argument("flames", choices=["fire", "small-20", "small-10"])
parser.add_argument("--core", default="0", help="the watch's; give the cameras another")
parser.add_argument("--keep", type=Path, help="a folder for the encoded pieces, to use them again")
arguments = parser.parse_args()


def piece(clip):
    """Its seconds from the third on, forwards and then backwards, at about 2 Mbit/s."""
    path = (arguments.keep or folder) / f"{clip.replace('/', '-')}.mp4"
    if not path.exists():
        with av.open(arguments.clips / f"{clip}.mp4") as video:
            frames = [f for f in video.decode(video=0) if 3 <= f.time < 3 + PIECE_SECONDS]
        count = RATE * PIECE_SECONDS
        frames = [frames[number * len(frames) // count] for number in range(count)]
        pictures = (f.reformat(1280, 720, "rgb24").to_ndarray() for f in frames + frames[::-1])
        write_video(path, pictures, RATE, preset="veryfast", b="2M")
    return path


def joined(name, calm, burning):
    with av.open(calm) as one, av.open(burning) as other:
        pieces = [[bytes(p) for p in video.demux(video=0) if p.size] for video in (one, other)]
        packets = [
            *islice(cycle(pieces[0]), RATE * CALM_SECONDS),
            *islice(cycle(pieces[1]), RATE * 2 * BURNING_SECONDS),
        ]
        with av.open(path := folder / f"{name}.mp4", "w") as out:
            source = one.streams.video[0]
            stream = out.add_stream_from_template(source)
            for number, content in enumerate(packets):
                packet = av.Packet(content)
                packet.stream, packet.time_base = stream, source.time_base
                packet.pts = packet.dts = round(number / RATE / source.time_base)
                packet.is_keyframe = number % RATE == 0
                out.mux(packet)
    return path


def measure(title, watch, until):
    process = psutil.Process(watch.process.pid)
    began, before, _ = time.time(), watch.metric("fedfire_frames_total"), process.cpu_percent()
    memory = []
    while time.time() < until:
        time.sleep(0.5)
        memory.append(process.memory_info().rss // 10**6)
    after, seconds = watch.metric("fedfire_frames_total"), time.time() - began
    least = min(now - then for now, then in zip(after, before, strict=True)) / seconds
    row(title, least, round(process.cpu_percent()), max(memory))


with ExitStack() as stack:
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    burning = FIRES if arguments.flames == "fire" else ROOMS
    videos = {
        room: joined(room, piece(f"none/{room}"), piece(f"{arguments.flames}/{fire}"))
        for room, fire in zip(ROOMS, burning, strict=True)
    }
    server = stack.enter_context(RtspServer(folder))
    (site := folder / "site.toml").write_text(
        "".join(f"[cameras.{room}]\nsource = '{server.address(room)}'\n" for room in ROOMS)
    )
    prefix = ["taskset", "--cpu-list", arguments.core]
    watch = stack.enter_context(Watching(arguments.model, "--config", site, prefix=prefix))
    cameras = {n: stack.enter_context(Camera(v, server.address(n))) for n, v in videos.items()}
    onsets = {name: camera.began + CALM_SECONDS for name, camera in cameras.items()}
    time.sleep(SETTLING_SECONDS)
    row("eight cameras", "least scored a second", "% of one core", "most MB")
    measure("calm", watch, min(onsets.values()))
    measure("burning", watch, max(onsets.values()) + BURNING_SECONDS)
    row("camera", "event", "seconds after the onset", "reason")
    for event in watch.events:
        onset = onsets.get(event.get("camera"), min(onsets.values()))
        delay = datetime.fromisoformat(event["time"]).timestamp() - onset
        row(event.get("camera"), event["event"], delay, event.get("reason") or "")
