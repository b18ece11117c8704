"""Idle nodes hardly speak, and still wake each other for a command or a campaign."""

import pytest

from fedfire.federation.admin.diagnosis import why_stuck
from fedfire.federation.rotation.peer_status import peer_overview
from fedfire.federation.state.schedule import Schedule
from tests.cluster.machine import Machine
from tests.cluster.world import PATIENCE, Cluster

HOUR = 3600


@pytest.fixture
def sent(monkeypatch):
    """The size of each envelope that node-0 posts to a peer."""
    sizes = []
    post = Machine.post

    def counting(machine, name, envelope, tries):
        if machine.name == "node-0" != name:
            sizes.append(envelope.ByteSize())
        post(machine, name, envelope, tries)

    monkeypatch.setattr(Machine, "post", counting)
    return sizes


def rested(nodes=4, seed=0, **settings):
    """After a campaign and an hour."""
    cluster = Cluster(nodes, seed, rounds=2, **settings)
    cluster.run(2)
    cluster.start()
    cluster.run(HOUR)
    return cluster


def present_at(machine):
    return {
        name for name in machine.node.contacts.members if machine.node.contacts.is_present(name)
    }


@pytest.mark.parametrize("nodes", [2, 5])
def test_an_idle_node_sends_thirty_small_envelopes_an_hour_however_many_its_peers(sent, nodes):
    cluster = rested(nodes)
    sent.clear()
    cluster.run(HOUR)
    assert 26 <= len(sent) <= 34
    assert max(sent) < 100
    assert len(present_at(cluster["node-0"])) == nodes - 1
    assert why_stuck(cluster.admin.survey()) is None


@pytest.mark.parametrize("seed", range(3))
def test_a_campaign_after_a_rest_is_as_quick_and_leaves_nobody_out(seed):
    cluster = rested(seed=seed)
    began = cluster.now
    cluster.start()
    assert cluster.until(lambda: len(cluster.newest.control.results) == 2, 10)
    assert cluster.now - began < 10
    assert [len(record.admitted) for record in cluster.records[-2:]] == [4, 4]


def test_a_node_that_dies_at_rest_is_missed_and_holds_up_no_campaign():
    cluster = rested()
    cluster["node-1"].crash()
    cluster.run(15 * 60)
    assert present_at(cluster["node-0"]) == {"node-2", "node-3"}
    cluster["node-1"].boot()
    cluster.run(3)
    assert len(present_at(cluster["node-1"])) == len(present_at(cluster["node-0"])) == 3

    cluster.run(HOUR)
    cluster["node-2"].crash()
    cluster.start()
    assert cluster.until(lambda: len(cluster.newest.control.results) == 2, 60)


def test_a_campaign_that_has_lost_its_quorum_waits_quietly_and_then_goes_on(sent):
    cluster = Cluster(4, rounds=8)
    cluster.run(2)
    cluster.start()
    cluster.advance(2)
    cluster.sides = {"node-0": 1, "node-1": 1}
    cluster.run(HOUR)
    sent.clear()
    cluster.run(HOUR)
    assert len(sent) <= 34
    cluster.heal()
    assert cluster.until(lambda: cluster.newest.control.results, 15 * 60)


def test_news_of_a_site_reaches_its_resting_peers_at_once():
    cluster = rested()
    presence = '{"ready":true,"campaign":1,"clock":0,"versions":"9","newest_rules":4,"watch":{}}'
    cluster["node-1"].node.set_presence(presence.encode())
    cluster["node-2"].node.set_presence(b"no JSON")
    cluster.run(2)
    machine = cluster["node-0"]
    statuses = peer_overview(machine.node, machine.status()).statuses()
    assert (statuses["node-1"].versions, statuses["node-2"]) == ("9", None)


def test_one_members_wish_begins_a_campaign_only_when_one_is_due():
    cluster = rested()
    wish = cluster["node-3"].node.replica.want_campaign
    wish()
    cluster.run(60)
    assert cluster.newest.control.campaign == 1

    night = int(cluster["node-0"].time() + 600) % 86400
    cluster.admin.give_command("schedule", PATIENCE, schedule=Schedule(night=night))
    cluster.run(1200)
    assert cluster.newest.control.campaign == 1

    for _ in range(2):
        wish()
        cluster.run(60)
        assert [result.campaign for result in cluster.newest.control.results] == [1, 2]
