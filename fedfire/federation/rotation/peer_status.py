"""A rotating node's status, with what only its consensus and its contacts know."""

from fedfire import __version__
from fedfire.federation.members.status import Presence, Status, status_of, without_paths
from fedfire.federation.rotation.consensus.node import Node


def peer_status(node: Node, presence: Presence, refusal: str | None = None) -> Status:
    """``refusal`` is a reason for abstaining that the node's connections have shown."""
    replica = node.replica
    federation = node.federation
    consensus = replica.height_state.consensus
    has_found_peers = replica.guard.silent_through is not None
    is_learner = node.name in federation.control.learners
    abstaining = refusal or replica.why_silent()

    status = status_of(
        federation,
        presence,
        node.recent,
        node=node.name,
        ready=presence.ready and has_found_peers and not is_learner,
        abstaining=without_paths(abstaining) if abstaining else None,
        coordinator=consensus.proposer(max(0, consensus.hard_state.attempt)),
        has_forgotten_votes=replica.guard.has_forgotten(federation),
        objections=list(map(without_paths, replica.objections)),
        checkpoint=replica.checkpoint,
        undecided_seconds=node.undecided_seconds,
    )

    for name, standing in status.standings.items():
        if name == node.name:
            standing.last_contact = 0
            standing.version = __version__
        elif name in node.contacts.members:
            standing.last_contact = node.contacts.seconds_since(name)
            standing.version = node.contacts.members[name].version or None
    return status
