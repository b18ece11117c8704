"""Stories of crashes, partitions and changing members. Every commit is held to the invariants."""

import pytest

from fedfire.core.errors import FedfireError
from fedfire.federation.admin.commands import sign_command
from fedfire.federation.admin.diagnosis import view, why_stuck
from fedfire.federation.rotation.consensus.audit import audit
from fedfire.federation.rotation.consensus.votes import Step
from fedfire.federation.state.charter import AdminCommand
from fedfire.federation.state.signing import key_text
from fedfire.rounds.participation import quorum
from tests.cluster.world import Cluster


def idle(nodes, **options):
    cluster = Cluster(nodes, **options)
    cluster.run(3)
    return cluster


def training(nodes=5, **options):
    cluster = idle(nodes, **options)
    cluster.start()
    cluster.advance(2)
    return cluster


def trains_with(cluster, names):
    if not cluster.newest.control.is_training:
        cluster.start()
    cluster.advance(8)
    return cluster.records[-1].admitted == sorted(names)


def wipe(cluster, name):
    cluster[name].wipe()
    cluster[name].boot()


def change_key(cluster, name, address=None):
    machine = cluster[name]
    key = cluster.new_key()
    cluster.seat(name, key_text(key.public_key()), address or machine.address)
    machine.crash()
    machine.take_key(key)
    machine.address = address or machine.address
    machine.boot()
    cluster.run(3)


@pytest.mark.parametrize("writes", range(7))
def test_the_coordinator_loses_power_at_each_write(writes):
    cluster = training()
    coordinator = cluster[cluster.newest.succession[1]]
    coordinator.writes_left = writes
    cluster.advance(6)
    assert coordinator.boots == 1
    cluster.advance(2, list(cluster.machines))


def test_all_restart_then_one_is_wiped_and_takes_a_snapshot():
    cluster = training()
    for step in ("crash", "boot"):
        for machine in cluster.honest:
            getattr(machine, step)()
    cluster.advance(34)
    wipe(cluster, "node-3")
    assert trains_with(cluster, cluster.machines)
    assert audit(cluster["node-3"].store).first == 32


def test_four_of_five_go_on_and_three_wait():
    cluster = training()
    cluster.sides = {"node-4": 1}
    cluster.advance(6, ["node-0"])
    assert cluster["node-4"].node.federation.height <= cluster.newest.height - 5
    cluster.sides = {"node-3": 1, "node-4": 1}
    cluster.run(20)
    at_the_split = cluster.newest.height
    cluster.run(60)
    assert cluster.newest.height == at_the_split
    assert "node-0 does not hear node-3 and node-4" in why_stuck(cluster.admin.survey())
    cluster.heal()
    cluster.advance(2)
    assert why_stuck(cluster.admin.survey()) is None


@pytest.mark.parametrize("founders", [3, 4, 5])
def test_a_founder_votes_on_a_block_that_came_before_it_had_heard_its_peers(founders, monkeypatch):
    """A block is sent once, so a bare quorum that dropped it would wait out the whole timeout."""
    cluster = Cluster(founders, timeout=120)
    names = cluster.newest.succession
    coordinator = names[0]
    running = names[: quorum(founders)]
    last = running[-1]
    reach = cluster.reach

    def among_the_running(caller, name, address):
        return reach(caller, name, address) if {caller.name, name} <= set(running) else None

    def last_hears_only_the_coordinator(caller, name, address):
        is_cut = name == last and caller.name != coordinator
        return None if is_cut else among_the_running(caller, name, address)

    monkeypatch.setattr(cluster, "reach", last_hears_only_the_coordinator)
    cluster.run(2)
    start = AdminCommand(serial=1, action="start")
    assert cluster[coordinator].on_submit(sign_command(cluster.admin.bundle, start))
    cluster.run(2)
    assert cluster.newest.height == 0

    monkeypatch.setattr(cluster, "reach", among_the_running)
    cluster.advance(1, running, seconds=3)


@pytest.mark.parametrize(("founders", "joining"), [(1, 1), (2, 1), (3, 2), (4, 2)])
def test_sites_join_before_any_of_them_is_started(founders, joining):
    cluster = idle(founders)
    newcomers = [cluster.join(f"node-{founders + n}") for n in range(joining)]
    assert trains_with(cluster, list(cluster.machines)[:founders])
    for machine in newcomers:
        machine.boot()
    assert cluster.until(lambda: len(cluster.newest.validators.voters) == founders + joining, 5)
    assert trains_with(cluster, cluster.machines)


@pytest.mark.parametrize(("nodes", "wiped"), [(2, [0]), (3, [0]), (3, [1, 2]), (5, [0, 1, 2])])
def test_wipes_of_an_idle_federation_pass(nodes, wiped):
    cluster = idle(nodes)
    cluster.reinstate("node-0")
    for number in wiped:
        wipe(cluster, f"node-{number}")
        cluster.run(30)
    assert trains_with(cluster, cluster.machines)


def test_a_dead_site_among_four_is_replaced():
    cluster = idle(4)
    cluster["node-3"].crash()
    cluster.join("node-4").boot()
    cluster.run(30)
    assert trains_with(cluster, ["node-0", "node-1", "node-2", "node-4"])


def test_a_revocation_that_would_leave_no_quorum_is_refused():
    cluster = idle(4)
    cluster["node-3"].crash()
    with pytest.raises(FedfireError, match=r"nothing could commit.*node-3 cannot vote"):
        cluster.revoke("node-0")


def test_new_and_wiped_nodes_find_a_federation_whose_founders_are_all_replaced():
    cluster = idle(4)
    for number in range(4):
        change_key(cluster, f"node-{number}", f"moved-{number}:1")
    cluster.join("node-4").boot()
    cluster.run(10)
    cluster["node-0"].checkpoint = None  # As in a bundle that is read-only.
    wipe(cluster, "node-0")
    cluster.run(10)
    assert trains_with(cluster, cluster.machines)


def test_a_join_that_only_one_node_saw_committed_outlasts_its_wipe():
    cluster = idle(3)
    cluster.upgrade()
    cluster.run(3)
    only = cluster["node-1"]
    before = cluster.newest.height

    def post_until_it_precommits(name, envelope, tries, post=only.post):
        steps = [vote.step for vote in envelope.votes if vote.height > before]
        if Step.PRECOMMIT not in steps and envelope.committed == before:
            post(name, envelope, tries)

    only.post = post_until_it_precommits
    with pytest.raises(FedfireError, match="not yet committed"):
        cluster.join("node-3")
    assert [m.node.federation.height - before for m in cluster.honest if m.node] == [0, 1, 0]
    del only.post
    wipe(cluster, "node-1")
    cluster["node-3"].boot()
    cluster.run(60)
    assert trains_with(cluster, cluster.machines)


def test_a_node_that_has_its_new_key_too_early_casts_no_vote_with_it():
    cluster = training(4)
    machine = cluster["node-0"]
    key = cluster.new_key()
    machine.crash()
    cluster.seat("node-0", key_text(key.public_key()), machine.address)
    machine.take_key(key)
    machine.boot()
    assert "not a member's" in machine.node.replica.why_silent()
    assert trains_with(cluster, cluster.machines)
    audit(machine.store)


def test_a_command_commits_while_no_round_can():
    cluster = training(4, byzantine="node-3")
    cluster["node-3"].tactics = {"withhold the update"}
    cluster["node-2"].update = lambda federation: None
    cluster.run(30)
    rounds = cluster.newest.state.round
    cluster.revoke("node-3")
    assert cluster.newest.state.round == rounds


def test_the_status_says_why_nothing_can_commit_and_what_each_member_does():
    cluster = training(4)
    cluster.advance(10)
    cluster["node-3"].crash()
    cluster.longest_delay = 0.3  # Or the others would make hundreds of blocks meanwhile.
    cluster.run(20)
    standings = view(cluster.admin.survey()).standings
    assert standings["node-3"].last_contact > 19 > 2 > standings["node-0"].last_contact
    assert standings["node-3"].weight == 0 < 0.2 < standings["node-0"].weight
    cluster["node-2"].crash()
    assert "2 of the 4 voters can vote, and 3 are needed" in why_stuck(cluster.admin.survey())


def test_an_upgrade_keeps_the_standings_and_reaches_a_node_that_missed_it():
    cluster = training(7, byzantine="node-2")
    cluster["node-2"].tactics = {"lie about the decision"}
    cluster.advance(8)
    cluster["node-0"].crash()
    cluster.upgrade(hidden=5, compression="int8")
    cluster.advance(3)
    cluster["node-0"].boot()
    cluster.run(5)
    assert trains_with(cluster, set(cluster.machines) - {"node-2"})
    newest = cluster.newest
    assert (newest.control.campaign, newest.state.weights.size) == (2, 77)
    assert audit(cluster["node-0"].store).federation.head == cluster["node-0"].node.federation.head


def test_an_upgrade_is_refused_until_a_quorum_can_follow():
    cluster = idle(4)
    for name in ("node-2", "node-3"):
        old = cluster[name].status
        cluster[name].status = lambda old=old: old().model_copy(update={"protocol": 1})
    with pytest.raises(FedfireError, match="2 of the 4 voters can follow this upgrade, and 3"):
        cluster.upgrade(rounds=3)
    del cluster["node-2"].status
    cluster.upgrade(rounds=3)


def test_a_replaced_admin_key_gives_no_more_commands():
    cluster = idle(4)
    retired = cluster.admin
    cluster.upgrade(new_admin=True)
    cluster.run(1)
    assert cluster.admin is not retired
    assert not any(retired.survey().values())
    command = sign_command(retired.bundle, AdminCommand(serial=2, action="start"))
    assert not cluster["node-0"].on_submit(command)
    assert trains_with(cluster, cluster.machines)


def test_three_of_four_founders_begin_without_the_fourth():
    cluster = Cluster(4)
    cluster["node-3"].boot = lambda: None
    cluster.agenda.clear()
    for machine in cluster.honest:
        machine.boot()
    cluster.run(3)
    assert trains_with(cluster, ["node-0", "node-1", "node-2"])


def test_a_node_that_only_the_admin_reaches_is_not_counted_on():
    cluster = idle(4, byzantine="node-3")
    cluster["node-3"].tactics = {"say nothing"}
    cluster.run(20)
    with pytest.raises(FedfireError, match=r"nothing could commit.*node-3 cannot vote"):
        cluster.revoke("node-0")
