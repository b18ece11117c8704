"""Says from the members' statuses why a federation cannot go on, and what to do about it."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import TypeAlias

from fedfire.core.errors import FedfireError
from fedfire.core.formatting import listed, plural
from fedfire.federation.members.protocol_check import explain_mismatch
from fedfire.federation.members.status import Status
from fedfire.federation.state.charter import SERVER
from fedfire.federation.state.contacts import is_in_touch
from fedfire.federation.state.protocol import PROTOCOL
from fedfire.rounds.participation import quorum

Statuses: TypeAlias = Mapping[str, Status | None]

_RECOVER = "if they are lost for good, run `fedfire federation recover`"
_TURNS_OF_PATIENCE = 4


def answers(statuses: Statuses) -> dict[str, Status]:
    return {name: status for name, status in statuses.items() if status}


def view(statuses: Statuses) -> Status:
    """Of the nodes that agree most on the membership, the median one by progress.

    So one Byzantine node cannot set it.
    """
    if not answers(statuses):
        raise FedfireError(
            "No node answers; start the members, or ask `fedfire federation doctor` why."
        )
    agreeing = sorted(largest_agreement(statuses), key=lambda status: status.committed)
    return agreeing[len(agreeing) // 2]


def largest_agreement(statuses: Statuses) -> list[Status]:
    """The most answers that agree on commands, upgrade and members. A tie goes to the latest."""
    answered = list(answers(statuses).values())
    counts = Counter(map(_claims, answered))
    leader = max(answered, key=lambda status: (counts[_claims(status)], status.commands))
    return [status for status in answered if _claims(status) == _claims(leader)]


def able_to_vote(statuses: Statuses) -> set[str]:
    return {name for name, status in answers(statuses).items() if not status.abstaining}


def cut_off(statuses: Statuses) -> set[str]:
    """Those that answer here, but that most of the others do not hear."""
    answered = answers(statuses)
    missed: Counter[str] = Counter()
    for status in answered.values():
        missed.update(_unheard(status, set(answered)))
    return {name for name, count in missed.items() if count > len(answered) / 2}


def protocol_mismatches(statuses: Statuses) -> dict[str, str]:
    """The sentence for each member that is absent because it speaks another protocol."""
    common = view(statuses)
    local = "the server" if _is_fixed(statuses, common) else common.node
    return {
        name: explain_mismatch(name, standing.other_protocol, local)
        for name, standing in common.standings.items()
        if standing.other_protocol is not None
        and standing.other_protocol != PROTOCOL
        and not statuses.get(name)
    }


def explain_strangers(addresses: Iterable[str]) -> str:
    return (
        f"What answers at {listed(sorted(addresses))} has no valid certificate of this federation; "
        "stop any other federation's node there, or check the address and this machine's clock."
    )


def why_stuck(statuses: Statuses) -> str | None:
    common = view(statuses)
    if common.failure:
        return common.failure

    reason = None
    if not _is_fixed(statuses, common):
        reason = _why_no_block(statuses, common)
    reason = reason or _why_no_round(statuses, common)

    mismatches = protocol_mismatches(statuses)
    if reason and mismatches:  # Such a member is not lost, so the usual remedies would mislead.
        return f"Nothing can commit: {mismatches[min(mismatches)]}"
    return reason


def _is_fixed(statuses: Statuses, common: Status) -> bool:
    """Only a fixed server answers without being one of the members."""
    return SERVER in statuses and SERVER not in common.standings


def _claims(status: Status) -> tuple[object, ...]:
    members = tuple((name, standing.address) for name, standing in status.standings.items())
    return status.commands, status.upgrade, members


def _why_no_block(statuses: Statuses, common: Status) -> str | None:
    voters = [name for name, standing in common.standings.items() if standing.votes]
    needed = quorum(len(voters))
    able = able_to_vote(statuses) & set(voters)
    if len(able) < needed:
        causes = _why_unable(statuses, [name for name in voters if name not in able])
        return (
            f"Nothing can commit: {len(able)} of the {len(voters)} voters can vote, and {needed} "
            f"are needed ({causes}). Start or mend those; {_RECOVER}."
        )

    answered = answers(statuses)
    unheard_by = {name: _unheard(answered[name], able) for name in sorted(able)}
    hearing_a_quorum = sum(len(able) - len(unheard) >= needed for unheard in unheard_by.values())
    if hearing_a_quorum < needed:
        cuts = [
            f"{name} does not hear {listed(unheard)}"
            for name, unheard in unheard_by.items()
            if unheard
        ]
        return (
            f"Nothing can commit: the nodes are cut off from each other ({'; '.join(cuts[:3])}). "
            "Check their ports."
        )

    turn_seconds = 1.5 * common.timeout + 2
    if common.undecided_seconds > _TURNS_OF_PATIENCE * turn_seconds:
        return (
            f"Nothing can commit: block {common.committed + 1} has been undecided for "
            f"{common.undecided_seconds:.0f} s. "
            "Revoke any node that the objections name, or run `fedfire federation recover`."
        )
    return None


def _why_unable(statuses: Statuses, names: Iterable[str]) -> str:
    return listed(
        [f"{name} abstains" if statuses.get(name) else f"{name} does not answer" for name in names]
    )


def _unheard(status: Status, among: set[str]) -> list[str]:
    return [
        name
        for name, standing in status.standings.items()
        if name in among
        and (
            standing.last_contact is None or not is_in_touch(standing.last_contact, standing.pause)
        )
    ]


def _why_no_round(statuses: Statuses, common: Status) -> str | None:
    trainers = {
        name: statuses.get(name) for name, standing in common.standings.items() if standing.trains
    }
    absent = [name for name, status in trainers.items() if not status]
    if len(trainers) - len(absent) < common.replies_needed:
        return (
            f"No round can commit: it needs {common.replies_needed} sites, and no answer comes "
            f"from {listed(absent)}. Start or revoke those."
        )
    lacking = [name for name, status in trainers.items() if not status or status.error]
    if len(trainers) - len(lacking) < common.updates_needed:
        return (
            f"No round can change the model: it needs {plural(common.updates_needed, 'update')}, "
            f"and none comes from {listed(lacking)}. Wait for a new watch's first frames, mend "
            "their images, or revoke them."
        )
    return None
