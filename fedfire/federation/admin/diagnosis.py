"""Says from the members' statuses why a federation cannot go on, and what to do about it."""

from collections import Counter
from collections.abc import Mapping
from typing import TypeAlias

from fedfire.core.errors import FedfireError
from fedfire.core.formatting import listed, plural
from fedfire.federation.members.status import Status
from fedfire.federation.state.charter import SERVER
from fedfire.federation.state.contacts import SILENCE_SECONDS
from fedfire.rounds.participation import quorum

Statuses: TypeAlias = Mapping[str, Status | None]

_RECOVER = "if they are lost for good, run `fedfire federation recover`"
_TURNS_OF_PATIENCE = 4


def view(statuses: Statuses) -> Status:
    """Of the nodes that agree most on the membership, the median one by progress.

    So one Byzantine node cannot set it.
    """
    if not (answers := [status for status in statuses.values() if status]):
        raise FedfireError(
            "No node answers; start the members, or ask `fedfire federation doctor` why."
        )
    agreeing = sorted(largest_agreement(answers), key=lambda status: status.committed)
    return agreeing[len(agreeing) // 2]


def largest_agreement(answers: list[Status]) -> list[Status]:
    def claims(status: Status) -> tuple[object, ...]:
        seats = tuple((name, own.address) for name, own in status.standings.items())
        return status.orders, status.upgrade, seats

    counts = Counter(map(claims, answers))
    common = claims(max(answers, key=lambda status: (counts[claims(status)], status.orders)))
    return [status for status in answers if claims(status) == common]


def why_abstaining(own: Status, common: Status) -> str | None:
    if own.protocol != common.protocol:
        return f"it speaks protocol {own.protocol}, and the others {common.protocol}; upgrade it"
    return own.abstaining


def able_to_vote(statuses: Statuses) -> set[str]:
    common = view(statuses)
    return {name for name, own in statuses.items() if own and not why_abstaining(own, common)}


def cut_off(statuses: Statuses) -> set[str]:
    """Those that answer here, but that most of the others do not hear."""
    answers = {name: own for name, own in statuses.items() if own}
    missed = Counter(name for own in answers.values() for name in _unheard(own, set(answers)))
    return {name for name, count in missed.items() if count > len(answers) / 2}


def why_stuck(statuses: Statuses) -> str | None:
    common = view(statuses)
    if common.failure:
        return common.failure
    if common.node != SERVER and (reason := _why_no_block(statuses, common)):
        return f"Nothing can commit: {reason}."
    return _why_no_round(statuses, common)


def _why_no_block(statuses: Statuses, common: Status) -> str | None:
    voters = [name for name, standing in common.standings.items() if standing.votes]
    needed, able = quorum(len(voters)), able_to_vote(statuses) & set(voters)
    if len(able) < needed:
        causes = [
            f"{name} abstains" if statuses.get(name) else f"{name} does not answer"
            for name in voters
            if name not in able
        ]
        count = f"{len(able)} of the {len(voters)} voters can vote, and {needed} are needed"
        return f"{count} ({listed(causes)}). Start or mend those; {_RECOVER}"
    deaf = {name: _unheard(own, able) for name in sorted(able) if (own := statuses[name])}
    if sum(len(able) - len(unheard) >= needed for unheard in deaf.values()) < needed:
        cuts = [
            f"{name} does not hear {listed(unheard)}" for name, unheard in deaf.items() if unheard
        ]
        return f"the nodes are cut off from each other ({'; '.join(cuts[:3])}). Check their ports"
    if common.timeout and common.undecided_seconds > _TURNS_OF_PATIENCE * (
        1.5 * common.timeout + 2
    ):
        return (
            f"block {common.committed + 1} has been undecided for "
            f"{common.undecided_seconds:.0f} s. "
            "Revoke any node that the objections name, or run `fedfire federation recover`"
        )
    return None


def _unheard(status: Status, among: set[str]) -> list[str]:
    if status.timeout is None:  # Its release does not say.
        return []
    return [
        name
        for name, standing in status.standings.items()
        if name in among
        and (standing.last_contact is None or standing.last_contact > 3 * SILENCE_SECONDS)
    ]


def _why_no_round(statuses: Statuses, common: Status) -> str | None:
    trainers = {name: statuses.get(name) for name, own in common.standings.items() if own.trains}
    absent = [name for name, own in trainers.items() if not own]
    if len(trainers) - len(absent) < common.replies_needed:
        return (
            f"No round can commit: it needs {common.replies_needed} sites, and no answer comes "
            f"from {listed(absent)}. Start or revoke those."
        )
    lacking = [name for name, own in trainers.items() if not own or own.error]
    if len(trainers) - len(lacking) < common.updates_needed:
        return (
            f"No round can change the model: it needs {plural(common.updates_needed, 'update')}, "
            f"and none comes from {listed(lacking)}. Wait for a new watch's first frames, mend "
            "their images, or revoke them."
        )
    return None
