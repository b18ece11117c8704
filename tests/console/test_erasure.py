"""``fedfire erase``, checked by searching every byte that is left on the disk."""

import itertools
import json
import os
import shutil
import signal
import subprocess
import sys
from contextlib import ExitStack, suppress
from datetime import timedelta
from pathlib import Path

import numpy as np
import pytest

from fedfire.cli.options import site_data
from fedfire.console.history.records import Incident, Paging
from fedfire.console.history.stored_incidents import opened_history
from fedfire.core.cache_limits import prune_cache
from fedfire.core.storage import exclusively, write_record
from fedfire.data.dataset.manifest import read_manifest
from fedfire.data.dataset.prepare import catalogue, prepare
from fedfire.data.media.images import as_jpeg
from fedfire.federation.admin.founding import provision
from fedfire.federation.members.bundle import Bundle
from fedfire.federation.members.local_work import Site as Node
from fedfire.migrations.folders import migrate_cache
from fedfire.model.backbones.backbone import Backbone
from fedfire.model.backbones.cache import cached_features
from fedfire.watch.alarms.events import Event
from tests.support.chaos_cameras import Scene
from tests.support.console import Site
from tests.support.footage import BEGAN, frame_of, keep_ordinary, keep_verdict
from tests.support.services import Broker, Subscriber, wait_for
from tests.support.time_zones import machine_in
from tests.support.tiny import RELEASED, WEIGHTS, tiny_settings

SITE = """
cameras.hall.source = "rtsp://admin:${UNSET}@camera"
cameras.hall-2.source = "rtsp://admin:${UNSET}@camera"
doubtful.folder = "doubts"
"""
CAMERAS = ("hall", "hall-2")
SEEDS = itertools.count()
JPEG = b"\xff\xd8"


@pytest.fixture(autouse=True)
def cache_and_time_zone(tmp_path, monkeypatch):
    monkeypatch.setenv("FEDFIRE_CACHE", str(tmp_path / "cache"))
    with machine_in("CET-1"):
        yield


def contents(folder):
    files = {}
    for parent, _, names in os.walk(folder):
        for file in (Path(parent, name) for name in names):
            with suppress(FileNotFoundError):  # A running watch has renamed it.
                files[file] = file.read_bytes()
    return files


def holders(folder, needles):
    return [
        file for file, content in contents(folder).items() if any(n in content for n in needles)
    ]


def put(file, content):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(content)
    return content


def keep_pictures(folder, camera):
    """Of each kind, at 00:00, 01:00 and 02:00 UTC. Gives what is peculiar to each hour."""
    state = folder / "site-state"
    room = CAMERAS.index(camera)
    by_hour = []
    (folder / "site.toml").write_text(SITE)
    for hour, ordinary in enumerate(keep_ordinary(state / "examples", 3, camera, room)):
        when = BEGAN + timedelta(hours=hour)
        number = 100 * room + 10 * hour + 10
        jpegs = [as_jpeg(frame_of(number + n, room)) for n in range(3)]
        name = f"{camera}-{when:%Y%m%dT%H}h_frame_000000000.jpg"
        put(state / "snapshots" / name, jpegs[0])
        put(folder / "doubts" / name, jpegs[1])
        picture = frame_of(number + 3, room)
        verdict = keep_verdict(state / "examples", picture, number, camera=camera, time=when)
        file = verdict.with_name("example.json")
        record = json.loads(file.read_text())
        record["frames"][0]["time"] = record["time"]
        file.write_text(json.dumps(record))
        with opened_history(state / "console") as history:
            incident = Incident(camera=camera, hazard="fire", time=when, ended=when)
            history.add(incident)
            history.files.put(incident.id, "frame-0.jpg", jpegs[2])
            clip = os.urandom(64)
            history.files.put(incident.id, "clip.mp4", clip)
        event = Event(event="alarm", camera=camera, time=when)
        aside = state / "outbox/webhook/set-aside" / f"{when:%Y%m%dT%H%M%S}00000{room}-alarm.json"
        write_record(aside, event)
        saved = [ordinary.read_bytes(), verdict.read_bytes(), clip]
        by_hour.append([*jpegs, *saved, incident.id.encode(), event.id.encode()])
    return by_hour


def erase(fedfire, folder, *options):
    return fedfire("erase", "--config", folder / "site.toml", *options)


def start_node(folder):
    """Gives the contents of its copies and composites, and its features, by hash."""
    if not (folder / "bundles").exists():
        settings = tiny_settings(composites=True, altered_views=0)
        nodes = {"mill": "127.0.0.1:1"}
        provision(folder / "bundles", nodes, settings, public_images=RELEASED / "scenes")
    node = Node(Bundle(folder / "bundles/mill"), site_data([folder / "site.toml"]), None)
    node.get_ready(1, None)
    assert not node.error
    entries = read_manifest(node.dataset).images
    vectors = cached_features(Backbone(WEIGHTS), entries)[:, 0]
    return {
        entry.sha256: (Path(entry.path).read_bytes(), vector.tobytes(), entry.sha256.encode())
        for entry, vector in zip(entries, vectors, strict=True)
    }


def test_nothing_of_a_camera_is_left_and_all_of_the_other(fedfire, tmp_path):
    hall, other = (keep_pictures(tmp_path, camera) for camera in CAMERAS)
    examples = tmp_path / "site-state/examples"
    dataset = tmp_path / "bundles/mill/state/dataset"
    made = start_node(tmp_path)
    (backbone,) = (tmp_path / "bundles/mill").glob("*.onnx")
    put(tmp_path / "cache/backbones/a.onnx", backbone.read_bytes())
    shutil.copytree(dataset, tmp_path / "cache/flower/mill/run/dataset")
    shutil.copytree(dataset / ".frames", tmp_path / "cache/composites", ignore=only_composites)
    catalogue([examples])  # Its copies go into the cache.
    prepare([examples], tmp_path / "prepared")
    # Whose a picture is shows in what a node makes of that camera's examples alone.
    alone = tmp_path / "alone"
    shutil.copytree(examples, alone)
    shutil.rmtree(alone / "no_fire/ordinary/hall")
    for number in (10, 20, 30):
        shutil.rmtree(alone / f"no_fire/{number:032x}")
    rooms = {entry.sha256 for entry in catalogue([alone], store=alone / ".frames").images}
    shutil.rmtree(alone)
    entries = read_manifest(dataset).images
    groups = {entry.group for entry in entries if entry.sha256 in rooms}
    staying = [entry for entry in entries if entry.group in groups]
    assert {entry.kind for entry in staying} == {"frame", "verdict", "composite"}
    (examples / "no_fire/ordinary/hall/20260301T000000.jpg").unlink()  # It has expired.

    options = ["--camera", "hall", tmp_path / "bundles/mill", tmp_path / "prepared", "--json"]
    migrate_cache()  # Or the first command would do both.
    prune_cache()
    before = contents(tmp_path)
    planned = json.loads(erase(fedfire, tmp_path, *options, "--dry-run")[1])
    assert contents(tmp_path) == before
    with exclusively(dataset.parent, "A node is running."):
        status, out, _ = erase(fedfire, tmp_path, *options, "--yes")
    assert (status, json.loads(out)["erased"]) == (0, planned["erased"])
    assert "Restart the node" in out

    kept = [needle for entry in staying for needle in made.pop(entry.sha256)]
    gone = [needle for group in (*hall, *made.values()) for needle in group if needle not in kept]
    assert len(made) > 20
    assert holders(tmp_path, gone) == []
    left = b"".join(contents(tmp_path).values())
    assert all(needle in left for group in (*other, kept) for needle in group)
    assert read_manifest(dataset).images == staying
    assert all(Path(entry.path).exists() for entry in staying)
    assert (tmp_path / "cache/backbones/a.onnx").exists()
    start_node(tmp_path)
    assert holders(tmp_path, gone) == []
    with opened_history(tmp_path / "site-state/console") as history:
        (action,) = history.activity(Paging())
    assert (action.what, action.subject) == ("erased", "the pictures of hall, at any time")


def only_composites(_, names):
    return [name for name in names if "-" not in name]


@pytest.mark.parametrize(
    ("options", "of_hall", "of_other"),
    [
        ("--since 2026-03-01T02:00", {1, 2}, {1, 2}),
        ("--until 2026-03-01T01:30Z --camera hall-2", set(), {0, 1}),
        ("--since 2026-03-01T01:30 --until 2026-03-01T02:30 --camera hall", {1}, set()),
        ("--until 2026-03-01", {0, 1, 2}, {0, 1, 2}),
        ("--until 2026-02-28", set(), set()),
        ("--everything", {0, 1, 2}, {0, 1, 2}),
    ],
)
def test_a_period_is_in_local_time_and_a_day_counts_whole(
    fedfire, tmp_path, options, of_hall, of_other
):
    pictures = [keep_pictures(tmp_path, camera) for camera in CAMERAS]
    assert erase(fedfire, tmp_path, *options.split(), "--yes")[0] == 0
    left = b"".join(contents(tmp_path).values())
    for by_hour, erased in zip(pictures, (of_hall, of_other), strict=True):
        for hour, needles in enumerate(by_hour):
            assert {needle in left for needle in needles} == {hour not in erased}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--yes", "Name what to erase"),
        ("--camera hall", "add --yes"),
        ("--everything --camera hall --yes", "takes no camera"),
        ("--camera hal --yes", "did you mean 'hall'"),
        ("--since 1.3.2026 --yes", "time zone (CET)"),
        ("--camera hall --since= --yes", "is no date"),
        ("--until 9999-12-31 --yes", "is no date"),
        ("--since 2026-03-02 --until 2026-03-01 --yes", "is not before"),
        ("--camera hall --yes nowhere", "neither a bundle"),
    ],
)
def test_a_mistake_erases_nothing(fedfire, tmp_path, options, message):
    (tmp_path / "site.toml").write_text(SITE)
    keep_ordinary(tmp_path / "site-state/examples", 1)
    before = contents(tmp_path)
    status, _, err = erase(fedfire, tmp_path, *options.split())
    assert (status, contents(tmp_path)) == (1, before)
    assert message in err


def test_what_a_crash_left_goes_and_what_a_person_put_there_stays(fedfire, tmp_path):
    keep_pictures(tmp_path, "hall")
    (tmp_path / "site.toml").write_text('doubtful.folder = "doubts"')  # The camera is removed.
    state = tmp_path / "site-state"
    name = "hall-20260301T00h_frame_000000000.jpg"
    incident = next(state.glob("console/incidents/*"))
    verdict = f"examples/no_fire/{10:032x}"
    theirs = [tmp_path / "doubts/fire" / name, incident / "report.jpg", state / verdict / "a.jpg"]
    theirs += [state / "snapshots/hall.jpg", state / "examples/no_fire/ordinary/hall/day.jpg"]
    crashed = [state / f"snapshots/.{1:032x}.partial", incident.with_name("a" * 32) / "clip.mp4"]
    crashed += [state / f"examples/fire/{2:032x}/{2:032x}_frame_0.jpg"]
    for file in theirs + crashed:
        put(file, b"picture")
        os.utime(file, (1, 1))
    script = "import sys; sys.modules.update(torch=None); import fedfire.__main__"
    options = ["erase", "--config", tmp_path / "site.toml", "--camera", "hall", "--yes"]
    out = subprocess.check_output([sys.executable, "-c", script, *options], text=True)
    assert f"1 picture that someone has sorted into {tmp_path}/doubts/fire" in out
    assert {*contents(tmp_path)} == {
        *(*theirs, tmp_path / "site.toml", state / "console/history.sqlite"),
        state / "console/date.json",
        *state.glob(".lock"),
    }
    assert erase(fedfire, tmp_path, "--camera", "cellar", "--removed", "--yes")[0] == 0


def test_a_file_that_cannot_be_erased_is_reported_and_stops_nothing(fedfire, tmp_path, monkeypatch):
    def unlink(file, missing_ok=False, unlink=Path.unlink):
        if file.parent.name == "snapshots":
            raise PermissionError(13, "Permission denied", str(file))
        unlink(file, missing_ok)

    needles = [needle for of_hour in keep_pictures(tmp_path, "hall") for needle in of_hour]
    damaged = tmp_path / "cache/features-1" / f"{'a' * 64}.sqlite"
    put(damaged, needles[0])
    monkeypatch.setattr(Path, "unlink", unlink)
    status, _, err = erase(fedfire, tmp_path, "--everything", "--yes")
    assert (status, err.count("Permission denied")) == (1, 1)
    assert {file.parent.name for file in holders(tmp_path, needles)} == {"snapshots"}


def test_an_image_that_is_erased_while_its_features_are_extracted_gets_none(tmp_path):
    def features(pixels):
        Path(image.path).unlink()
        return extract(pixels)

    keep_ordinary(tmp_path / "examples", 1)
    (image,) = catalogue([tmp_path / "examples"]).images
    backbone = Backbone(WEIGHTS)
    extract = backbone.features
    backbone.features = features
    vector = cached_features(backbone, [image])[0, 0]
    assert holders(tmp_path / "cache", [vector.tobytes(), image.sha256.encode()]) == []


class Burning(Scene):
    """With noise of its own, so that no two cameras send the same bytes."""

    def __init__(self):
        super().__init__()
        self._random = np.random.default_rng(next(SEEDS))
        self.is_burning = True


def retained(broker):
    """What a new subscriber gets. Its own message comes after all of that."""
    with Subscriber(broker, os.urandom(8).hex()) as heard:
        heard.publish("last", "word")
        wait_for(lambda: heard.last("last"))
        return {message.topic: message.payload for message in heard.messages if message.retain}


@pytest.mark.slow
def test_a_running_watch_forgets_and_goes_on_and_the_switches_hold_pictures_back(fedfire, tmp_path):
    def judge(camera):
        """Gives the incident, and the picture that went out with it."""
        alarm = wait_for(lambda: site.logged("alarm", camera=camera))[0]
        wait_for(lambda: api.get(f"/incidents/{alarm['id']}/snapshot.jpg").is_success)
        api.ask(f"POST /incidents/{alarm['id']}/verdict", verdict="real")
        wait_for((site.state / "examples/fire" / alarm["id"] / "example.json").exists)
        return alarm["id"], wait_for(lambda: heard.last(topic.format(camera)))

    def posted(incident):
        return wait_for(lambda: [event for event in site.posted if event["id"] == incident])[0]

    topic = "fedfire/depot/cameras/{}/snapshot"
    entity = "homeassistant/image/fedfire_depot_yard/snapshot/config"
    with ExitStack() as stack:
        (tmp_path / "broker").mkdir()
        broker = stack.enter_context(Broker(tmp_path / "broker"))
        heard = stack.enter_context(Subscriber(broker))
        mqtt = f'mqtt = {{ host = "127.0.0.1", port = {broker.port} }}'
        site = Site(tmp_path, mqtt, scene=Burning)
        site.hook_status = 503  # From the start, so that the alarms wait in the outbox.
        api = stack.enter_context(site).sign_in(stack.enter_context(site.client()))
        (hall, hall_jpeg) = judge("hall")
        (yard, yard_jpeg) = judge("yard")
        frame = api.get(f"/incidents/{hall}/snapshot.jpg").content
        site.scenes["hall"].breakage = "dead"  # Its alarm stays on.

        assert erase(fedfire, tmp_path, "--camera", "hall", "--yes")[0] == 0
        wait_for(lambda: not [*site.state.glob("erasures/*")])
        assert holders(site.state, [hall_jpeg, frame]) == []
        assert holders(site.state, [yard_jpeg])
        pictures = {name: retained(broker).get(topic.format(name)) for name in ("hall", "yard")}
        assert pictures == {"hall": None, "yard": yard_jpeg}
        standing = {
            incident["id"]: incident["frames"] for incident in api.ask("GET /state")["standing"]
        }
        assert (standing[hall], bool(standing[yard])) == ([], True)
        assert "erased" in [entry["what"] for entry in api.ask("GET /activity")["activity"]]
        assert entity in retained(broker)

        text = site.config.read_text().replace(" }", ", snapshots = false }", 1)
        site.config.write_text(text + "snapshots = false\n")
        site.watch.process.send_signal(signal.SIGHUP)
        site.watch.until_it_says("Reloaded")
        wait_for(lambda: heard.last(topic.format("yard")) == b"")
        wait_for(lambda: not {entity, topic.format("yard")} & retained(broker).keys())
        site.hook_status = 200
        count = len(heard.messages)
        assert "snapshot_jpeg" not in posted(yard) | posted(hall)
        test = api.ask("POST /test")["id"]
        assert "snapshot_jpeg" not in posted(test)
        wait_for(lambda: test in [event["id"] for event in heard.events()])
        assert not any(message.payload.startswith(JPEG) for message in heard.messages[count:])
        site.stop()  # It then saves the clips that it has been gathering.
    assert holders(site.state, [hall_jpeg, frame]) == []
    assert [*site.state.glob(f"console/incidents/{hall}/*")] == []
    assert (site.state / f"console/incidents/{yard}/clip.mp4").exists()
