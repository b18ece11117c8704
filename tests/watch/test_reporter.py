"""What a watch leaves in the bundle for its node."""

import json
import shutil
import time
from contextlib import closing

import pytest
from PIL import Image

from fedfire.federation.members.watch_report import REPORT_FILE, WatchSummary, read_watch_summary
from fedfire.training.runs.export import open_detector
from fedfire.watch.health.node_reporter import NodeReporter
from tests.support.cameras import http_server, jpeg
from tests.support.services import wait_for
from tests.support.tiny import RELEASED
from tests.support.watching import Watching, with_noise, write_video

SAMPLE = RELEASED.parent / "0.2.0" / "watch.json"
SCENE = RELEASED / "scenes/fire/scene-0000.png"


@pytest.fixture
def bundle(tmp_path):
    return shutil.copytree(RELEASED / "bundle", tmp_path / "bundle")


@pytest.mark.slow
def test_the_report_follows_the_cameras_and_names_none(bundle, tmp_path):
    working = {"/kitchen.jpg", "/cellar.jpg"}
    picture = Image.open(SCENE).convert("RGB")

    def answer(request):
        request.reply(*((200, jpeg(picture)) if request.path in working else (503,)))

    def becomes(**expected):
        summary = WatchSummary(model=open_detector(bundle).info.model_sha256, cameras=2, **expected)
        wait_for(lambda: read_watch_summary(bundle) == summary)

    with http_server(answer) as address:
        config = tmp_path / "site.toml"
        config.write_text(f"""
            cameras.kitchen = {{ source = "{address}/kitchen.jpg", dead-seconds = 2 }}
            cameras.cellar = {{ source = "{address}/cellar.jpg", dead-seconds = 2 }}
        """)
        with Watching(bundle, "--config", config):
            # It has no frames yet on which it could check a new model.
            becomes(state="running", working_cameras=2, obstacle="pictures")
            working.remove("/cellar.jpg")
            becomes(state="running", working_cameras=1, obstacle="pictures")
            text = (bundle / REPORT_FILE).read_text()
        becomes(state="stopped")
    assert not [word for word in ("kitchen", "cellar", "127.0.0.1") if word in text]


def test_a_trial_on_a_video_reports_nothing(fedfire, bundle, tmp_path):
    video = write_video(tmp_path / "v.mp4", with_noise(Image.open(SCENE).convert("RGB"), 20))
    assert fedfire("watch", bundle, video, "--listen", "127.0.0.1:0")[0] == 0
    assert read_watch_summary(bundle) == WatchSummary(state="none")


def test_an_unchanged_report_is_renewed(bundle, monkeypatch):
    summary = WatchSummary(state="running", cameras=1)
    file = bundle / REPORT_FILE
    monkeypatch.setattr("fedfire.watch.health.node_reporter._summary_of", lambda *_: summary)
    monkeypatch.setattr("fedfire.watch.health.node_reporter._POLL_SECONDS", 0.01)
    monkeypatch.setattr("fedfire.watch.health.node_reporter.REPORT_SECONDS", 0.05)
    with closing(NodeReporter(bundle, lambda: None)) as reporter:
        reporter.worker.start()
        first = wait_for(lambda: file.exists() and file.read_text())
        wait_for(lambda: file.read_text() != first)
        assert read_watch_summary(bundle) == summary


@pytest.mark.parametrize(
    ("age", "state", "working"), [(30, "running", 2), (90, "stopped", 0), (-90, "stopped", 0)]
)
def test_a_stored_report_opens_and_goes_stale(bundle, monkeypatch, age, state, working):
    shutil.copy(SAMPLE, bundle / REPORT_FILE)
    monkeypatch.setattr(time, "time", lambda: json.loads(SAMPLE.read_text())["time"] + age)
    summary = read_watch_summary(bundle)
    assert (summary.state, summary.working_cameras, summary.cameras) == (state, working, 3)


@pytest.mark.parametrize("text", ["", "[]", '{"format": 2}', '{"time": 1, "watch": {"state": 1}}'])
def test_a_damaged_report_is_not_taken_for_a_working_watch(bundle, text):
    (bundle / REPORT_FILE).write_text(text)
    assert read_watch_summary(bundle) == WatchSummary(state="unknown")
