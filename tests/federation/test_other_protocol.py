"""Members of different protocols say so, take no part in each other's work, and keep running."""

import json
import shutil
from types import SimpleNamespace

import pytest
from PIL import Image

from fedfire.core.errors import FedfireError
from fedfire.federation.members.bundle import Bundle
from fedfire.federation.members.protocol_check import (
    PROTOCOL_HEADER,
    ProtocolMismatches,
    protocol_in,
)
from fedfire.federation.members.routes import save_routes
from fedfire.federation.members.watch_report import read_watch_summary
from fedfire.federation.state.protocol import OtherProtocolError
from tests.support.cameras import http_server, jpeg
from tests.support.federation import Federation, summarize_federation
from tests.support.fixed import Fixed, wait
from tests.support.superlink import free_port
from tests.support.tiny import RELEASED, tiny_dataset, tiny_settings
from tests.support.watching import Watching

NEWER = ["tests.support.other_protocol"]


def sentence(older, newer):
    return (
        f"{older} speaks an older protocol than {newer}, so they cannot work together; "
        f"upgrade fedfire on {older}."
    )


def failures(fedfire, bundle):
    findings = json.loads(fedfire("federation", "doctor", bundle, "--json")[1])
    return {finding["check"]: finding["text"] for finding in findings if finding["passed"] is False}


@pytest.mark.slow
def test_peers_of_two_protocols_commit_nothing_and_say_why(tmp_path, fedfire):
    settings = tiny_settings(nodes=2, rotate=True)
    expected = sentence("node-0", "node-1")
    with Federation(tmp_path, tiny_dataset(tmp_path), settings, start=True) as nodes:
        nodes.launch(0).launch(1, module=NEWER)
        nodes.wait(lambda: expected in nodes.log(0) and expected in nodes.log(1))

        summary = summarize_federation(nodes.bundle(0))
        assert (summary.sites[1].health, summary.sites[1].notes) == ("other protocol", [expected])
        assert summary.stuck == f"Nothing can commit: {expected}"
        assert summary.sites[1].last_contact is None
        assert expected in fedfire("federation", "status", nodes.admin)[1]
        assert failures(fedfire, nodes.admin)["versions"] == expected
        assert [process.poll() for process in nodes.processes.values()] == [None, None]

        nodes.kill(0)
        error = fedfire("federation", "start", nodes.admin)[2]
        assert error == f"Error: {sentence('this machine', 'node-1')}"
    assert (nodes.height(0), nodes.height(1)) == (0, 0)
    assert nodes.log(0).count(expected) == 1


@pytest.mark.slow
def test_a_server_refuses_a_newer_site_and_shows_it(tmp_path, fedfire):
    expected = sentence("the server", "node-0")
    with Fixed(
        tmp_path / "f", tiny_dataset(tmp_path), tiny_settings(nodes=1), start=True
    ) as members:
        members.launch("server").launch("node-0", module=NEWER)
        wait(lambda: expected in members.log("server") and expected in members.log("node-0"))

        summary = summarize_federation(members.admin)
        assert (summary.sites[0].health, summary.sites[0].notes) == ("other protocol", [expected])
        assert summary.campaign == 0
        assert failures(fedfire, members.admin)["versions"] == expected
        assert [process.poll() for process in members.processes.values()] == [None, None]


@pytest.mark.slow
def test_a_site_and_the_admin_are_told_of_a_newer_server(tmp_path, fedfire):
    expected = sentence("node-0", "the server")
    with Fixed(tmp_path / "f", tiny_dataset(tmp_path), tiny_settings(nodes=1)) as members:
        members.launch("server", module=NEWER).launch("node-0")
        wait(lambda: expected in members.log("node-0"))

        with pytest.raises(FedfireError) as error:
            summarize_federation(members.folder / "node-0")
        assert str(error.value) == expected
        assert failures(fedfire, members.folder / "node-0")["versions"] == expected
        assert sentence("admin", "the server") in fedfire("federation", "start", members.admin)[2]
        assert members.processes["node-0"].poll() is None
    assert not (Bundle(members.folder / "server").state_folder / "ledger").exists()


@pytest.mark.slow
def test_a_node_whose_charter_is_newer_says_so_and_waits(tmp_path, fedfire):
    with Federation(tmp_path, tiny_dataset(tmp_path), tiny_settings(nodes=2, rotate=True)) as nodes:
        charter = nodes.bundle(0) / "charter.json"
        charter.write_text(json.dumps(json.loads(charter.read_text()) | {"rules": 99}))
        nodes.launch(0).wait(lambda: "protocol 99" in nodes.log(0))
        assert nodes.log(0).strip() in fedfire("federation", "status", nodes.bundle(0))[2]
        assert nodes.log(0).strip() in "".join(fedfire("federation", "doctor", nodes.bundle(0))[1:])
    assert nodes.processes[0].returncode == 0  # It was still waiting when it was stopped.
    assert nodes.log(0).count("\n") == 1


def test_a_history_that_cannot_be_continued_is_named_instead_of_the_silence(tmp_path, fedfire):
    bundle = shutil.copytree(RELEASED / "bundle", tmp_path / "bundle")
    closed = {
        name: f"127.0.0.1:{free_port()}" for name in Bundle(bundle).charter.validators.members
    }
    save_routes(Bundle(bundle), closed)
    with pytest.raises(OtherProtocolError, match="federation recover") as error:
        summarize_federation(bundle)
    for command in ("status", "doctor"):
        assert fedfire("federation", command, bundle) == (1, "", f"Error: {error.value}")


@pytest.mark.slow
def test_the_watch_of_a_bundle_of_another_protocol_goes_on_watching(tmp_path):
    bundle = shutil.copytree(RELEASED / "bundle", tmp_path / "bundle")
    charter = bundle / "charter.json"
    charter.write_text(json.dumps(json.loads(charter.read_text()) | {"rules": 99}))
    picture = jpeg(Image.open(RELEASED / "scenes/fire/scene-0000.png").convert("RGB"))
    with http_server(lambda request: request.reply(200, picture)) as address:
        config = tmp_path / "site.toml"
        config.write_text(f'cameras.hall.source = "{address}/hall.jpg"')
        with Watching(bundle, "--config", config):
            wait(lambda: read_watch_summary(bundle).working_cameras)
            assert read_watch_summary(bundle).state == "running"


def test_a_mismatch_that_is_noted_again_while_it_is_logged_is_logged_once(monkeypatch):
    mismatches = ProtocolMismatches("node-0")
    logged = []

    def warn(_, message):
        logged.append(message)
        if len(logged) == 1:
            mismatches.note("node-1", 99)

    log = SimpleNamespace(warning=warn)
    monkeypatch.setattr("fedfire.federation.members.protocol_check.log", log)
    mismatches.note("node-1", 99)
    assert logged == [sentence("node-0", "node-1")]


@pytest.mark.parametrize("header", [{}, {PROTOCOL_HEADER: "four"}, {PROTOCOL_HEADER: "-4"}])
def test_a_call_that_names_no_protocol_is_older_than_any(header):
    assert protocol_in(header) == 0
