"""Real nodes with a budget."""

import json

import pytest

from fedfire.core.storage import exclusively, write_record
from fedfire.federation.members.bundle import Bundle
from fedfire.federation.members.local_work import Site, set_privacy_budget
from fedfire.federation.members.watch_report import REPORT_FILE, WatchReport, WatchSummary
from fedfire.privacy.accounting import Budget
from fedfire.training.tasks.site_data import SiteData
from tests.support.federation import Federation
from tests.support.fixed import Fixed, wait
from tests.support.tiny import tiny_dataset, tiny_settings


@pytest.fixture
def federation(tmp_path):
    return Federation(tmp_path, tiny_dataset(tmp_path), tiny_settings(nodes=2, rounds=2))


@pytest.mark.slow
def test_a_budget_adds_up_outlasts_a_wipe_and_ends_only_the_updates(federation):
    with federation:
        federation.launch(0, options=["--epsilon", "4", "--private-rounds", "3"]).launch(1)
        federation.command("start")
        first = federation.summary().privacy
        assert 3 < first.epsilon < 4
        assert federation.run(1).summary().privacy is None
        assert f"epsilon {first.epsilon:.3g} of 4" in federation.command("status")

        federation.wipe(0)
        federation.launch(0)
        federation.command("start")
        assert federation.summary(campaign=2).privacy.epsilon == 4
        rounds = federation.run(1, campaign=2).records()
        assert [own.admitted for own in rounds] == [["node-0", "node-1"], ["node-1"]]
        assert "node-0 sends no more updates" in federation.command("status")
        own = json.loads(federation.command("status", "--json"))["node-0"]
        assert own["privacy"] == {"epsilon": 4, "delta": 1e-5, "budget": 4, "rounds_left": 0}
        assert own["standings"]["node-0"]["votes"]


def test_a_private_site_tells_its_peers_nothing_of_its_files_or_its_watchs_choice(federation):
    path, watch = federation.bundle(0), WatchSummary(state="stopped", model="a" * 64, cameras=2)
    write_record(path / REPORT_FILE, WatchReport(time=0, watch=watch))
    (images := path / "images/fire").mkdir(parents=True)
    (images / "boardroom.jpg").write_text("no picture")

    def said():
        site = Site(Bundle(path), SiteData([images.parent]), None)
        site.get_ready(0, None)
        return site.presence(0).model_dump_json()

    assert ("boardroom" in said(), watch.model in said()) == (True, True)
    set_privacy_budget(Bundle(path), Budget(epsilon=4))
    assert ("boardroom" in said(), watch.model in said()) == (False, False)
    assert "its own log" in said()


def test_a_site_whose_ledger_is_damaged_abstains_and_says_so(federation):
    (path := federation.bundle(0)).joinpath("privacy.safetensors").write_text("damaged")
    set_privacy_budget(Bundle(path), Budget(epsilon=4))
    site = Site(bundle := Bundle(path), SiteData([path / "data"]), None)
    update = site.update(bundle.block_store.load().begin_campaign(0), was_there=False)
    assert (update.statement, update.payload, bool(update.signature)) == (b"", b"", True)
    assert "restore it" in site.presence(1).error


def test_a_budget_is_not_set_behind_a_running_nodes_back(federation, fedfire):
    with exclusively((path := federation.bundle(0)) / "state", ""):
        assert "stop it first" in fedfire("node", path, "--epsilon", 4)[2]
    assert "add --epsilon" in fedfire("node", path, "--delta", 1e-6)[2]
    assert not Bundle(path).privacy_ledger


@pytest.mark.slow
def test_a_private_site_trains_with_a_fixed_server(tmp_path):
    dataset = tiny_dataset(tmp_path)
    with Fixed(tmp_path / "f", dataset, tiny_settings(nodes=2, rounds=1), start=True) as federation:
        federation.launch("server")
        federation.launch("node-0", options=["--epsilon", "4"]).launch("node-1")
        wait(lambda: federation.run("node-0").is_finished)
    assert federation.run("server").records()[0].admitted == ["node-0", "node-1"]
    assert 0 < federation.run("node-0").summary().privacy.epsilon < 1
