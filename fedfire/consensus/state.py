"""The whole state that every node holds, and what may change it besides a round."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Self

from pydantic import ConfigDict, Field

from fedfire.config import Experiment
from fedfire.consensus import wire_pb2 as wire
from fedfire.consensus.charter import ADMIN, SERVER, AdminCommand, Charter, Member, ValidatorSet
from fedfire.consensus.encoding import encode_control, encode_state
from fedfire.consensus.signing import sha256
from fedfire.rounds.election import Rotation
from fedfire.rounds.messages import Phase
from fedfire.rounds.participation import MIN_VOTERS, replies_needed
from fedfire.rounds.selection import is_finished
from fedfire.rounds.state import Eviction, State
from fedfire.rounds.step import RoundResult
from fedfire.rules import Rules, rules_of
from fedfire.storage import Record, parse_record


class ControlState(Record):
    """``campaign`` counts those begun; the latest began at a time, after a round."""

    model_config = ConfigDict(serialize_by_alias=True, validate_by_name=True)

    validators: ValidatorSet = Field(alias="electorate")
    orders: int = 0
    campaign: int = 0
    is_training: bool = False
    began_at: int = 0
    began_after: int = 0


@dataclass(frozen=True)
class FederationState:
    """The state after ``height`` blocks, of which the last has the hash ``head``."""

    charter: Charter
    height: int
    head: bytes
    control: ControlState
    state: State

    @property
    def rules(self) -> Rules:
        return rules_of(self.charter.rules)

    @property
    def settings(self) -> Experiment:
        return self.charter.settings

    def key_of(self, name: str) -> str | None:
        """The key by which a member, the admin or a fixed server is known."""
        if name == ADMIN:
            return self.charter.admin_key
        if name == SERVER and self.charter.server:
            return self.charter.server.key
        return self.validators.key(name)

    @property
    def validators(self) -> ValidatorSet:
        return self.control.validators

    @property
    def rotation(self) -> Rotation:
        return self.state.rotation or Rotation()

    @property
    def retained(self) -> list[str]:
        return [name for name in sorted(self.validators.members) if name not in self.state.evicted]

    @property
    def succession(self) -> list[str]:
        return self.rotation.succession(self.retained or self.validators.voters)

    @property
    def least_updates(self) -> int:
        """A coordinator may leave out as many updates as the quorum may lack votes."""
        return replies_needed("quorum", len(self.retained), len(self.validators.members))

    @property
    def phase(self) -> Phase | None:
        if not self.control.is_training:
            return None
        return (
            "evaluate"
            if is_finished(self.state, self.settings, self.control.began_after)
            else "train"
        )

    @cached_property
    def digest(self) -> bytes:
        return snapshot_digest(self.snapshot)

    @property
    def snapshot(self) -> wire.Snapshot:
        return wire.Snapshot(
            affairs=encode_control(self.control, self.rules),
            state=encode_state(self.state, self.rules),
        )

    @classmethod
    def restore(
        cls, charter: Charter, height: int, head: bytes, snapshot: wire.Snapshot, origin: Path
    ) -> Self:
        control = parse_record(snapshot.affairs, ControlState, origin)
        return cls(charter, height, head, control, State.unpack(snapshot.state, origin))

    def changing(self, **control: object) -> Self:
        return replace(self, control=self.control.model_copy(update=control))

    def beginning(self, time: int) -> Self:
        """A campaign goes on from the last model, and selects anew on the new images."""
        if self.control.is_training:
            return self
        begun = self.changing(
            campaign=self.control.campaign + 1,
            is_training=True,
            began_at=time,
            began_after=self.state.round,
        )
        return replace(begun, state=replace(self.state, selection=None, best=None))

    def after_round(self, result: RoundResult) -> Self:
        """The round that only evaluates is a campaign's last."""
        return replace(self, state=result.state).changing(is_training=bool(result.record))

    def evicting(self, node: str, reason: str) -> Self:
        evicted = {node: Eviction(round=self.state.round, reason=reason), **self.state.evicted}
        return replace(self, state=replace(self.state, evicted=evicted))

    def executing(self, order: AdminCommand, time: int) -> Self:
        """An order that no longer makes sense does nothing but use up its serial."""
        federation, members = self.changing(orders=order.serial), dict(self.validators.members)
        if order.action == "start":
            return federation.beginning(time)
        if order.action == "join" and order.node and order.member:
            return federation._seating(members | {order.node: order.member})
        if order.action == "revoke" and order.node in members and len(members) > 1:
            del members[order.node]
            memory = {name: own for name, own in self.state.memory.items() if name in members}
            federation = replace(
                federation._seating(members), state=replace(self.state, memory=memory)
            )
        if order.node and order.node in self.state.evicted and order.action != "join":
            federation = replace(federation, state=federation.state.reinstating(order.node))
        return federation

    def with_voters_settled(self) -> Self:
        """The retained vote, and so do the latest evicted if there would be fewer than four."""
        evicted = [name for name in self.validators.members if name in self.state.evicted]
        evicted.sort(key=lambda name: (-self.state.evicted[name].round, name))
        voters = self.retained + evicted[: max(0, MIN_VOTERS - len(self.retained))]
        return self.changing(
            validators=self.validators.model_copy(update={"voters": sorted(voters)})
        )

    def _seating(self, members: dict[str, Member]) -> Self:
        seated = {"members": dict(sorted(members.items()))}
        return self.changing(validators=self.validators.model_copy(update=seated))


def snapshot_digest(snapshot: wire.Snapshot) -> bytes:
    return sha256(sha256(snapshot.affairs) + sha256(snapshot.state))
