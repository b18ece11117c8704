"""``fedfire watch`` through a real RTSP server and MQTT broker: delay, load and memory.

It needs mediamtx and mosquitto. Videos whose names begin with no_ must show no fire.
"""

import argparse
import tempfile
import time
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from datetime import datetime
from itertools import chain, islice
from pathlib import Path

import av
import psutil

from benchmarks.timing import row
from tests.support.services import Broker, Camera, RtspServer, Subscriber, wait_for
from tests.support.watching import Watching, write_video

LOAD_CAMERAS = 8
SETTLING_SECONDS = 10
LOAD_SECONDS = 30

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("model", type=Path)
parser.add_argument("videos", type=Path, help="a folder of MP4 files")
parser.add_argument("part", choices=["alarms", "load", "memory"])
parser.add_argument("--lead-in", type=int, default=4, help="seconds of a calm scene before each")
parser.add_argument("--rate", type=int, default=25, help="frames a second, for the load")
parser.add_argument("--crf", default="12", help="x264's, for the alarms; 12 is nearly lossless")
parser.add_argument("--minutes", type=int, default=30)


class Site:
    """An RTSP server and a broker, with the cameras and the watch that are started on them."""

    def __init__(self, model: Path, stack: ExitStack) -> None:
        self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        self._model = model
        self._stack = stack
        self._server = stack.enter_context(RtspServer(self.folder))
        self._broker = stack.enter_context(Broker(self.folder))

    def start_camera(self, name: str, clip: Path) -> Camera:
        camera = Camera(clip, self._server.address(name))
        self._stack.enter_context(camera)
        return camera

    def subscribe(self) -> Subscriber:
        subscriber = Subscriber(self._broker)
        self._stack.enter_context(subscriber)
        return subscriber

    def start_watch(
        self, names: Iterable[str], prefix: Sequence[str] = (), setting: str = ""
    ) -> Watching:
        lines = [f"mqtt = {{ host = '127.0.0.1', port = {self._broker.port} }}", "[doubtful]"]
        for name in names:
            lines += [f"[cameras.{name}]", f"source = '{self._server.address(name)}'", setting]
        config = self.folder / "site.toml"
        config.write_text("\n".join(lines))
        watch = Watching(self._model, "--config", config, prefix=prefix)
        self._stack.enter_context(watch)
        return watch


def write_with_lead_in(path: Path, video: Path, calm: Path, seconds: int, crf: str) -> Path:
    """The video after some seconds of the calm one, with a key frame each second."""
    with av.open(video) as source, av.open(calm) as lead_in:
        stream = source.streams.video[0]
        rate = round(stream.average_rate or 25)
        frames = chain(islice(lead_in.decode(video=0), seconds * rate), source.decode(video=0))
        size = (stream.width, stream.height)
        pictures = (frame.reformat(*size, format="rgb24").to_ndarray() for frame in frames)
        write_video(path, pictures, rate, preset="veryfast", crf=crf)
    return path


def write_720p(path: Path, video: Path, rate: int, frame_count: int) -> Path:
    """The video's first frames, with a key frame each second, at about 2 Mbit/s."""
    with av.open(video) as source:
        frames = islice(source.decode(video=0), frame_count)
        pictures = (frame.reformat(1280, 720, format="rgb24").to_ndarray() for frame in frames)
        write_video(path, pictures, rate, preset="veryfast", b="2M")
    return path


def seconds_of(clip: Path) -> float:
    with av.open(clip) as video:
        return (video.duration or 0) / av.time_base


def alarms(site: Site, videos: Sequence[Path], lead_in: int, crf: str) -> None:
    clips = {}
    for number, video in enumerate(videos):
        path = site.folder / f"{number}.mp4"
        clips[f"camera{number}"] = write_with_lead_in(path, video, videos[-1], lead_in, crf)
    heard = site.subscribe()
    watch = site.start_watch(clips)
    wait_for(lambda: watch.kinds().count("fault") == len(clips))
    cameras = {name: site.start_camera(name, clip) for name, clip in clips.items()}
    time.sleep(max(map(seconds_of, clips.values())))

    row("video", "seconds from its start to an alarm", "alarms", "frames scored")
    frames = watch.metric("fedfire_frames_total")
    for video, (name, camera), scored in zip(videos, cameras.items(), frames, strict=True):
        delays = [
            datetime.fromisoformat(event["time"]).timestamp() - camera.began - lead_in
            for event in heard.events()
            if (event["event"], event["camera"]) == ("alarm", name)
        ]
        row(video.name, min(delays, default="-"), len(delays), int(scored))


def load(site: Site, video: Path, rate: int) -> None:
    clip = write_720p(site.folder / "hd.mp4", video, rate, frame_count=250)
    names = [f"camera{number}" for number in range(LOAD_CAMERAS)]
    for name in names:
        site.start_camera(name, clip)
    watch = site.start_watch(names, prefix=["taskset", "--cpu-list", "0"])
    process = psutil.Process(watch.process.pid)
    time.sleep(SETTLING_SECONDS)

    before = watch.metric("fedfire_frames_total")
    process.cpu_percent()  # The next call measures from this one.
    time.sleep(LOAD_SECONDS)
    after = watch.metric("fedfire_frames_total")
    min_rate = min(now - then for now, then in zip(after, before, strict=True)) / LOAD_SECONDS
    row(f"{LOAD_CAMERAS} x 720p, {rate} frames/s", "least scored a second", "% of one core", "MB")
    row("fedfire", min_rate, round(process.cpu_percent()), process.memory_info().rss // 10**6)

    began = time.thread_time()
    with av.open(clip) as container:
        container.streams.video[0].codec_context.thread_count = 1
        seconds = sum(1 for _ in container.decode(video=0)) / rate
    share_of_a_core = LOAD_CAMERAS * (time.thread_time() - began) / seconds
    row("decoding alone", "-", round(100 * share_of_a_core), "-")


def memory(site: Site, video: Path, minutes: int) -> None:
    site.start_camera("hall", write_720p(site.folder / "hd.mp4", video, 10, frame_count=300))
    # A looping clip has no new pictures.
    watch = site.start_watch(["hall"], setting="frozen-seconds = 0")
    row("minutes", "MB", "frames scored", "faults")
    for minute in range(1, minutes + 1):
        time.sleep(60)
        resident = psutil.Process(watch.process.pid).memory_info().rss
        frames = watch.metric("fedfire_frames_total")[0]
        row(minute, resident // 10**6, int(frames), watch.kinds().count("fault"))


def main(arguments: argparse.Namespace) -> None:
    videos = sorted(arguments.videos.glob("*.mp4"))
    with ExitStack() as stack:
        site = Site(arguments.model, stack)
        if arguments.part == "alarms":
            alarms(site, videos, arguments.lead_in, arguments.crf)
        elif arguments.part == "load":
            load(site, videos[0], arguments.rate)
        else:
            memory(site, videos[0], arguments.minutes)


if __name__ == "__main__":
    main(parser.parse_args())
