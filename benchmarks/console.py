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
from contextlib import ExitStack, closing, contextmanager, nullcontext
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
from fedfire.console.history.records import Incident, now
from fedfire.data.dataset.examples import ExampleFrame
from tests.support.browser import Visitor, chromium
from tests.support.cameras import http_server, jpeg
from tests.support.chaos_cameras import serve_mjpeg
from tests.support.console import Site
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
def visited(site):
    with (
        site,
        site.client() as api,
        chromium() as browser,
        Visitor(browser, site.url, cookies=site.sign_in(api).cookies.items()) as visitor,
    ):
        yield api, visitor


def fill_history(site, number):
    """None is acknowledged, which is the worst case."""
    choose, rows = random.Random(0).choice, []
    for age in range(number):
        moment, camera = now() - timedelta(minutes=age), choose(["hall", "yard", "attic"])
        frames = [ExampleFrame(time=moment, box=(0.1, 0.2, 0.3, 0.4), score=0.9)] * 5
        own = Incident(camera=camera, hazard="fire", time=moment, ended=moment, frames=frames)
        own.first, own.probability, own.threshold, own.model = own.id, 0.9, 0.4, "0" * 64
        record = own.model_dump_json(exclude_defaults=True)
        rows.append([own.id, moment.timestamp(), camera, record])
    with closing(Database(site.state / "console" / "history.sqlite")) as database:
        database.run("BEGIN")
        for values in rows:
            database.run(
                "INSERT INTO incidents VALUES (?, ?, ?, 'fire', NULL, 1, 0, 1000, ?)", values
            )
        database.run("COMMIT")
    picture = jpeg(Image.fromarray(room_frame("office", 0)).reduce(2))
    for incident, *_ in rows[:30]:
        (own := site.state / "console" / "incidents" / incident).mkdir(parents=True)
        (own / "thumbnail.jpg").write_bytes(picture)


def spread(name, seconds):
    row(name, len(seconds), round(statistics.median(seconds), 2), round(max(seconds), 2))


def alarm():
    delays = []
    with visited(site := Site(folder)) as (api, visitor):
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


def history():
    fill_history(site := Site(folder), 100_000)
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


def view(port, token, stopped):
    """Asks for all that the page of the cameras does. A browser would compete for the core."""

    def get(path):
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
def five_viewers(port, token):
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
def stalled_viewer(port, token):
    """It asks for more pictures than any buffer holds, and reads none."""
    request = "GET /api/cameras/camera0/picture.jpg HTTP/1.1\r\nHost: localhost\r\n"
    with socket.create_connection(("127.0.0.1", port)) as connection:
        connection.sendall(f"{request}Authorization: Bearer {token}\r\n\r\n".encode() * 200)
        time.sleep(2)
        yield


def load(watch):
    """Frames scored a second, and the percent of a core that the watch takes."""
    process = psutil.Process(watch.process.pid)
    before, began = sum(watch.metric("fedfire_frames_total")), time.monotonic()
    percent = process.cpu_percent(arguments.seconds)
    frames = sum(watch.metric("fedfire_frames_total")) - before
    return frames / (time.monotonic() - began), percent


def viewers():
    """The share of the core that viewers take is the most that scoring can lose to them.

    A virtual core's speed drifts, so the cases take short turns.
    """
    rooms = (Image.fromarray(room_frame("office", n)).resize((1280, 720)) for n in range(20))
    pictures, found = [jpeg(room) for room in rooms], defaultdict(list)
    scene = SimpleNamespace(jpegs=lambda: (time.sleep(1 / 5) or own for own in cycle(pictures)))
    token = Accounts(folder / "site-state" / "console").new_token("viewer")
    cases = {
        "no viewer": lambda *_: nullcontext(),
        "five viewers": five_viewers,
        "one that has stalled": stalled_viewer,
    }
    web = stack.enter_context(http_server(partial(serve_mjpeg, scene)))
    (config := folder / "site.toml").write_text(
        "".join(
            f"cameras.{name} = {{ source = '{web}', rate = 2, frozen-seconds = 0 }}\n"
            for name in CAMERAS
        )
    )
    with Watching(arguments.model, "--config", config, prefix=["taskset", "-c", "0"]) as watch:
        wait_for(lambda: min(watch.metric("fedfire_frames_total")) > 10)
        for name, case in [*cases.items()] * arguments.repeats:
            with case(watch.port, token):
                found[name].append(load(watch))
    row(
        f"{len(CAMERAS)} x 720p on one core",
        "frames a second",
        "% of the core",
        "its standard error",
    )
    for name, pairs in found.items():
        rates, percents = zip(*pairs, strict=True)
        error = statistics.stdev(percents) / len(percents) ** 0.5
        row(name, statistics.mean(rates), statistics.mean(percents), error)


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("part", choices=["alarm", "history", "viewers"])
parser.add_argument("--model", default="starter", help="for the viewers")
parser.add_argument("--seconds", type=int, default=3, help="of each measurement of the rate")
parser.add_argument("--repeats", type=int, default=10)
arguments = parser.parse_args()
with ExitStack() as stack:
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    {"alarm": alarm, "history": history, "viewers": viewers}[arguments.part]()
