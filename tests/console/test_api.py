"""The JSON API and the commands, against one running watch."""

import base64
import io
import json
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import av
import pytest
from PIL import Image

from fedfire.data.dataset.verdicts import read_examples
from fedfire.watch.settings import slug
from tests.support.cameras import http_server
from tests.support.console import CAMERA_PASSWORD, CORNER, NAME, Site, written
from tests.support.services import wait_for
from tests.support.superlink import free_port


@pytest.fixture
def console(fedfire, site):
    return lambda *words: fedfire("console", *words, "--config", site.config)


def labels(site, incident):
    return [
        example.label
        for example in read_examples(site.state / "examples")
        if example.id == incident
    ]


def test_an_incident_has_its_snapshot_clip_and_scores(site, api):
    wait_for(lambda: len(api.ask("GET /cameras/hall/recent")["samples"]) > 1)
    path = f"/incidents/{site.incident(api)['id']}"
    wait_for(lambda: api.ask(f"GET {path}")["clip_frames"])
    incident = api.ask(f"GET {path}")
    (alarm,) = wait_for(lambda: site.logged("alarm", id=incident["id"]))
    assert [incident[key] for key in ("probability", "box")] == [alarm["probability"], alarm["box"]]
    assert incident["ended"] > incident["time"]
    wait_for(lambda: site.logged("clear", incident=incident["id"]))
    for name in ("snapshot.jpg", "thumbnail.jpg"):
        assert Image.open(io.BytesIO(api.get(f"{path}/{name}").content)).size == (96, 96)
    with av.open(io.BytesIO(api.get(f"{path}/clip.mp4").content)) as clip:
        assert len(list(clip.decode(video=0))) >= incident["clip_frames"] > 1

    def scores():
        return [fire for _, fire, _ in api.ask(f"GET {path}/scores")["samples"]]

    wait_for(lambda: min(scores()) < incident["threshold"] <= max(scores()))


def test_acknowledging_hides_no_later_incident(site, api, console):
    first, second, third = (site.incident(api, "yard")["id"] for _ in range(3))

    def waiting():
        found = api.ask("GET /incidents", camera="yard", review="unacknowledged")
        return [incident["id"] for incident in found["incidents"]]

    assert api.ask(f"POST /incidents/{second}/acknowledge")["acknowledged"]["by"] == NAME
    assert waiting() == [third, first]
    api.ask("POST /cameras/yard/acknowledge", up_to=second)
    assert waiting() == [third]
    assert console("acknowledge", "yard")[:2] == (0, "Acknowledged 1 incident.\n")
    assert not waiting()
    wait_for(lambda: site.logged("acknowledged", incident=third, by="command line"))


def test_the_examples_follow_a_verdict_that_changes(site, api, console):
    incident = site.incident(api)["id"]
    assert api.ask(f"POST /incidents/{incident}/verdict", verdict="false")["acknowledged"]
    wait_for(lambda: labels(site, incident) == ["no_fire"])
    assert console("verdict", incident.upper(), "Real")[0] == 0
    wait_for(lambda: labels(site, incident) == ["fire"])
    snapshot = site.state / f"examples/fire/{incident}/{incident}_frame_0.jpg"
    wait_for(snapshot.exists)
    assert incident[:8] in console("incidents", "--review", "real")[1]
    assert console("verdict", incident, "none")[0] == 0
    wait_for(lambda: not list((site.state / "examples").glob(f"*/{incident}")))
    wait_for(lambda: len(site.logged("verdict", incident=incident)) == 3)
    verdicts = [event.get("verdict") for event in site.logged("verdict", incident=incident)]
    assert verdicts == ["false", "real", None]


def test_a_missed_fire_becomes_an_example_if_its_picture_is_still_there(site, api, console):
    report = api.ask("POST /cameras/hall/missed", box=[0.1, 0.2, 0.3, 0.4])
    assert (report["verdict"], report["frames"][0]["box"]) == ("missed", [0.1, 0.2, 0.3, 0.4])
    wait_for(lambda: labels(site, report["id"]) == ["fire"])
    assert "without a picture" in console("missed", "hall", "--minutes-ago", 600)[1]
    tomorrow = (datetime.now(UTC) + timedelta(1)).isoformat()
    assert "future" in api.ask("POST /cameras/hall/missed", 400, time=tomorrow)["error"]


def test_a_snooze_holds_back_one_cameras_alarm_until_it_ends(site, api, console):
    assert "snoozed until" in console("snooze", "hall", "--minutes", 60)[1]
    wait_for(lambda: api.camera("hall")["snooze"])
    assert site.watch.get("/health").json()["cameras"]["hall"]["snoozed_until"]
    assert site.watch.metric("fedfire_snoozed") == [1, 0]
    with site.burning(api) as held:
        other = site.incident(api, "yard")["id"]
        wait_for(lambda: site.logged("clear", incident=other))
        assert held["snoozed"]
        assert not site.logged("alarm", incident=held["id"])
        until = api.ask("POST /cameras/hall/snooze", minutes=0.01)["until"]
        (alarm,) = wait_for(lambda: site.logged("alarm", camera="hall", repeat="resumed"))
        wait_for(lambda: not api.ask("GET /state")["standing"][0]["snoozed"])
    for heard in (site.posted, site.watch.events):
        wait_for(lambda heard=heard: alarm["id"] in [event["id"] for event in heard])
        wait_for(lambda heard=heard: until in [event.get("until") for event in heard])
        assert held["id"] not in [event["id"] for event in heard]
    for minutes in (0, -1, 241):
        assert "at most 240" in api.ask("POST /cameras/hall/snooze", 400, minutes=minutes)["error"]


def test_a_test_alarm_says_which_outputs_took_it(site, api, console):
    site.hook_status = 422
    status, out, _ = console("test", "--json", "--wait", 100)
    site.hook_status = 200
    outcomes = {name: test["outcome"] for name, test in json.loads(out).items()}
    assert (status, outcomes) == (1, {"stdout": "arrived", "log": "arrived", "webhook": "declined"})
    wait_for(lambda: console("test", "--wait", 100)[0] == 0)
    (test,) = (event for event in site.posted if event["event"] == "test")
    assert Image.open(io.BytesIO(base64.b64decode(test["snapshot_jpeg"]))).format == "JPEG"


def test_a_camera_is_tried_added_changed_and_removed_and_the_file_is_as_before(site, api):
    before = site.config.read_text()
    name = 'Küche "1" <b>'
    picture = api.post("/trial", json={"source": site.source("kitchen")})
    assert Image.open(io.BytesIO(picture.content)).size == (96, 96)
    assert "404" in api.ask("POST /trial", 400, source=site.source("nothing"))["error"]

    key = api.ask("POST /cameras", name=name, source=site.source("kitchen"))["key"]
    wait_for(lambda: (api.camera(name) or {}).get("sees"))
    api.replace_masks([CORNER], key)
    api.ask(f"PATCH /cameras/{key}", threshold=0.9)
    wait_for(lambda: api.camera(name)["threshold"] == 0.9)
    assert (key, api.camera(name)["mask"]) == (slug(name), [CORNER])
    assert written(site)["cameras"][name]["mask"] == [CORNER]
    assert site.config.read_text().startswith(before)

    api.ask(f"DELETE /cameras/{key}")
    wait_for(lambda: not api.camera(name))
    assert site.config.read_text() == before

    def done():
        return [
            entry["what"] for entry in api.ask("GET /activity")["activity"] if entry["by"] == NAME
        ]

    wait_for(lambda: done()[0] == "removed a camera")
    earlier = ["changed a camera", "changed the masks", "added a camera", "tried a camera"]
    assert done()[1:5] == earlier
    shown = [api.get(path).text for path in ("/state", "/cameras", "/activity", "/incidents")]
    assert CAMERA_PASSWORD not in "".join(shown + site.watch.log)


def test_a_trial_says_in_plain_words_what_is_wrong(api):
    with http_server(lambda request: request.reply(401)) as address:
        refused = api.ask("POST /trial", 400, source=address, user="admin", password="a#b")
    assert "user name or password" in refused["error"]
    for scheme in ("http", "rtsp"):
        error = api.ask("POST /trial", 400, source=f"{scheme}://127.0.0.1:{free_port()}/a")["error"]
        assert "check the address" in error
        assert not any(jargon in error for jargon in ("Err", "`", "["))


def test_frigates_cameras_are_taken_and_no_environment_is_given_away(site, api, fedfire, tmp_path):
    def frigate(name, path):
        return json.dumps({"cameras": {name: {"ffmpeg": {"inputs": [{"path": path}]}}}})

    asked = api.ask("POST /frigate", config=frigate("a", "http://127.0.0.1/${PATH}"), add=True)
    assert asked == {"missing": ["PATH"], "cameras": []}
    (file,) = api.ask("POST /frigate", config=frigate("a", "/etc/passwd"), add=True)["cameras"]
    assert file["source"] is None

    (tmp_path / "config.yml").write_text(frigate("dock", site.source("dock")))
    status, _, err = fedfire("cameras", "import", tmp_path / "config.yml", "--config", site.config)
    assert status == 0, err
    wait_for(lambda: (api.camera("dock") or {}).get("sees"))


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"rate": 500}, "rate"),
        ({"alarm-frames": 9}, "window-frames"),
        ({"password": "s3cret", "user": ""}, "user name"),
        ({"source": "/etc"}, "folders and videos go in the site's file"),
        ({"source": "/dev/v4l/../../etc"}, "folders and videos go in the site's file"),
        ({"source": "http://127.0.0.1:9/${HOME}"}, "only in the site's file"),
        ({"authority": "ca.pem"}, "authority"),
    ],
)
def test_a_bad_change_is_refused_and_changes_nothing(site, api, changes, cause):
    before = site.config.read_bytes()
    assert cause in api.ask("PATCH /cameras/hall", 400, **changes)["error"]
    assert site.config.read_bytes() == before


def test_a_waiting_request_is_answered_by_the_next_event(api):
    version = api.ask("GET /state")["version"]
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(api.ask, "GET /state", after=version, wait=30)
        api.ask("POST /cameras/yard/snooze")
        assert waiting.result()["version"] > version


def test_a_mistake_at_the_command_line_gets_a_sentence(api, console, fedfire, tmp_path):
    assert "hall" in console("snooze", "hal")[2]
    assert "no such incident" in console("verdict", "0" * 32, "real")[2]
    other = tmp_path / "other.toml"
    other.touch()
    assert "No watch of this site answers" in fedfire("console", "test", "--config", other)[2]


@pytest.mark.slow
def test_the_history_a_snooze_and_a_sign_in_survive_a_restart(site, api):
    incident = site.incident(api)["id"]
    api.ask(f"POST /incidents/{incident}/verdict", verdict="real")
    wait_for(lambda: api.ask(f"GET /incidents/{incident}")["clip_frames"])
    until = api.ask("POST /cameras/hall/snooze")["until"]
    with site.burning(api, "yard") as standing:
        site.stop()
        site.start()
        assert site.watch.until("alarm")["incident"] == standing["id"]
        assert api.camera("hall")["snooze"]["until"] == until
        assert site.watch.until("snoozed")["repeat"] == "restart"
    assert api.ask(f"GET /incidents/{incident}")["verdict"] == "real"
    assert api.get(f"/incidents/{incident}/clip.mp4").status_code == 200
    assert api.ask(f"GET /incidents/{incident}/scores")["samples"]


@pytest.mark.slow
def test_a_console_without_its_disk_is_a_fault_and_holds_up_no_alarm(tmp_path):
    (tmp_path / "site-state").mkdir()
    (tmp_path / "site-state" / "console").touch()
    with Site(tmp_path) as site:
        wait_for(lambda: site.logged("fault", component="history"))
        site.scenes["hall"].is_burning = True
        wait_for(lambda: "alarm" in [event["event"] for event in site.posted])


@pytest.mark.slow
def test_while_the_history_is_broken_an_alarm_is_shown_and_acknowledged(tmp_path):
    obstacle = tmp_path / "site-state/console/history.sqlite"
    obstacle.mkdir(parents=True)
    with Site(tmp_path) as site, site.client() as api:
        with site.burning(site.sign_in(api)) as incident:
            assert api.ask("GET /state")["pending"][0]["newest"]["id"] == incident["id"]
            answer = api.ask("POST /cameras/hall/acknowledge", up_to=incident["id"])
            assert answer == {"acknowledged": 1}
            assert "history.sqlite cannot be used" in api.ask("GET /incidents", 503)["error"]
            assert api.ask("GET /state")["faults"].keys() == {"history"}
        obstacle.rmdir()
        wait_for(lambda: not api.ask("GET /state")["faults"])
        (stored,) = api.ask("GET /incidents")["incidents"]
        assert (stored["id"], stored["acknowledged"]["by"]) == (incident["id"], NAME)
        assert "signed in" in api.get("/activity").text


@pytest.mark.parametrize(
    "line", ["POST /models/pin", "DELETE /models/pin", "POST /models/rollback"]
)
def test_a_model_that_the_person_has_not_seen_is_neither_pinned_nor_left(api, line):
    assert "look again" in api.ask(line, 400, active="0" * 64)["error"]
    assert not api.ask("GET /models")["pinned"]


def test_the_active_model_is_pinned_by_its_name(api):
    api.ask("POST /models/pin", active=api.ask("GET /state")["model"])
    assert api.ask("GET /models")["pinned"]
    api.ask("DELETE /models/pin", active=api.ask("GET /state")["model"])
