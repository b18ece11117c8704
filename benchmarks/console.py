"""The console: how soon an alarm is on its page, a long history, and what viewers cost.

`alarm` and `history` need chromium. `viewers` pins the watch to core 0.
"""

import argparse
import json
import random
import socket
import statistics
import tempfile
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from datetime import datetime, timedelta
from functools import partial
from http.client import HTTPConnection
from itertools import cycle
from pathlib import Path
from types import SimpleNamespace

import psutil
from PIL import Image

from benchmarks.timing import row
from fedfire.console.auth.accounts import Accounts
from fedfire.console.demo_scene import room_frame
from fedfire.console.history.database import Database
from fedfire.console.history.incident_files import THUMBNAIL
from fedfire.console.history.records import Incident, now
from fedfire.console.history.store import DATABASE_FILE, INCIDENTS
from fedfire.console.history.tables import IncidentTable
from fedfire.core.storage import write_atomically
from fedfire.data.dataset.verdicts import ExampleFrame
from tests.support.browser import Visitor, chromium
from tests.support.cameras import http_server, jpeg
from tests.support.chaos_cameras import serve_mjpeg
from tests.support.console import Api, Site
from tests.support.services import wait_for
from tests.support.watching import Watching

# The time of the first paint after the selector matches, in seconds since 1970.
PAINTED = """(selector) => new Promise((done) => {
    const look = () => document.querySelector(selector)
        ? requestAnimationFrame(() => setTimeout(() => done(Date.now() / 1000)))
        : setTimeout(look, 5);
    look();
})"""
CAMERAS = [f"camera{number}" for number in range(4)]


@contextmanager
def visited(site: Site) -> Iterator[tuple[Api, Visitor]]:
    with (
        site,
        site.client() as api,
        chromium() as browser,
        Visitor(browser, site.url, cookies=site.sign_in(api).cookies.items()) as visitor,
    ):
        yield api, visitor


def fill_history(site: Site, number: int) -> None:
    """None is acknowledged, which is the worst case."""
    folder = site.state / "console"
    choose = random.Random(0).choice
    picture = jpeg(Image.fromarray(room_frame("office", 0)).reduce(2))
    with closing(Database(folder / DATABASE_FILE)) as database, database.transaction():
        table = IncidentTable(database)
        for minutes in range(number):
            incident = past_incident(choose(["hall", "yard", "attic"]), minutes)
            table.insert(incident)
            if minutes < 30:  # Those of the first page.
                write_atomically(folder / INCIDENTS / incident.id / THUMBNAIL, picture)


def past_incident(camera: str, minutes_ago: int) -> Incident:
    moment = now() - timedelta(minutes=minutes_ago)
    incident = Incident(
        camera=camera,
        hazard="fire",
        time=moment,
        ended=moment,
        frames=[ExampleFrame(time=moment, box=(0.1, 0.2, 0.3, 0.4), score=0.9)] * 5,
        probability=0.9,
        threshold=0.4,
        model="0" * 64,
    )
    return incident.model_copy(update={"first": incident.id})


def spread(name: str, seconds: Sequence[float]) -> None:
    row(name, len(seconds), round(statistics.median(seconds), 2), round(max(seconds), 2))


def alarm(site: Site) -> None:
    delays = []
    with visited(site) as (api, visitor):
        visitor.open()
        for number in range(1, 21):
            visitor.sees("2 of 2 cameras working")
            time.sleep(random.random() / 2)
            site.scenes["hall"].is_burning = True
            painted = visitor.page.evaluate(PAINTED, ".banner.alarm")
            raised = datetime.fromisoformat(site.watch.until("alarm", number)["time"])
            delays.append(painted - raised.timestamp())
            site.scenes["hall"].is_burning = False
            site.watch.until("clear", number)
            api.ask("POST /cameras/hall/acknowledge")
    row("case", "times", "median seconds", "longest")
    spread("from the event to its banner", delays)


def history(site: Site) -> None:
    fill_history(site, 100_000)
    row("100,000 incidents", "times", "median seconds", "longest")
    with visited(site) as (api, visitor):
        for search in ("", "?camera=yard&review=unjudged", "?review=unacknowledged&hazard=fire"):
            seconds = []
            for _ in range(5):
                visitor.page.goto("about:blank")
                began = time.time()
                visitor.page.goto(f"{site.url}/#/incidents{search}", wait_until="commit")
                seconds.append(visitor.page.evaluate(PAINTED, "article:nth-child(24)") - began)
            spread(f"loading #/incidents{search} anew", seconds)
        visitor.sees("100,000 incidents")
        seconds = []
        for incident in api.ask("GET /incidents", limit=5)["incidents"]:
            began = time.time()
            api.ask(f"POST /incidents/{incident['id']}/verdict", verdict="false")
            seconds.append(time.time() - began)
        spread("a verdict", seconds)


def view(port: int, token: str, stopped: threading.Event) -> None:
    """Asks for all that the page of the cameras does. A browser would compete for the core."""

    def get(path: str) -> bytes:
        connection.request("GET", f"/api/{path}", headers={"Authorization": f"Bearer {token}"})
        reply = connection.getresponse()
        assert reply.status == 200
        return reply.read()

    with closing(HTTPConnection("127.0.0.1", port)) as connection:
        state = json.loads(get("state"))
        while not stopped.is_set():
            state = json.loads(get(f"state?after={state['version']}&wait=0.5"))
            for camera in CAMERAS:
                get(f"cameras/{camera}/picture.jpg?size=small")


@contextmanager
def five_viewers(port: int, token: str) -> Iterator[None]:
    stopped = threading.Event()
    threads = [threading.Thread(target=view, args=[port, token, stopped]) for _ in range(5)]
    for thread in threads:
        thread.start()
    yield
    assert all(thread.is_alive() for thread in threads)
    stopped.set()
    for thread in threads:
        thread.join()


@contextmanager
def stalled_viewer(port: int, token: str) -> Iterator[None]:
    """It asks for more pictures than any buffer holds, and reads none."""
    request = "GET /api/cameras/camera0/picture.jpg HTTP/1.1\r\nHost: localhost\r\n"
    with socket.create_connection(("127.0.0.1", port)) as connection:
        connection.sendall(f"{request}Authorization: Bearer {token}\r\n\r\n".encode() * 200)
        time.sleep(2)
        yield


def load(watch: Watching, seconds: float) -> tuple[float, float]:
    """Frames scored a second, and the percent of a core that the watch takes."""
    process = psutil.Process(watch.process.pid)
    before = sum(watch.metric("fedfire_frames_total"))
    began = time.monotonic()
    percent = process.cpu_percent(seconds)
    frames = sum(watch.metric("fedfire_frames_total")) - before
    return frames / (time.monotonic() - began), percent


def play(pictures: Sequence[bytes]) -> Iterator[bytes]:
    for picture in cycle(pictures):
        time.sleep(1 / 5)
        yield picture


def viewers(folder: Path, model: str, seconds: float, repeats: int) -> None:
    """The share of the core that viewers take is the most that scoring can lose to them.

    A virtual core's speed drifts, so the cases take short turns.
    """
    rooms = (Image.fromarray(room_frame("office", number)) for number in range(20))
    pictures = [jpeg(room.resize((1280, 720))) for room in rooms]
    scene = SimpleNamespace(jpegs=partial(play, pictures))
    token = Accounts(folder / "site-state" / "console").new_token("viewer")
    cases: dict[str, Callable[[int, str], AbstractContextManager[None]]] = {
        "no viewer": lambda *_: nullcontext(),
        "five viewers": five_viewers,
        "one that has stalled": stalled_viewer,
    }

    loads = defaultdict(list)
    with http_server(partial(serve_mjpeg, scene)) as web:
        config = folder / "site.toml"
        camera = f"{{ source = '{web}', rate = 2, frozen-seconds = 0 }}"
        config.write_text("".join(f"cameras.{name} = {camera}\n" for name in CAMERAS))
        with Watching(model, "--config", config, prefix=["taskset", "-c", "0"]) as watch:
            wait_for(lambda: min(watch.metric("fedfire_frames_total")) > 10)
            for name, case in [*cases.items()] * repeats:
                with case(watch.port, token):
                    loads[name].append(load(watch, seconds))

    row(
        f"{len(CAMERAS)} x 720p on one core",
        "frames a second",
        "% of the core",
        "its standard error",
    )
    for name, pairs in loads.items():
        rates, percents = zip(*pairs, strict=True)
        error = statistics.stdev(percents) / len(percents) ** 0.5
        row(name, statistics.mean(rates), statistics.mean(percents), error)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["alarm", "history", "viewers"])
    parser.add_argument("--model", default="starter", help="for the viewers")
    parser.add_argument("--seconds", type=int, default=3, help="of each measurement of the rate")
    parser.add_argument("--repeats", type=int, default=10)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if arguments.part == "alarm":
            alarm(Site(Path(folder)))
        elif arguments.part == "history":
            history(Site(Path(folder)))
        else:
            viewers(Path(folder), arguments.model, arguments.seconds, arguments.repeats)


if __name__ == "__main__":
    main()
