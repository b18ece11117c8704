"""``fedfire watch`` through a real RTSP server and MQTT broker: delay, load and memory.

It needs mediamtx and mosquitto. Videos whose names begin with no_ must show no fire.
"""

import argparse
import tempfile
import time
from contextlib import ExitStack
from datetime import datetime
from itertools import chain, islice
from pathlib import Path

import av
import psutil

from benchmarks.timing import row
from tests.support.services import Broker, Camera, RtspServer, Subscriber, wait_for
from tests.support.watching import Watching, write_video

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("model", type=Path)
parser.add_argument("videos", type=Path, help="a folder of MP4 files")
parser.add_argument("part", choices=["alarms", "load", "memory"])
parser.add_argument("--lead-in", type=int, default=4, help="seconds of a calm scene before each")
parser.add_argument("--rate", type=int, default=25, help="frames a second, for the load")
parser.add_argument("--crf", default="12", help="x264's, for the alarms; 12 is nearly lossless")
parser.add_argument("--minutes", type=int, default=30)
arguments = parser.parse_args()
videos = sorted(arguments.videos.glob("*.mp4"))


def as_from_a_camera(video, name, size=None, rate=None, frames=None, lead_in=0):
    """With a key frame each second, and at about 2 Mbit/s for 720p."""
    with av.open(video) as source, av.open(videos[-1]) as calm:
        stream, limit = source.streams.video[0], {"b": "2M"} if size else {"crf": arguments.crf}
        rate, size = rate or round(stream.average_rate), size or (stream.width, stream.height)
        decoded = chain(
            islice(calm.decode(video=0), lead_in * rate), islice(source.decode(video=0), frames)
        )
        pictures = (frame.reformat(*size, format="rgb24").to_ndarray() for frame in decoded)
        return write_video(folder / f"{name}.mp4", pictures, rate, preset="veryfast", **limit)


def watching(names, prefix=(), setting=""):
    cameras = "".join(
        f"[cameras.{name}]\nsource = '{server.address(name)}'\n{setting}\n" for name in names
    )
    mqtt = f"mqtt = {{ host = '127.0.0.1', port = {broker.port} }}\n[doubtful]"
    (folder / "site.toml").write_text(f"{mqtt}\n{cameras}")
    return stack.enter_context(
        Watching(arguments.model, "--config", folder / "site.toml", prefix=prefix)
    )


def alarms():
    lead_in = arguments.lead_in
    clips = {f"camera{n}": as_from_a_camera(v, n, lead_in=lead_in) for n, v in enumerate(videos)}
    heard, watch = stack.enter_context(Subscriber(broker)), watching(clips)
    wait_for(lambda: watch.kinds().count("fault") == len(clips))
    cameras = {n: stack.enter_context(Camera(clip, server.address(n))) for n, clip in clips.items()}
    time.sleep(max(av.open(clip).duration for clip in clips.values()) / 1e6)
    row("video", "seconds from its start to an alarm", "alarms", "frames scored")
    frames = watch.metric("fedfire_frames_total")
    for video, (name, camera), scored in zip(videos, cameras.items(), frames, strict=True):
        delays = [
            datetime.fromisoformat(event["time"]).timestamp() - camera.began - lead_in
            for event in heard.events()
            if (event["event"], event["camera"]) == ("alarm", name)
        ]
        row(video.name, min(delays, default="-"), len(delays), int(scored))


def load():
    clip = as_from_a_camera(videos[0], "hd", (1280, 720), rate=arguments.rate, frames=250)
    names = [f"camera{number}" for number in range(8)]
    for name in names:
        stack.enter_context(Camera(clip, server.address(name)))
    watch = watching(names, prefix=["taskset", "--cpu-list", "0"])
    process = psutil.Process(watch.process.pid)
    time.sleep(10)
    before, _ = watch.metric("fedfire_frames_total"), process.cpu_percent()
    time.sleep(30)
    rates = [
        (n - b) / 30 for n, b in zip(watch.metric("fedfire_frames_total"), before, strict=True)
    ]
    row(f"8 x 720p, {arguments.rate} frames/s", "least scored a second", "% of one core", "MB")
    row("fedfire", min(rates), round(process.cpu_percent()), process.memory_info().rss // 10**6)
    began = time.thread_time()
    with av.open(clip) as video:
        video.streams.video[0].codec_context.thread_count = 1
        seconds = sum(1 for _ in video.decode(video=0)) / arguments.rate
    row("decoding alone", "-", round(800 * (time.thread_time() - began) / seconds), "-")


def memory():
    clip = as_from_a_camera(videos[0], "hd", (1280, 720), rate=10, frames=300)
    stack.enter_context(Camera(clip, server.address("hall")))
    watch = watching(["hall"], setting="frozen-seconds = 0")  # A looping clip has no new pictures.
    row("minutes", "MB", "frames scored", "faults")
    for minute in range(1, arguments.minutes + 1):
        time.sleep(60)
        resident = psutil.Process(watch.process.pid).memory_info().rss
        frames, faults = watch.metric("fedfire_frames_total")[0], watch.kinds().count("fault")
        row(minute, resident // 10**6, int(frames), faults)


with ExitStack() as stack:
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    server, broker = stack.enter_context(RtspServer(folder)), stack.enter_context(Broker(folder))
    {"alarms": alarms, "load": load, "memory": memory}[arguments.part]()
