"""What `federation status` and the console say of each site, and of its watch."""

import json
import re
import shutil
import time
from contextlib import contextmanager

import pytest
from PIL import Image
from pydantic import ValidationError

from fedfire.core.errors import FedfireError
from fedfire.core.storage import write_record
from fedfire.federation.admin.diagnosis import why_stuck
from fedfire.federation.admin.summary import summarize
from fedfire.federation.members.bundle import Bundle
from fedfire.federation.members.routes import ROUTES_FILE, SiteRoutes, saved_routes
from fedfire.federation.members.status import Status
from fedfire.federation.members.watch_report import REPORT_FILE, WatchReport, WatchSummary
from fedfire.federation.state.protocol import PROTOCOL
from tests.support.cameras import http_server, jpeg
from tests.support.federation import Federation, summarize_federation
from tests.support.fixed import Fixed, wait
from tests.support.superlink import free_port
from tests.support.tiny import RELEASED, tiny_dataset, tiny_settings
from tests.support.watching import Watching

MODEL = "ab" * 32
RUNNING = {"state": "running", "model": MODEL, "cameras": 3, "working_cameras": 3}


@contextmanager
def two_sites(topology, tmp_path):
    """Gives the folder of their bundles, and a function that kills one."""
    dataset = tiny_dataset(tmp_path)
    settings = tiny_settings(nodes=2, rounds=1, rotate=topology == "rotating")
    if topology == "rotating":
        with Federation(tmp_path, dataset, settings) as nodes:
            yield nodes.launch().folder, nodes.kill
    else:
        with Fixed(tmp_path / "federation", dataset, settings) as members:
            members.launch("server", "node-0", "node-1")
            yield members.folder, lambda number: members.kill(f"node-{number}")


def sites_seen_by(bundle):
    try:
        return {site.name: site for site in summarize_federation(bundle).sites}
    except FedfireError:
        return {}


def await_health(bundle, *expected):
    wait(lambda: tuple(site.health for site in sites_seen_by(bundle).values()) == expected)


def row_of(name, output):
    return re.split(" {2,}", re.search(rf"^{name}  .*", output, re.MULTILINE)[0])


@pytest.mark.parametrize("topology", ["rotating", "fixed"])
@pytest.mark.slow
def test_a_sites_cameras_and_model_reach_the_others(topology, fedfire, tmp_path):
    def report(age=0, **changes):
        watch = WatchSummary(**RUNNING | changes)
        write_record(
            folder / "node-0" / REPORT_FILE, WatchReport(time=time.time() - age, watch=watch)
        )

    with two_sites(topology, tmp_path) as (folder, _):
        await_health(folder / "node-1", "ready", "ready")
        report(working_cameras=0)
        await_health(folder / "node-1", "all cameras down", "ready")
        shown = fedfire("federation", "status", folder / "admin")[1]
        assert {"all cameras down", "0 of 3", MODEL[:12]} < set(row_of("node-0", shown))
        assert {"ready", "no watch"} < set(row_of("node-1", shown))
        assert "node-0 raises no alarms" in shown

        report(age=100)
        await_health(folder / "node-1", "watch stopped", "ready")
        report()
        await_health(folder / "node-0", "ready", "ready")
        await_health(folder / "admin", "ready", "ready")  # A site knows of itself first.
        said = json.loads(fedfire("federation", "status", folder / "admin", "--json")[1])
        assert said["node-0"]["watch"] == RUNNING | {"faults": 0}
        assert summarize_federation(folder / "node-1").topology == topology


@pytest.mark.slow
def test_a_real_watch_is_seen_from_another_site_and_its_camera_is_not(fedfire, tmp_path):
    picture = Image.open(RELEASED / "scenes/fire/scene-0000.png").convert("RGB")
    is_on = True

    def camera(request):
        request.reply(*((200, jpeg(picture)) if is_on else (503,)))

    with two_sites("rotating", tmp_path) as (folder, kill), http_server(camera) as address:
        assert fedfire("federation", "start", folder / "admin", "--wait")[0] == 0
        config = tmp_path / "site.toml"
        config.write_text(
            f'cameras.kitchen = {{ source = "{address}/kitchen.jpg", dead-seconds = 2 }}'
        )
        model = Bundle(folder / "node-1").campaign_folder(1).summary().model_sha256
        seen = WatchSummary(state="running", model=model, cameras=1, working_cameras=1)
        with Watching(folder / "node-0", "--config", config):
            wait(lambda: seen in [site.watch for site in sites_seen_by(folder / "node-1").values()])
            is_on = False
            await_health(folder / "node-1", "all cameras down", "ready")
            said = fedfire("federation", "status", folder / "node-1", "--json")[1]
        await_health(folder / "node-1", "watch stopped", "ready")
        kill(0)
        await_health(folder / "node-1", "no answer", "ready")
    assert "kitchen" not in said
    assert address.removeprefix("http://") not in said


@pytest.mark.slow
def test_a_site_is_asked_as_its_node_was_told_to_listen_and_to_reach_its_peer(tmp_path):
    """Nothing answers at either advertised address."""
    settings = tiny_settings(nodes=2, rotate=True)
    with Federation(tmp_path, tiny_dataset(tmp_path), settings) as nodes:
        first, second = (f"127.0.0.1:{free_port()}" for _ in range(2))
        nodes.launch(0, options=["--listen", first, "--peer", f"node-1={second}"])
        nodes.launch(1, options=["--listen", second, "--peer", f"node-0={first}"])
        await_health(nodes.bundle(0), "ready", "ready")
        with pytest.raises(FedfireError, match="No node answers"):
            summarize_federation(nodes.admin)


def test_stored_routes_open_and_damaged_ones_are_left_out(tmp_path):
    file = tmp_path / ROUTES_FILE
    file.parent.mkdir()
    shutil.copy(RELEASED.parent / "0.2.0" / "routes.json", file)
    expected = SiteRoutes(peers={"barn": "192.168.1.11:7450"}, local="127.0.0.1:7450")
    assert saved_routes(Bundle(tmp_path)) == expected
    file.write_text("{")
    assert saved_routes(Bundle(tmp_path)) == SiteRoutes()


STANDING = {
    "address": "mill:7450",
    "key": "",
    "votes": True,
    "may_coordinate": True,
    "evicted": False,
    "trains": True,
    "last_contact": 0,
}
STATUS = {
    **dict.fromkeys(["campaign", "clock", "committed", "round", "orders"], 0),
    **dict.fromkeys(["replies_needed", "updates_needed", "timeout"], 1),
    **dict.fromkeys(["versions", "state_sha256", "coordinator"], ""),
    "ready": True,
    "node": "mill",
    "newest_rules": PROTOCOL,
    "watch": {"state": "none"},
    "training": False,
    "upgrade": None,
}


def summary_from(standing=(), **claims):
    """Of a federation whose only answer is this one."""
    answer = json.dumps(STATUS | {"standings": {"mill": STANDING | dict(standing)}} | claims)
    return summarize(Bundle(RELEASED / "bundle"), {"mill": Status.model_validate_json(answer)})


@pytest.mark.parametrize(
    ("claims", "health"),
    [
        ({}, "ready"),
        ({"watch": RUNNING}, "ready"),
        ({"watch": RUNNING | {"working_cameras": 2}}, "cameras down"),
        ({"watch": RUNNING | {"faults": 1}}, "watch faults"),
        ({"watch": RUNNING | {"cameras": 0, "working_cameras": 0}}, "all cameras down"),
        ({"watch": {"state": "stopped"}, "ready": False}, "starting, watch stopped"),
        ({"watch": {"state": "stopped"}, "trouble": "No images."}, "no images, watch stopped"),
        ({"watch": RUNNING | {"obstacle": "pinned"}}, "cannot adopt"),
        ({"watch": RUNNING | {"has_refused": True}}, "model refused"),
        ({"standing": {"evicted": True}}, "evicted"),
    ],
)
def test_no_condition_hides_another(claims, health):
    assert summary_from(**claims).sites[0].health == health


@pytest.mark.parametrize(
    "watch",
    [
        "running",
        RUNNING | {"state": "<b>fine</b>"},
        RUNNING | {"model": "\x1b[2J"},
        RUNNING | {"working_cameras": 4},
        RUNNING | {"working_cameras": -1},
        RUNNING | {"cameras": 10**30},
    ],
)
def test_a_senseless_report_of_a_watch_costs_only_itself(watch):
    (site,) = summary_from(watch=watch, committed=7).sites
    assert (site.health, site.watch, site.block) == (
        "watch unknown",
        WatchSummary(state="unknown"),
        7,
    )


def test_whatever_a_member_says_is_short_and_printable():
    text = "\x1b[2J\u202e\n" * 10_000
    texts = dict.fromkeys(["versions", "trouble", "abstaining", "coordinator", "failure"], text)
    standing = {"reason": text, "version": text, "weight": 1e308, "last_contact": -1e308}
    summary = summary_from(standing, training=True, **texts)
    (site,) = summary.sites
    for shown in (summary.stuck, summary.coordinator, site.version, *site.notes):
        assert shown.isprintable()
        assert len(shown) < 700
    assert len(f"{site.weight:f}{site.last_contact:f}") < 40


@pytest.mark.parametrize(
    "claims",
    [
        {"round": 10**100},
        {"standing": {"address": "unix:/run/socket"}},
        {"standings": {"<b>": STANDING}},
        {"standings": {f"site-{n}": STANDING for n in range(1001)}},
    ],
)
def test_a_status_beyond_the_limits_is_refused(claims):
    with pytest.raises(ValidationError):
        summary_from(**claims)


def test_a_node_of_another_protocol_stops_nothing_until_its_vote_is_needed():
    standings = {f"node-{n}": dict(STANDING) for n in range(4)}
    standings["node-3"]["other_protocol"] = PROTOCOL - 1
    status = Status.model_validate(STATUS | {"node": "node-1", "standings": standings})
    statuses = {"node-0": status, "node-1": status, "node-2": status, "node-3": None}
    bundle = Bundle(RELEASED / "bundle")
    summary = summarize(bundle, statuses)
    assert ([site.health for site in summary.sites], summary.stuck) == (
        ["ready", "ready", "ready", "other protocol"],
        None,
    )
    (note,) = summary.sites[3].notes
    assert note.endswith("upgrade fedfire on node-3.")
    assert summarize(bundle, statuses | {"node-0": None}).stuck == f"Nothing can commit: {note}"


@pytest.mark.parametrize("other_protocol", [None, PROTOCOL - 1])
def test_a_fixed_server_is_not_stuck_without_one_site_of_three(other_protocol):
    standings = {f"node-{n}": STANDING | {"other_protocol": other_protocol} for n in range(3)}
    facts = STATUS | {"standings": standings, "replies_needed": 2}
    statuses = {
        name: Status.model_validate(facts | {"node": name})
        for name in ("server", "node-0", "node-1")
    }
    assert why_stuck(statuses | {"node-2": None}) is None
