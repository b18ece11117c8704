"""Cameras that publish to MediaMTX, and a metered watch that reads them."""

import json
import signal
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from datetime import datetime
from fractions import Fraction
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import av
import psutil

from benchmarks.load import metered
from tests.support.services import RtspServer, wait_for
from tests.support.watching import Watching

CHECKOUT = Path(__file__).parents[2]
TICK = Fraction(1, 90_000)


class Publisher:
    """A camera that sends the packets of videos as they are, in real time.

    It announces itself with the ``template``'s parameters, and is silent until it has a video.
    """

    def __init__(self, template: Path, address: str) -> None:
        self.began_at: dict[Path, float] = {}  # When each video was first sent.
        self._video: Path | None = None
        self._is_cut = False
        self._is_looping = True
        self._stopped = threading.Event()
        self._output = av.open(address, "w", "rtsp", {"rtsp_transport": "tcp"})
        with av.open(template) as video:
            self._stream = self._output.add_stream_from_template(video.streams.video[0])
        self._output.start_encoding()
        self._thread = threading.Thread(target=self._send)
        self._thread.start()

    def play(self, video: Path, *, at_once: bool = False, is_looping: bool = True) -> None:
        """After the present video's end, unless it is wanted ``at_once``."""
        self._is_looping = is_looping
        self._video = video
        self._is_cut = at_once

    def close(self) -> None:
        self._stopped.set()
        self._thread.join()
        self._output.close()

    def _send(self) -> None:
        while not self._video:
            if self._stopped.wait(0.01):
                return
        began = time.time()
        seconds = Fraction(1)  # A video with B-frames begins before zero.
        while self._video and not self._stopped.is_set():
            self._is_cut = False
            self.began_at.setdefault(self._video, time.time())
            for packet, delay, duration in _packets(self._video):
                if self._is_cut or self._stopped.wait(began + seconds - 1 - time.time()):
                    break
                packet.stream = self._stream
                packet.time_base = TICK
                packet.dts = round(seconds / TICK)
                packet.pts = round((seconds + delay) / TICK)
                self._output.mux(packet)
                seconds += duration
            if not self._is_looping:
                return


def _packets(path: Path) -> Iterator[tuple[Any, Fraction, Fraction]]:
    """Each with the seconds from its decoding to its showing, and those that it lasts."""
    with av.open(path) as video:
        for packet in video.demux(video=0):
            if packet.pts is not None and packet.dts is not None and packet.duration:
                unit = packet.time_base
                yield packet, (packet.pts - packet.dts) * unit, packet.duration * unit


class Usage(NamedTuple):
    """What a watch used during some time. All but the memory is per second."""

    cores: float
    verifier_cores: float
    looks: float
    threads: dict[str, float]
    frames: list[float]
    megabytes: int


@dataclass
class MeteredWatch:
    """A running watch, whose cameras can be changed."""

    process: Watching
    folder: Path

    def set_cameras(self, addresses: Mapping[str, str]) -> None:
        _write_site(self.folder, addresses)
        self.process.process.send_signal(signal.SIGHUP)
        wait_for(lambda: self.health()["cameras"].keys() == addresses.keys())

    def health(self) -> Any:
        return self.process.get("/health").json()

    def wait_until_all_see(self) -> None:
        while not all(self.process.metric("fedfire_camera_up")):
            time.sleep(0.5)

    def measure(self, seconds: float) -> Usage:
        frames_before = self.process.metric("fedfire_frames_total")
        before = self._readings()
        resident = []
        while time.monotonic() < before["at"] + seconds:
            time.sleep(0.25)
            resident.append(psutil.Process(self.process.process.pid).memory_info().rss)
        after = self._readings()
        frames = zip(self.process.metric("fedfire_frames_total"), frames_before, strict=True)

        elapsed = after["at"] - before["at"]
        return Usage(
            cores=(after["processor"] - before["processor"]) / elapsed,
            verifier_cores=(after["verifier"] - before["verifier"]) / elapsed,
            looks=(after["looks"] - before["looks"]) / elapsed,
            threads={
                name: (spent - before["threads"].get(name, 0)) / elapsed
                for name, spent in after["threads"].items()
            },
            frames=[(now - then) / elapsed for now, then in frames],
            megabytes=max(resident) // 10**6,
        )

    def times_of(self, kind: str, camera: str) -> list[float]:
        """Of its events of that kind, repeats aside."""
        return [
            datetime.fromisoformat(event["time"]).timestamp()
            for event in self.process.events
            if (event["event"], event["camera"]) == (kind, camera) and not event.get("repeat")
        ]

    def faults(self) -> list[str]:
        events = [event for event in self.process.events if event["event"] == "fault"]
        return [event.get("cause") or event["component"] for event in events]

    def _readings(self) -> Any:
        file = self.folder / "meter.json"
        file.unlink(missing_ok=True)
        self.process.process.send_signal(signal.SIGUSR1)
        wait_for(file.exists)
        return json.loads(file.read_text())


class Rig:
    """An RTSP server, on which cameras and watches are started. ``stack`` stops them."""

    def __init__(self, model: str, stack: ExitStack) -> None:
        self._model = model
        self._stack = stack
        folder = Path(stack.enter_context(TemporaryDirectory()))
        self.server = stack.enter_context(RtspServer(folder))

    def camera(self, name: str, template: Path) -> Publisher:
        publisher = Publisher(template, self.server.address(name))
        self._stack.callback(publisher.close)
        return publisher

    def playing(self, videos: Mapping[str, Path]) -> dict[str, Publisher]:
        """A camera for each, whose key frames do not all come together."""
        publishers = {}
        for name, video in videos.items():
            publishers[name] = self.camera(name, video)
            publishers[name].play(video)
            time.sleep(0.23)
        return publishers

    def addresses(self, names: Sequence[str], count: int | None = None) -> dict[str, str]:
        """Beyond one for each name, several cameras read the same stream."""
        addresses = {}
        for number in range(count or len(names)):
            copy, index = divmod(number, len(names))
            name = f"{names[index]}-{copy}" if copy else names[index]
            addresses[name] = self.server.address(names[index])
        return addresses

    @contextmanager
    def watch(
        self,
        addresses: Mapping[str, str],
        source: Path = CHECKOUT,
        cores: Sequence[int] = (),
        look_seconds: float = 0,
    ) -> Iterator[MeteredWatch]:
        """The watch of the release whose ``source`` that is."""
        with TemporaryDirectory() as temporary:
            folder = Path(temporary)
            prefix = ["env", f"PYTHONPATH={source}", f"METER={folder / 'meter.json'}"]
            prefix.append(f"LOOK_SECONDS={look_seconds}")
            if cores:
                prefix += ["taskset", "--cpu-list", ",".join(map(str, cores))]
            site = _write_site(folder, addresses)
            program = ["-P", metered.__file__]
            with Watching(self._model, "--config", site, prefix=prefix, program=program) as process:
                yield MeteredWatch(process, folder)


def _write_site(folder: Path, addresses: Mapping[str, str]) -> Path:
    """A video that loops would count as frozen after two minutes."""
    tables = [
        f"[cameras.'{name}']\nsource = '{address}'\nfrozen-seconds = 3600\n"
        for name, address in addresses.items()
    ]
    site = folder / "site.toml"
    site.write_text("".join(tables))
    return site
