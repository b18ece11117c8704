"""From a state and a block to the next state, the same on every node."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol

from pydantic import ValidationError

from fedfire.core.arrays import Vector
from fedfire.core.errors import FedfireError
from fedfire.defenses.round import Audit
from fedfire.federation.state import wire_pb2 as wire
from fedfire.federation.state.chain import ControlState, FederationState
from fedfire.federation.state.charter import ADMIN, AdminCommand, Charter, Configuration
from fedfire.federation.state.scores import Scrutiny, audit_of, decision_digest, publish
from fedfire.federation.state.signing import SigningDomain, sha256
from fedfire.rounds.admit import Rejection
from fedfire.rounds.messages import MAX_METADATA_BYTES, TrainReply
from fedfire.rounds.record import RoundRecord
from fedfire.rounds.step import RoundResult, RoundStep
from fedfire.training.tasks.base import Task

READY = "ready"  # The topic of a learner's announcement that it can vote.
LARGEST_COMMAND = 2**13
_SLACK = 1024  # For names, signatures and framing.


class SharedFiles(Protocol):
    """The files that configurations pin, by their SHA-256."""

    def missing(self, configuration: Configuration) -> list[str]: ...

    def task(self, configuration: Configuration) -> Task: ...

    def weights(self, digest: str) -> Vector: ...

    def read(self, digest: str) -> bytes: ...


class MissingFilesError(FedfireError):
    def __init__(self, configuration: Configuration) -> None:
        super().__init__("The files of the federation's upgrade have not arrived yet.")
        self.configuration = configuration


@dataclass(frozen=True)
class Transition:
    """``record`` is there if the block held a training round, of the ``campaign``.

    If it held a campaign's last round, ``ended`` is the state before the block's commands.
    """

    federation: FederationState
    record: RoundRecord | None = None
    campaign: int = 0
    ended: FederationState | None = None


class StateMachine:
    def __init__(self, charter: Charter, domain: SigningDomain, files: SharedFiles) -> None:
        self.charter, self.domain, self.files = charter, domain, files
        self._steps: dict[str | None, RoundStep] = {}

    def genesis(self) -> FederationState:
        charter, head = self.charter, self.domain.federation
        if charter.genesis:
            snapshot = wire.Snapshot.FromString(self.files.read(charter.genesis))
            return FederationState.restore(charter, 0, head, snapshot, Path("the genesis"))
        state = RoundStep(self.files.task(charter.configuration)).initial_state()
        return FederationState(charter, 0, head, ControlState(validators=charter.validators), state)

    def step(self, federation: FederationState) -> RoundStep:
        if not (step := self._steps.get(federation.control.upgrade)):
            step = RoundStep(self.require(federation.configuration))
            self._steps = {federation.control.upgrade: step}
        return step

    def require(self, configuration: Configuration) -> Task:
        if self.files.missing(configuration):
            raise MissingFilesError(configuration)
        return self.files.task(configuration)

    def largest_update(self, federation: FederationState) -> int:
        task = self.step(federation).task
        return task.codec.body_size(task.network.layout) + MAX_METADATA_BYTES + _SLACK

    def largest_body(self, federation: FederationState, newcomers: int = 0) -> int:
        """Room for a round's updates and scores, and for a proof that holds as much again."""
        nodes = len(federation.validators.members) + newcomers
        return 2 * nodes * (self.largest_update(federation) + 64 * nodes + _SLACK) + 64 * _SLACK

    def is_due(self, federation: FederationState, time: float) -> bool:
        every, control = self.charter.every_seconds, federation.control
        return bool(every and not control.is_training and time >= control.began_at + every)

    def read_command(
        self, federation: FederationState, signed: wire.SignedCommand
    ) -> AdminCommand | None:
        is_small = signed.ByteSize() <= LARGEST_COMMAND
        if not is_small or not self.domain.is_signed(signed, federation.key_of(ADMIN)):
            return None
        try:
            return AdminCommand.model_validate_json(signed.content)
        except ValidationError:
            return None

    def execute(
        self, federation: FederationState, command: AdminCommand, time: int
    ) -> FederationState:
        weights = None
        if command.upgrade:
            self.require(upgrade := Configuration.parse(command.upgrade))
            weights = self.files.weights(upgrade.weights) if upgrade.weights else None
        return federation.executing(command, time, weights)

    def is_announcement(self, federation: FederationState, call: wire.Call) -> bool:
        """It names the command that made its sender a learner, and so cannot be replayed."""
        serial = federation.control.learners.get(call.caller)
        is_due = serial is not None and (call.topic, call.content) == (READY, b"%d" % serial)
        return is_due and self.domain.is_signed(call, federation.validators.key(call.caller))

    def has_round(self, federation: FederationState, body: wire.Body) -> bool:
        return federation.control.is_training and (bool(body.updates) or not federation.retained)

    def build(
        self,
        federation: FederationState,
        draft: wire.Body,
        result: RoundResult | None,
        coordinator: str,
        time: int,
    ) -> tuple[wire.Block, Transition]:
        """Seal a body that has all but the scores of its updates' ``result``."""
        header = wire.Header(
            height=federation.height + 1, parent=federation.head, coordinator=coordinator, time=time
        )
        body = wire.Body(scores=publish(result.scores) if result else [])
        body.MergeFrom(draft)
        after, content = self._after(federation, header, body, result), body.SerializeToString()
        header.body = sha256(content)
        header.decision = decision_digest(result.decision if result else None)
        header.state, header.validators = after.digest, after.validators.digest()
        block = wire.Block(header=header.SerializeToString(), body=content)
        return block, _transition(federation, after, block, result)

    def follow(
        self, federation: FederationState, block: wire.Block, scrutiny: Scrutiny
    ) -> Transition | None:
        """Decide and apply from the published scores. None if the header claims something else."""
        header, body = wire.Header.FromString(block.header), wire.Body.FromString(block.body)
        result = None
        if self.has_round(federation, body):
            audit = audit_of(body.scores, scrutiny)
            result = self.conclude(federation, body.updates, header.coordinator, audit)
        after = self._after(federation, header, body, result)
        decision = decision_digest(result.decision if result else None)
        claims = (header.decision, header.state, header.validators)
        is_true = claims == (decision, after.digest, after.validators.digest())
        return _transition(federation, after, block, result) if is_true else None

    def conclude(
        self,
        federation: FederationState,
        updates: Sequence[wire.Update],
        coordinator: str,
        audit: Audit | None = None,
    ) -> RoundResult:
        """The step that the coordinator's strategy took, from updates that are authentic."""
        return self.step(federation).conclude(
            federation.state,
            federation.phase or "evaluate",
            {n: [reply_in(u) for u in updates if u.node == n] for n in federation.retained},
            federation.requirements,
            coordinator=coordinator,
            answered_before=[update.node for update in updates if update.answered_before],
            audit=audit,
        )

    def charge(self, federation: FederationState, proposals: Sequence[wire.Proposal]) -> str:
        """What an accusation says, if it is true."""
        signed = f"as coordinator of block {proposals[0].height}, it signed"
        if len(proposals) > 1:
            return f"{signed} two different proposals"
        if forged := self.forgery(federation, wire.Body.FromString(proposals[0].block.body)):
            return f"{signed} an update of {forged.node[:64]!r} that is forged or altered"
        return f"{signed} a result that does not follow from its scores"

    def forgery(self, federation: FederationState, body: wire.Body) -> wire.Update | None:
        key, parent = federation.validators.key, federation.head
        forged = (u for u in body.updates if not self.domain.is_signed(u, key(u.node), parent))
        return next(forged, None)

    def may_count(self, federation: FederationState, update: wire.Update) -> bool:
        is_small = update.ByteSize() <= self.largest_update(federation)
        return is_small and update.node in federation.retained

    def _after(
        self,
        before: FederationState,
        header: wire.Header,
        body: wire.Body,
        result: RoundResult | None,
    ) -> FederationState:
        federation = before.after_round(result) if result else before
        rotation = federation.rotation.model_copy(update={"coordinator": header.coordinator})
        federation = replace(federation, state=replace(federation.state, rotation=rotation))
        if proposals := body.accusation.proposals:
            federation = federation.evicting(proposals[0].proposer, self.charge(before, proposals))
        for announcement in body.ready:
            federation = federation.promoting(announcement.caller)
        for signed in body.orders:
            if command := self.read_command(before, signed):
                federation = self.execute(federation, command, header.time)
        if body.scheduled:
            federation = federation.beginning(header.time)
        return federation.with_voters_settled()


def reply_in(update: wire.Update) -> TrainReply | Rejection:
    return TrainReply(update.statement, update.payload) if update.statement else Rejection.NO_REPLY


def _transition(
    before: FederationState, after: FederationState, block: wire.Block, result: RoundResult | None
) -> Transition:
    sealed = replace(after, height=after.height + 1, head=sha256(block.header))
    if not result:
        return Transition(sealed)
    ended = None if result.record else before.after_round(result)
    return Transition(sealed, result.record, before.control.campaign, ended)
