"""An idle site says next to nothing, stays present, and still hears of a campaign."""

from contextlib import closing
from types import SimpleNamespace

import pytest

from fedfire.federation.admin.commands import sign_command
from fedfire.federation.fixed.calls import ServerClient, Topic
from fedfire.federation.fixed.check_ins import CheckIns, RetryPause
from fedfire.federation.members.status import Presence
from fedfire.federation.state.charter import AdminCommand
from tests.support.services import wait_for


class CountingClient(ServerClient):
    def __init__(self, bundle):
        super().__init__(bundle, {})
        self.topics = []

    def call(self, topic, content=b""):
        self.topics.append(topic)
        return super().call(topic, content)


@pytest.fixture
def site(idle, monkeypatch):
    monkeypatch.setattr("fedfire.federation.fixed.check_ins._LOOK_SECONDS", 0.05)
    idle.client = CountingClient(idle.site)
    idle.is_ready = False
    idle.looks = 0

    def presence(campaign):
        idle.looks += 1
        return Presence.of(idle.site, campaign, ready=idle.is_ready, backbone=None)

    with closing(CheckIns(idle.client, presence)) as idle.check_ins:
        idle.check_ins.start()
        wait_for(lambda: Topic.WAIT in idle.client.topics)
        yield idle


def test_it_checks_in_only_when_either_side_has_news(site):
    looks = site.looks
    wait_for(lambda: site.looks > looks + 10)
    assert site.client.topics == [Topic.CHECK_IN, Topic.WAIT]

    site.is_ready = True
    wait_for(lambda: site.handler.present()["node-0"].ready)
    site.handler.obey(sign_command(site.admin, AdminCommand(serial=1, action="start")))
    wait_for(lambda: site.check_ins.status.training)


def test_a_waiting_site_is_present_although_it_is_silent(site):
    check_in = site.handler._check_ins["node-0"]
    check_in.heard_at -= 3600
    wait_for(lambda: "node-0" in site.handler.present())
    assert site.handler._check_ins["node-0"] is check_in


def test_a_server_that_has_forgotten_the_site_is_told_again(site):
    site.handler._check_ins.clear()
    wait_for(lambda: "node-0" in site.handler.present())
    assert site.client.topics.count(Topic.CHECK_IN) == 2


def test_a_month_of_failures_takes_few_attempts_and_a_short_outage_delays_little(monkeypatch):
    now = 0.0
    clock = SimpleNamespace(monotonic=lambda: now)
    monkeypatch.setattr("fedfire.federation.fixed.check_ins.time", clock)
    pause = RetryPause()
    pauses = []
    while now < 30 * 86400:
        pauses.append(pause.after_failure())
        now += pauses[-1]
    assert max(pauses[:20]) == 2
    assert len(pauses) < 15_000
