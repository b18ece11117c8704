"""What a site says of its lessons and its watch, and when that begins a campaign."""

import shutil
import time

import pytest

from fedfire.core.storage import write_record
from fedfire.data.dataset.verdicts import remove_example
from fedfire.federation.admin.doctor import Doctor
from fedfire.federation.members.bundle import Bundle
from fedfire.federation.members.local_work import Site, with_privacy
from fedfire.federation.members.readiness import should_begin
from fedfire.federation.members.status import Presence
from fedfire.federation.members.watch_report import REPORT_FILE, WatchReport, WatchSummary
from fedfire.privacy.accounting import PrivacyChoice
from fedfire.rounds.record import RoundRecord
from fedfire.training.tasks.site_data import SiteData
from tests.support.federation import Federation
from tests.support.footage import frame_of, keep_ordinary, keep_verdict
from tests.support.tiny import tiny_dataset, tiny_settings

RUNNING = WatchSummary(state="running", cameras=1, working_cameras=1)


@pytest.fixture
def nodes(tmp_path, monkeypatch):
    monkeypatch.setattr("fedfire.federation.members.lessons._MIN_SECONDS_BETWEEN_LOOKS", 0)
    monkeypatch.setattr("fedfire.federation.members.lessons._MAX_SHARE_OF_TIME", float("inf"))
    return Federation(tmp_path, tiny_dataset(tmp_path), tiny_settings(nodes=4))


@pytest.fixture(scope="module")
def unchanging_bundle(tmp_path_factory):
    folder = tmp_path_factory.mktemp("four")
    return Bundle(Federation(folder, tiny_dataset(folder), tiny_settings(nodes=4)).bundle(0))


@pytest.fixture
def examples(tmp_path):
    keep_ordinary(tmp_path / "examples", 3)
    return tmp_path / "examples"


def site_on(bundle, data, epsilon="none"):
    return Site(with_privacy(Bundle(bundle), PrivacyChoice.of(epsilon), data), data, None)


def report(bundle, **changes):
    watch = RUNNING.model_copy(update=changes)
    write_record(bundle / REPORT_FILE, WatchReport(time=time.time(), watch=watch))


def has_news(site):
    site.look_for_news()
    return site.presence(0).has_news


def end_campaign(site, bundle, number, admitted=("node-0",)):
    record = RoundRecord(round=number, admitted=admitted, rejected={})
    Bundle(bundle).campaign_folder(number).append(record)
    site.publish(Bundle(bundle).state_machine.genesis().with_control(campaign=number))


def test_a_verdict_is_news_until_a_campaign_has_had_it(nodes, examples):
    bundle = nodes.bundle(0)
    data = SiteData([], [examples])
    site = site_on(bundle, data)
    assert has_news(site) is False
    keep_verdict(examples, frame_of(1))
    assert has_news(site)

    end_campaign(site, bundle, 1, admitted=["node-1"])
    assert has_news(site)
    end_campaign(site, bundle, 2)
    keep_ordinary(examples, 5)
    assert has_news(site) is has_news(site_on(bundle, data)) is False

    keep_verdict(examples, frame_of(2), number=2)
    end_campaign(site, bundle, 3)
    remove_example(examples, f"{2:032x}")
    assert has_news(site)


def test_a_verdict_during_a_campaign_stays_news_even_across_a_restart(nodes, examples):
    bundle = nodes.bundle(0)
    data = SiteData([], [examples])
    site_on(bundle, data).get_ready(1, None)
    keep_verdict(examples, frame_of(1))
    restarted = site_on(bundle, data)
    end_campaign(restarted, bundle, 1)
    assert has_news(restarted)


def test_a_labelled_image_is_news_too(nodes, tmp_path):
    site = site_on(nodes.bundle(0), SiteData([tmp_path / "scenes"]))
    end_campaign(site, nodes.bundle(0), 1)
    assert has_news(site) is False
    frame_of(1).save(tmp_path / "scenes/no_fire/new.png")
    assert has_news(site)


def test_a_private_site_says_the_same_whatever_it_has_judged_or_refused(nodes, examples):
    bundle = nodes.bundle(0)
    site = site_on(bundle, SiteData([], [examples]), epsilon="4")
    said = set()
    fates = [{}, {"has_refused": True}, {"obstacle": "pictures"}, {"model": "a" * 64}]
    fates.append({"faults": 1})
    for number, fate in enumerate(fates):
        report(bundle, **fate)
        site.look_for_news()
        site.get_ready(number, None)
        said.add(site.presence(0).model_dump_json(exclude={"clock"}))
        keep_verdict(examples, frame_of(number), number=number)
    assert len(said) == 1
    assert site.presence(0).has_news is None


def test_a_site_whose_watch_is_off_or_cannot_adopt_is_not_ready(nodes, examples):
    bundle = nodes.bundle(0)
    data = SiteData([], [examples])
    site = site_on(bundle, data)

    def verdicts():
        findings = Doctor(Bundle(bundle), lambda: nodes.console, data).findings()
        (finding,) = (finding for finding in findings if finding.check == "watch")
        return site.presence(0).watch.can_adopt, finding.passed, finding.text

    no_watch = "node-0 raises no alarms: its watch has stopped, or has no camera yet."
    assert verdicts() == (False, False, no_watch)
    report(bundle, obstacle="pictures")
    assert verdicts()[:2] == (False, False)
    assert "set held-out" in verdicts()[2]
    report(bundle)
    assert verdicts()[:2] == (True, True)


QUIET = {"has_news": False}
NEWS = {"has_news": True}
PRIVATE = {"has_news": None}


@pytest.mark.parametrize(
    ("sites", "begins"),
    [
        ([QUIET] * 4, False),
        ([NEWS, QUIET, QUIET], True),
        ([PRIVATE, QUIET, QUIET, QUIET | {"ready": False}], True),
        ([NEWS, NEWS], False),
        ([NEWS, NEWS, NEWS | {"ready": False}], False),
        ([NEWS, NEWS, NEWS | {"error": "It has no images."}], False),
        ([PRIVATE | {"watch": RUNNING.stopped()}, QUIET, QUIET], False),
        ([NEWS | {"watch": WatchSummary(state="running", obstacle="disk")}, QUIET, QUIET], False),
        ([NEWS | {"model": None}, QUIET, QUIET], False),
    ],
)
def test_a_campaign_needs_enough_sites_and_a_ready_one_that_may_teach(
    unchanging_bundle, sites, begins
):
    bundle = unchanging_bundle
    usual = Presence.of(bundle, 1, ready=True, backbone=None).model_copy(update={"model": "here"})
    present = {f"node-{n}": usual.model_copy(update=site) for n, site in enumerate(sites)}
    federation = bundle.state_machine.genesis().with_control(campaign=1)
    assert should_begin(federation, present) is begins


def test_stray_files_among_the_campaigns_keep_none_from_being_pruned(nodes):
    bundle = nodes.bundle(0)
    campaigns = bundle / "state/campaigns"
    campaigns.mkdir(parents=True)
    for name in ("000000", ".DS_Store", "notes.txt"):
        (campaigns / name).touch()
    site = site_on(bundle, SiteData([bundle / "data"]))
    for number in range(1, 8):
        end_campaign(site, bundle, number)
    shutil.copytree(campaigns / "000007", campaigns / "000007 copy")
    end_campaign(site, bundle, 8)
    assert sorted(path.name for path in campaigns.glob("00000[1-9]")) == [
        f"{number:06}" for number in range(4, 9)
    ]
