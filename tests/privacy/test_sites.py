"""Real nodes, which are private unless they say otherwise."""

import json
import shutil

import pytest

from fedfire.core.storage import exclusively, write_record
from fedfire.data.dataset.prepare import prepare
from fedfire.federation.members.bundle import Bundle
from fedfire.federation.members.local_work import Site, with_privacy
from fedfire.federation.members.participant import member_config, open_member
from fedfire.federation.members.status import with_image_error, without_paths
from fedfire.federation.members.watch_report import REPORT_FILE, WatchReport, WatchSummary
from fedfire.privacy.accounting import PrivacyChoice
from fedfire.training.tasks.site_data import SiteData
from tests.support.federation import Federation
from tests.support.fixed import Fixed, wait
from tests.support.footage import keep_ordinary
from tests.support.tiny import RELEASED, tiny_dataset, tiny_settings


def site_on(path, *folders, **options):
    """As `fedfire node` makes it."""
    data = SiteData(folders or [path / "data"])
    return Site(with_privacy(Bundle(path), PrivacyChoice.of(**options), data), data, None)


def budget_of(site):
    privacy = site.presence(0).privacy
    return privacy and privacy.budget


def first_update(site, path):
    return site.update(Bundle(path).block_store.load().begin_campaign(0), was_there=False)


@pytest.fixture
def federation(tmp_path):
    return Federation(tmp_path, tiny_dataset(tmp_path), tiny_settings(nodes=2, rounds=2))


def test_only_a_trials_own_share_and_none_train_without_noise(federation, tmp_path):
    path = federation.bundle(0)
    scenes = tmp_path / "scenes"
    assert budget_of(site_on(path)) is None
    assert budget_of(site_on(path, scenes, epsilon="None")) is None
    assert budget_of(site_on(path, path / "data", scenes)) == 4
    assert budget_of(site_on(path, scenes, epsilon="2")) == 2
    assert budget_of(site_on(path, scenes, epsilon="none")) is None
    assert budget_of(site_on(path, delta=1e-6)) == 2
    assert budget_of(site_on(path)) == 2


def test_images_that_a_site_prepares_in_a_trials_place_are_private(federation, tmp_path):
    keep_ordinary(tmp_path / "own", 3)
    prepare([tmp_path / "own"], federation.bundle(0) / "data")
    assert budget_of(site_on(federation.bundle(0))) == 4


def test_an_earlier_releases_deployment_stays_a_trial(tmp_path):
    deployed = RELEASED.with_name("efe97e9") / "deployment/bundles/node-0"
    assert budget_of(site_on(shutil.copytree(deployed, tmp_path / "node"))) is None


def test_a_private_site_says_the_same_with_any_images_or_none(federation, tmp_path):
    path = federation.bundle(0)
    (tmp_path / "empty").mkdir()
    (tmp_path / "broken/fire").mkdir(parents=True)
    (tmp_path / "broken/fire/boardroom.jpg").write_text("no picture")

    said = set()
    for name in ("scenes", "empty", "broken"):
        site = site_on(path, tmp_path / name)
        update = first_update(site, path)
        presence = site.presence(1).model_dump_json(exclude={"clock"})
        said.add((presence, update.statement, len(update.payload)))
    assert len(said) == 1
    assert update.payload


@pytest.mark.parametrize("epsilon", [None, "none"])
def test_only_the_site_itself_hears_of_its_files(federation, epsilon, tmp_path):
    path = federation.bundle(0)
    watch = WatchSummary(state="stopped", model="a" * 64, cameras=2)
    write_record(path / REPORT_FILE, WatchReport(time=0, watch=watch))
    (tmp_path / "images/fire").mkdir(parents=True)
    (tmp_path / "images/fire/boardroom.jpg").write_text("no picture")
    Bundle(path).campaign_folder(1).path.mkdir(parents=True)
    (Bundle(path).campaign_folder(1).path / "summary.json").touch()

    site = site_on(path, tmp_path / "images", epsilon=epsilon)
    site.get_ready(0, None)
    presence = site.presence(1)
    said = presence.model_dump_json()
    assert ("boardroom" in said, tmp_path.name in said) == (False, False)
    assert presence.model == "state/campaigns/000001"
    assert (watch.model in said, bool(presence.error)) == (bool(epsilon), bool(epsilon))
    assert "boardroom" in with_image_error(presence, Bundle(path)).error

    site_on(path, tmp_path / "scenes", epsilon=epsilon).get_ready(0, None)
    assert with_image_error(presence, Bundle(path)) == presence


@pytest.mark.parametrize(
    ("text", "sent"),
    [
        ("/home/ann/state is damaged", "... is damaged"),
        ("No such file: '/srv/Board Room/1.jpg'", "No such file: '...'"),
        ('File "/opt/my fedfire/x.py", line 3', 'File "...", line 3'),
        ("it cannot check it (/var/lib/x is gone)", "it cannot check it (... is gone)"),
        ("2/3 at https://mill:7450/v1", "2/3 at https://mill:7450/v1"),
    ],
)
def test_other_members_get_an_error_without_its_paths(text, sent):
    assert without_paths(text) == sent


def test_a_site_whose_ledger_is_damaged_abstains_and_says_so(federation):
    path = federation.bundle(0)
    (path / "privacy.safetensors").write_text("damaged")
    site = site_on(path)
    update = first_update(site, path)
    assert (update.statement, update.payload, bool(update.signature)) == (b"", b"", True)
    assert "restore it" in site.presence(1).error


def test_a_ledger_that_is_deleted_under_a_running_node_stops_its_updates(federation):
    path = federation.bundle(0)
    bundle = with_privacy(Bundle(path), PrivacyChoice.of(4), SiteData([path / "data"]))
    (path / "privacy.safetensors").unlink()
    assert not open_member(member_config(bundle, None, path / "data", None)).client.has_update()


def test_a_wrong_budget_or_one_behind_a_running_nodes_back_changes_nothing(federation, fedfire):
    path = federation.bundle(0)
    with exclusively(path / "state", ""):
        assert "stop it first" in fedfire("node", path, "--epsilon", 4)[2]
    assert "leave them out" in fedfire("node", path, "--epsilon", "none", "--delta", 1e-6)[2]
    for wrong in ("off", "0", "inf", ""):
        assert "In the privacy budget" in fedfire("node", path, "--epsilon", wrong)[2]
    assert not Bundle(path).privacy_ledger


@pytest.mark.slow
def test_a_budget_adds_up_and_outlasts_a_wipe_and_the_site_goes_on(federation, tmp_path):
    own_images = ["--data", tmp_path / "scenes"]
    with federation:
        federation.launch(0, options=[*own_images, "--private-rounds", "3"]).launch(1)
        federation.command("start")
        assert 3 < federation.summary().privacy.epsilon < 4
        assert federation.run(1).summary().privacy is None
        assert "epsilon 4" in federation.command("status")

        federation.wipe(0)
        federation.launch(0, options=own_images)
        federation.command("start")
        assert federation.summary(campaign=2).privacy.epsilon == 4
        records = federation.run(1, campaign=2).records()
        assert [record.admitted for record in records] == [["node-0", "node-1"]] * 2
        statuses = federation.command("status", "--json")
        assert json.loads(statuses)["node-0"]["privacy"] == {
            "epsilon": 4,
            "delta": 1e-5,
            "budget": 4,
        }
        assert tmp_path.name not in statuses


@pytest.mark.slow
def test_a_fixed_servers_sites_are_private_unless_they_say_none(tmp_path):
    dataset = tiny_dataset(tmp_path)
    own_images = ["--data", tmp_path / "scenes"]
    with Fixed(tmp_path / "f", dataset, tiny_settings(nodes=2, rounds=1), start=True) as federation:
        federation.launch("server")
        federation.launch("node-0", options=own_images)
        federation.launch("node-1", options=[*own_images, "--epsilon", "none"])
        wait(lambda: federation.run("node-0").is_finished and federation.run("node-1").is_finished)
    assert federation.run("server").records()[0].admitted == ["node-0", "node-1"]
    assert 0 < federation.run("node-0").summary().privacy.epsilon < 1
    assert federation.run("node-1").summary().privacy is None


@pytest.mark.parametrize(("options", "rounds"), [([], 20), (["--set", "max-rounds=7"], 7)])
def test_a_campaign_from_a_model_lasts_as_long_as_a_first_budget(
    fedfire, tmp_path, options, rounds
):
    init = ["federation", "init", tmp_path / "f", "--nodes", 1, "--from", RELEASED / "finished"]
    assert fedfire(*init, *options)[0] == 0
    assert Bundle(tmp_path / "f/admin").charter.settings.max_rounds == rounds
