"""A whole watch, whose outputs, state, settings and machine let it down."""

import base64
import fcntl
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from prometheus_client import CollectorRegistry

from fedfire.core.processors import usable_cores
from fedfire.data.media.images import read_image
from fedfire.training.runs.export import open_detector
from fedfire.watch.alarms.events import SiteState
from fedfire.watch.health.registry import ErrorReport
from fedfire.watch.models.registry import ActiveModel, registry_of
from fedfire.watch.scoring.frame_scorer import FrameScorer
from fedfire.watch.settings_file import read_watch
from fedfire.watch.sources.frames import Frame
from tests.support.cameras import http_server, jpeg
from tests.support.services import PATIENCE, wait_for
from tests.support.tiny import RELEASED
from tests.support.watching import MODEL, Watching, logged, watching

QUICK = "rate = 10, clear-frames = 2, dead-seconds = 120"


@pytest.fixture(scope="module")
def stills():
    detector = open_detector(MODEL)
    images = map(read_image, RELEASED.glob("scenes/*/*"))
    ranked = sorted(images, key=lambda image: detector.predict(np.asarray(image)).probability)
    return {"calm": ranked[0], "fire": ranked[-1], "grey": Image.new("RGB", (64, 48), "grey")}


@pytest.fixture
def site(stills, tmp_path):
    """A site's file with the camera hall. Whatever ``shows`` names, its cameras show."""

    class Site:
        config = tmp_path / "site.toml"
        shows = "calm"
        connections = []

        def write(self, text="", cameras=("hall",), quick=QUICK):
            lines = [f"cameras.{n} = {{ source = '{address}/{n}', {quick} }}" for n in cameras]
            self.config.write_text("\n".join(["listen = '127.0.0.1:0'", *lines, text]))

    def answer(request):
        site.connections.append(request.path)
        request.reply(Content_Type="multipart/x-mixed-replace")
        while True:
            request.wfile.write(jpeg(stills[site.shows]))
            time.sleep(0.05)

    with http_server(answer) as address:
        site = Site()
        site.write()
        site.address = address
        yield site


def metric(watcher, name, **labels):
    registry = CollectorRegistry()
    registry.register(watcher.status())
    return registry.get_sample_value(f"fedfire_{name}", labels)


@pytest.mark.parametrize(
    "error",
    [
        "full pipe",
        *(pytest.param(error, marks=pytest.mark.slow) for error in ("closed pipe", "full disk")),
    ],
)
def test_standard_output_and_error_cannot_blind_it(site, error, tmp_path):
    site.write("log = 'events.jsonl'")
    reading, writing = os.pipe()
    os.write(writing, bytes(fcntl.fcntl(writing, fcntl.F_GETPIPE_SZ)))
    with open(reading) as reader, open(writing, "w") as pipe, open("/dev/full", "w") as full:
        if error == "closed pipe":
            reader.close()
        target = full if error == "full disk" else pipe
        log = tmp_path / "events.jsonl"
        command = [sys.executable, "-m", "fedfire", "watch", MODEL, "--config", site.config]
        with subprocess.Popen(command, stdout=target, stderr=target) as watch:
            try:
                for number, scene in enumerate(["fire", "calm", "fire"], start=1):
                    site.shows = scene
                    wait_for(lambda n=number: sum(bool(e["camera"]) for e in logged(log)) >= n)
                if error != "full pipe":
                    wait_for(lambda: "stdout" in [event.get("component") for event in logged(log)])
            finally:
                watch.terminate()
    assert [e["event"] for e in logged(log) if e["camera"]][:3] == ["alarm", "clear", "alarm"]
    assert watch.returncode == 0


@pytest.mark.slow
def test_an_output_that_hangs_shows_in_health_metrics_and_the_others(site, tmp_path, monkeypatch):
    log = tmp_path / "events.jsonl"
    site.write("log = 'events.jsonl'")
    with watching(site.config) as (watcher, heard):
        wait_for(lambda: watcher.status().outputs["log"].reached)  # By the start.
        log.unlink()
        os.mkfifo(log)
        wait_for(lambda: watcher.status().health()["healthy"])
        monkeypatch.setattr("fedfire.watch.outputs.sender.GRACE_SECONDS", 0.5)
        site.shows = "fire"
        fault = heard.until("fault", component="log")
        health = watcher.status().health()
        assert (health["healthy"], health["faults"]["log"]) == (False, fault.reason)
        assert metric(watcher, "component_up", component="log") == 0
        assert metric(watcher, "camera_up", camera="hall") == 1
        assert json.loads(fault.line())["camera"] is None
        assert json.loads(log.read_text())["id"] == heard.until("alarm").id
        heard.until("recovery", component="log")


@contextmanager
def notifications(monkeypatch):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        name = f"fedfire-test-{os.getpid()}"
        systemd.bind("\0" + name)
        monkeypatch.setenv("NOTIFY_SOCKET", f"@{name}")
        systemd.settimeout(60)
        yield systemd


@pytest.mark.slow
def test_overload_is_a_fault_and_stuck_scoring_starves_the_watchdog(site, monkeypatch):
    score = FrameScorer.score
    running = threading.Event()
    pause = [0.5]

    def slow_score(*arguments):
        running.wait(PATIENCE)
        time.sleep(pause[0])
        return score(*arguments)

    monkeypatch.setattr(FrameScorer, "score", slow_score)
    site.write(quick="rate = 10, dead-seconds = 2")
    running.set()
    with notifications(monkeypatch) as systemd, watching(site.config) as (watcher, heard):
        assert [systemd.recv(99), systemd.recv(99)] == [b"READY=1", b"WATCHDOG=1"]
        heard.until("fault", cause="starved")
        assert not watcher.status().health()["healthy"]
        wait_for(lambda: (watcher.status().health()["capacity"]["spare_cameras"] or 0) < 0)
        running.clear()
        monkeypatch.setattr("fedfire.watch.cameras.scoring_loop._STALL_SECONDS", 1)
        heard.until("fault", component="scoring")
        systemd.setblocking(False)
        with pytest.raises(BlockingIOError):
            list(iter(lambda: systemd.recv(99), None))
        time.sleep(0.5)
        with pytest.raises(BlockingIOError):
            systemd.recv(99)
        running.set()


def test_it_says_how_much_room_is_left_and_each_camera_takes_some(site):
    def spare_cameras():
        return watcher.status().health()["capacity"]["spare_cameras"]

    site.write(quick="rate = 1, dead-seconds = 120")
    with watching(site.config, times_the_machine=True) as (watcher, _):
        wait_for(lambda: spare_cameras() is not None)
        before = spare_cameras()
        assert metric(watcher, "cores") == usable_cores()
        assert metric(watcher, "spare_cameras") is not None
        site.write(cameras=["hall", "yard"], quick="rate = 30")
        watcher.reload()
        wait_for(lambda: spare_cameras() < before)


def test_two_cameras_are_scored_at_the_same_time(site, monkeypatch):
    score = FrameScorer.score
    together = threading.Barrier(2, timeout=PATIENCE)
    has_met = threading.Event()

    def score_together(*arguments):
        if threading.current_thread().name.startswith("scoring") and not has_met.is_set():
            together.wait()
            has_met.set()
        return score(*arguments)

    monkeypatch.setattr("fedfire.watch.cameras.scoring_loop.usable_cores", lambda: 1.5)
    monkeypatch.setattr(FrameScorer, "score", score_together)
    site.write(cameras=["hall", "yard"])
    with watching(site.config):
        assert has_met.wait(PATIENCE)


def test_a_blind_cameras_scores_are_not_a_number(site, monkeypatch):
    def scores():
        return [metric(watcher, f"{name}_probability", camera="hall") for name in ("fire", "smoke")]

    monkeypatch.setattr(ActiveModel, "smoke_threshold", lambda *_: 0.9)
    site.write(quick="rate = 10, dead-seconds = 1")
    with watching(site.config) as (watcher, heard):
        wait_for(lambda: None not in scores() and np.isfinite(scores()).all())
        site.shows = "grey"
        heard.until("fault", cause="covered")
        assert np.isnan(scores()).all()


def test_one_cameras_error_and_one_recordings_end_touch_no_other(
    site, stills, tmp_path, monkeypatch
):
    pixels = Frame.pixels
    monkeypatch.setattr(
        Frame,
        "pixels",
        lambda frame, converter: 1 / 0 if "odd" in str(frame.file) else pixels(frame, converter),
    )
    for name in ("odd", "short"):
        stills["calm"].save(tmp_path / f"{name}.png")
    os.mkfifo(tmp_path / "stuck.mp4")
    sources = {"odd": "odd.png", "short": "short.png", "stuck": "stuck.mp4"}
    site.write("".join(f"cameras.{name}.source = '{file}'\n" for name, file in sources.items()))
    with watching(site.config) as (watcher, heard):
        heard.until("fault", camera="odd", cause="error")
        heard.until("fault", camera="short", cause="ended")
        assert metric(watcher, "camera_up", camera="short") == 0
        site.shows = "fire"
        heard.until("alarm", camera="hall")
        (tmp_path / "stuck.mp4").write_bytes(b"")


def flip_a_weight(state):
    (copy,) = state.glob("models/backbones/*.onnx")
    content = bytearray(copy.read_bytes())
    content[len(content) // 2] ^= 1
    copy.write_bytes(content)


def make_unwritable(state):
    """Permissions would not stop root."""
    state.rename(state.with_name("gone"))
    state.write_text("no folder")


@pytest.mark.parametrize(
    ("damage", "component"),
    [
        (flip_a_weight, "models"),
        (lambda state: next(state.glob("models/*.safetensors")).write_bytes(b""), "models"),
        (lambda state: (state / "models/register.json").write_text("{"), "models"),
        (lambda state: (state / "standings.json").write_text("\0"), "state"),
        (make_unwritable, "state"),
    ],
)
def test_it_watches_in_spite_of_its_own_state(site, tmp_path, monkeypatch, damage, component):
    monkeypatch.setattr("fedfire.watch.outputs.dispatcher._DAMAGE_REPORT_SECONDS", PATIENCE)
    state = tmp_path / "site-state"
    registry_of(state).ensure_model(MODEL)
    damage(state)
    site.write("log = 'events.jsonl'")
    site.shows = "fire"
    with watching(site.config) as (_, heard):
        heard.until("fault", component=component)
        alarm = heard.until("alarm")
        wait_for(lambda: alarm.id in [event["id"] for event in logged(tmp_path / "events.jsonl")])
    if damage is flip_a_weight:
        assert registry_of(state).active_model().detector.whole_graph() == MODEL.read_bytes()


def test_a_snapshot_is_marked_even_without_a_disk_and_a_frame_to_train_on_is_not(
    site, stills, tmp_path
):
    posts = []
    with http_server(lambda request: posts.append(request.posted()) or request.reply()) as url:
        site.write(f"webhook.url = '{url}'\nsnapshots.folder = '/dev/null/snapshots'\n[doubtful]")
        site.shows = "fire"
        with watching(site.config) as (_, heard):
            heard.until("fault", component="snapshots")
            wait_for(lambda: "alarm" in [post["event"] for post in posts])
    alarm = next(post for post in posts if post["event"] == "alarm")
    (tmp_path / "snapshot.jpg").write_bytes(base64.b64decode(alarm["snapshot_jpeg"]))
    (doubtful,) = tmp_path.glob("site-state/doubtful/*")

    def changed(path):
        difference = np.asarray(Image.open(path), float) - np.asarray(stills["fire"])
        return np.abs(difference).mean(axis=2) > 60

    marks = changed(tmp_path / "snapshot.jpg")
    height, width = marks.shape
    left, top, right, bottom = alarm["box"]
    edge = max(0, round(left * width) - 4)
    assert marks[round(top * height) : round(bottom * height), edge].mean() > 0.5
    assert right > left
    assert marks.mean() > 0.05 > 0.002 > changed(doubtful).mean()
    assert "snapshot" not in alarm


def test_a_failing_verifier_is_one_fault_and_holds_no_alarm_back(site, monkeypatch):
    score = FrameScorer.score
    error = ["the verifier fails"]
    monkeypatch.setattr(
        FrameScorer, "score", lambda *arguments: replace(score(*arguments), verifier_error=error[0])
    )
    site.write(cameras=["hall", "yard"])
    site.shows = "fire"
    with watching(site.config) as (watcher, heard):
        heard.until("fault", component="verifier", reason="the verifier fails")
        heard.until("alarm", camera="yard")
        assert not watcher.status().health()["healthy"]
    assert [event.event for event in heard.events].count("fault") == 1


@pytest.mark.slow
def test_sighup_changes_what_has_changed_and_a_bad_file_nothing(site, tmp_path):
    site.write(cameras=["hall", "yard"])
    with Watching(MODEL, "--config", site.config) as watch:
        wait_for(lambda: watch.get("/health").status_code == 200)
        site.config.write_text("[cameras.hall]\nsorce = 'rtsp://admin:hunter2@127.0.0.1:9'")
        watch.process.send_signal(signal.SIGHUP)
        assert "did you mean 'source'" in watch.until("fault")["reason"]
        assert list(watch.get("/health").json()["cameras"]) == ["hall", "yard"]

        site.write("log = 'events.jsonl'", ["hall", "lobby"])
        watch.process.send_signal(signal.SIGHUP)
        wait_for(lambda: watch.get("/health").status_code == 200 and "/lobby" in site.connections)
        site.shows = "fire"
        wait_for(
            lambda: {"hall", "lobby"} <= {e["camera"] for e in logged(tmp_path / "events.jsonl")}
        )
        assert list(watch.get("/health").json()["cameras"]) == ["hall", "lobby"]
    assert sorted(site.connections) == ["/hall", "/lobby", "/yard"]
    assert "hunter2" not in repr([watch.events, watch.log])


@pytest.mark.slow
def test_sighup_does_not_end_a_watch_without_a_file(site):
    with Watching(MODEL, f"{site.address}/hall") as watch:
        watch.process.send_signal(signal.SIGHUP)
        site.shows = "fire"
        watch.until("alarm")
    assert watch.process.returncode == 0


def test_a_pinned_model_watches_until_a_bundles_first_campaign_ends(fedfire, site, tmp_path):
    bundle = shutil.copytree(RELEASED / "bundle", tmp_path / "bundle")
    shutil.rmtree(bundle / "state")
    assert "No campaign has ended" in fedfire("watch", bundle, "--config", site.config)[2]
    site.write("webhook.url = '${ONLY_THE_UNIT_HAS_THIS}'")
    assert fedfire("model", "pin", MODEL, "--config", site.config)[0] == 0
    assert fedfire("model", "unpin", "--config", site.config)[0] == 0
    site.write()
    with watching(site.config, bundle) as (watcher, heard):
        site.shows = "fire"
        heard.until("alarm")
        assert not watcher.status().health()["faults"]


def from_a_later_release(bundle):
    for file in [bundle / "charter.json", *bundle.glob("state/campaigns/*/*.json")]:
        file.write_text(json.dumps(json.loads(file.read_text()) | {"format": 2, "protocol": 99}))


@pytest.mark.parametrize("has_kept_a_model", [True, False])
def test_a_bundle_that_this_release_cannot_open_leaves_no_site_unwatched(
    site, tmp_path, monkeypatch, has_kept_a_model
):
    monkeypatch.setattr("fedfire.watch.models.loader.STARTER", MODEL)
    bundle = shutil.copytree(RELEASED / "bundle", tmp_path / "bundle")
    from_a_later_release(bundle)
    if has_kept_a_model:
        registry_of(tmp_path / "site-state").ensure_model(MODEL)
    site.shows = "fire"
    with watching(site.config, bundle) as (_, heard):
        heard.until("alarm")
        news = heard.until("refused") if has_kept_a_model else heard.until("fault", camera=None)
    assert "upgrade fedfire" in news.reason


def test_a_bundle_that_its_node_has_yet_to_migrate_is_watched_and_left_alone(site, tmp_path):
    bundle = shutil.copytree(RELEASED / "bundle", tmp_path / "bundle")
    before = {path: path.read_bytes() for path in bundle.rglob("*") if path.is_file()}
    site.shows = "fire"
    with watching(site.config, bundle) as (watcher, heard):
        heard.until("alarm")
        assert not watcher.status().faults
    assert {path: path.read_bytes() for path in before} == before


def test_nothing_that_it_stores_is_open_to_other_users(site, tmp_path, monkeypatch):
    monkeypatch.setattr("fedfire.watch.pictures.ordinary_frames._QUIET_SECONDS", 0.1)
    monkeypatch.setattr("fedfire.watch.pictures.ordinary_frames._EVERY_SECONDS", 0)
    kinds = ["snapshots/*", "doubtful/*", "examples/*/ordinary/*/*", "outbox/webhook/*.json"]
    kinds += ["models/*/*.onnx", "models/register.json", "standings.json", "../logs/events.jsonl"]
    state = tmp_path / "site-state"
    umask = os.umask(0)
    try:
        with http_server(lambda request: request.reply(500)) as url:
            site.write(f"log = 'logs/events.jsonl'\nwebhook.url = '{url}'\n[doubtful]\n[ordinary]")
            monkeypatch.setattr("fedfire.watch.outputs.dispatcher._FAREWELL_SECONDS", 0.1)
            with watching(site.config):
                wait_for(lambda: any(state.glob(kinds[2])))
                site.shows = "fire"
                wait_for(lambda: all(any(state.glob(kind)) for kind in kinds))
    finally:
        os.umask(umask)
    stored = set(tmp_path.rglob("*")) - {site.config}
    assert [path for path in stored if path.stat().st_mode & 0o077] == []


def test_every_part_reports_through_the_one_registry(site):
    site.write("log = 'events.jsonl'")
    with watching(site.config) as (watcher, heard):
        trouble = ErrorReport()
        with watcher.health.reporting("extra", ErrorReport(), trouble):
            trouble.report("it is broken")
            heard.until("fault", component="extra", reason="it is broken")
            assert watcher.status().health()["faults"]["extra"] == "it is broken"
            assert metric(watcher, "component_up", component="extra") == 0
        heard.until("recovery", component="extra")
        assert metric(watcher, "component_up", component="log") == 1
        site.write()
        watcher.reload()
        assert watcher.status().components.keys() == {
            *("state", "snapshots", "doubtful", "ordinary", "models", "verdicts", "config"),
            *("scoring", "verifier", "events", "erasures", "stdout", "heartbeat", "node"),
        }


def test_an_alarm_outlasts_a_change_of_its_camera_and_a_restart(site, tmp_path):
    site.shows = "fire"
    with watching(site.config) as (watcher, heard):
        heard.until("alarm", repeat=None)
        site.write(quick="rate = 9, dead-seconds = 120")
        watcher.apply(read_watch(site.config))
        wait_for(lambda: watcher.status().cameras[0].settings.rate == 9)
        wait_for(lambda: watcher.status().cameras[0].frames > 5)
        assert watcher.loop.standing_alarms() == {("hall", "fire")}
    assert [event.repeat for event in heard.events if event.is_alarm] == [None]
    stored = SiteState.model_validate_json((tmp_path / "site-state/standings.json").read_text())
    assert [(alarm.camera, alarm.event) for alarm in stored.alarms] == [("hall", "alarm")]
    site.shows = "calm"
    site.write()
    with watching(site.config) as (_, heard):
        heard.until("clear")
    started, repeated, *_ = heard.events
    assert (started.event, repeated.repeat) == ("started", "restart")
    assert repeated.snapshot == stored.alarms[0].snapshot


@pytest.mark.parametrize("first", ["rtsp://127.0.0.1:9/a", "/dev/video99", "a.png", "frames"])
def test_the_starter_is_the_default_model(fedfire, stills, tmp_path, monkeypatch, first):
    def watch_cameras(model, read_site, *_):
        asked.append((str(model), len(read_site().cameras)))
        return True

    asked = []
    monkeypatch.setattr("fedfire.watch.watcher.watch_cameras", watch_cameras)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "frames").mkdir()
    for path in ("a.png", "frames/b.png"):
        stills["calm"].save(path)
    for arguments in ([first], ["starter", first], [MODEL, first], [RELEASED / "finished", first]):
        assert fedfire("watch", *arguments)[0] == 0
    assert asked == [
        (str(model), 1) for model in ("starter", "starter", MODEL, RELEASED / "finished")
    ]
