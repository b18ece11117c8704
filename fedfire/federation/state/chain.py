"""The whole state that every node holds, and what may change it besides a round."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Self, TypeVar

import numpy as np
from pydantic import ConfigDict, Field

from fedfire.core.arrays import Vector
from fedfire.core.storage import Record, parse_record
from fedfire.federation.state import wire_pb2 as wire
from fedfire.federation.state.charter import (
    ADMIN,
    SERVER,
    AdminCommand,
    Charter,
    Configuration,
    Member,
    ValidatorSet,
)
from fedfire.federation.state.encoding import encode_control, encode_state
from fedfire.federation.state.signing import sha256
from fedfire.rounds.election import Rotation
from fedfire.rounds.messages import Phase
from fedfire.rounds.participation import MIN_VOTERS, Participation, Requirements
from fedfire.rounds.selection import is_finished
from fedfire.rounds.state import Eviction, State
from fedfire.rounds.step import RoundResult
from fedfire.training.settings.experiment import Experiment

Value = TypeVar("Value")


class ControlState(Record):
    """``orders`` counts the admin's commands, and ``campaign`` the campaigns begun.

    The latest began at a time, after a round. ``upgrade`` is the configuration in force, if not
    the charter's. ``learners`` wait to vote, each since the command with that serial.
    ``accountable_from`` is the first block whose proposals can convict a reinstated member.
    """

    model_config = ConfigDict(serialize_by_alias=True, validate_by_name=True)

    validators: ValidatorSet = Field(alias="electorate")
    orders: int = 0
    campaign: int = 0
    is_training: bool = False
    began_at: int = 0
    began_after: int = 0
    upgrade: str | None = None
    learners: dict[str, int] = {}
    accountable_from: dict[str, int] = {}


@dataclass(frozen=True)
class FederationState:
    """The state after ``height`` blocks, of which the last has the hash ``head``."""

    charter: Charter
    height: int
    head: bytes
    control: ControlState
    state: State

    @cached_property
    def configuration(self) -> Configuration:
        return self.charter.configured(self.control.upgrade)

    @property
    def settings(self) -> Experiment:
        return self.configuration.settings

    @property
    def validators(self) -> ValidatorSet:
        return self.control.validators

    def key_of(self, name: str) -> str | None:
        """The key by which a member, the admin or a fixed server is known."""
        if name == ADMIN:
            return self.configuration.admin_key
        if name == SERVER and self.charter.server:
            return self.charter.server.key
        return self.validators.key(name)

    @property
    def rotation(self) -> Rotation:
        return self.state.rotation or Rotation()

    @cached_property
    def retained(self) -> list[str]:
        """The members that train: neither evicted, nor still learners."""
        left_out = {*self.state.evicted, *self.control.learners}
        return [name for name in sorted(self.validators.members) if name not in left_out]

    @cached_property
    def succession(self) -> list[str]:
        return self.rotation.succession(self.retained or self.validators.voters)

    @cached_property
    def requirements(self) -> Requirements:
        may_be_less = self.charter.server and self.settings.participation != "quorum"
        participation: Participation = "majority" if may_be_less else "quorum"
        members = len(self.validators.members) - len(self.control.learners)
        return Requirements.of(participation, len(self.retained), members)

    @property
    def phase(self) -> Phase | None:
        if not self.control.is_training:
            return None
        has_ended = is_finished(self.state, self.settings, self.control.began_after)
        return "evaluate" if has_ended else "train"

    @cached_property
    def digest(self) -> bytes:
        state = encode_state(self.state, with_wording=False)
        return sha256(sha256(encode_control(self.control)) + sha256(state))

    @property
    def snapshot(self) -> wire.Snapshot:
        control = encode_control(self.control)
        return wire.Snapshot(control=control, state=encode_state(self.state))

    @classmethod
    def restore(
        cls, charter: Charter, height: int, head: bytes, snapshot: wire.Snapshot, origin: Path
    ) -> Self:
        control = parse_record(snapshot.control, ControlState, origin)
        charter.configured(control.upgrade)  # A newer protocol may store its state in another way.
        return cls(charter, height, head, control, State.unpack(snapshot.state, origin))

    def changing(self, **control: object) -> Self:
        return replace(self, control=self.control.model_copy(update=control))

    def beginning(self, time: int) -> Self:
        """A campaign goes on from the last model, and selects anew on the new images."""
        if self.control.is_training:
            return self
        begun = self._next_campaign(time).changing(is_training=True)
        return replace(begun, state=replace(self.state, selection=None, best=None))

    def after_round(self, result: RoundResult) -> Self:
        """The round that only evaluates is a campaign's last."""
        return replace(self, state=result.state).changing(is_training=bool(result.record))

    def evicting(self, node: str, reason: str) -> Self:
        evicted = {node: Eviction(round=self.state.round, reason=reason), **self.state.evicted}
        return replace(self, state=replace(self.state, evicted=evicted))

    def promoting(self, node: str) -> Self:
        return self.changing(learners=_without(self.control.learners, node))

    def executing(self, command: AdminCommand, time: int, weights: Vector | None = None) -> Self:
        """A command that no longer makes sense does nothing but use up its serial.

        ``weights`` are those that an upgrade brings.
        """
        counted, node = self.changing(orders=command.serial), command.node
        if command.action == "start":
            return counted.beginning(time)
        if command.action == "upgrade" and command.upgrade:
            return counted._upgrading(command.upgrade, weights, time)
        if command.action == "join" and node and command.member:
            return counted._joining(node, command.member)
        if command.action == "revoke" and node:
            return counted.revoking(node)
        if command.action == "reinstate" and node and node in self.state.evicted:
            return counted._reinstating(node)
        return counted

    def revoking(self, node: str) -> Self:
        """Its eviction goes with it. The last member stays, and so does the last that votes."""
        after, others = self, _without(self.validators.members, node)
        if node in self.validators.members and others.keys() - self.control.learners.keys():
            after = self._with_members(others).promoting(node)
            after = after.changing(accountable_from=_without(self.control.accountable_from, node))
            memory = {name: own for name, own in self.state.memory.items() if name in others}
            after = replace(after, state=replace(self.state, memory=memory))
        if node in self.state.evicted:
            after = replace(after, state=after.state.reinstating(node))
        return after

    def with_voters_settled(self) -> Self:
        """The retained vote, and so do the latest evicted if there would be fewer than four."""
        evicted = [name for name in self.validators.members if name in self.state.evicted]
        evicted.sort(key=lambda name: (-self.state.evicted[name].round, name))
        voters = sorted(self.retained + evicted[: max(0, MIN_VOTERS - len(self.retained))])
        if voters == self.validators.voters:
            return self
        return self.changing(validators=self.validators.model_copy(update={"voters": voters}))

    def _joining(self, node: str, member: Member) -> Self:
        joined = self._with_members(self.validators.members | {node: member})
        is_new = node not in self.validators.members or node in self.control.learners
        return joined._as_learner(node) if is_new else joined

    def _reinstating(self, node: str) -> Self:
        after = replace(self, state=self.state.reinstating(node))
        # Proposals for the block that reinstates it are still those of its old self.
        heights = self.control.accountable_from | {node: self.height + 2}
        after = after.changing(accountable_from=heights)
        return after if node in self.validators.voters else after._as_learner(node)

    def _as_learner(self, node: str) -> Self:
        if self.charter.server:
            return self
        return self.changing(learners=self.control.learners | {node: self.control.orders})

    def _upgrading(self, text: str, weights: Vector | None, time: int) -> Self:
        upgrade, state = Configuration.parse(text), self.state
        if weights is not None:
            still = np.zeros_like(weights)
            state = replace(state, weights=weights, previous=still, selection=None, best=None)
        if upgrade.resets:
            state = replace(state, memory={}, moments=None, credited={})
        after = replace(self, state=state).changing(upgrade=text)
        if upgrade.then == "train" or (self.control.is_training and upgrade.then != "continue"):
            return after.changing(is_training=False).beginning(time)
        return after._next_campaign(time) if upgrade.then == "publish" else after

    def _next_campaign(self, time: int) -> Self:
        number = self.control.campaign + 1
        return self.changing(campaign=number, began_at=time, began_after=self.state.round)

    def _with_members(self, members: dict[str, Member]) -> Self:
        seated = {"members": dict(sorted(members.items()))}
        return self.changing(validators=self.validators.model_copy(update=seated))


def _without(entries: dict[str, Value], name: str) -> dict[str, Value]:
    return {other: value for other, value in entries.items() if other != name}
