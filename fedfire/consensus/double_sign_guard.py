"""When a node may vote. One that has lost the record of its votes must not contradict them."""

from fedfire.consensus import wire_pb2 as wire
from fedfire.consensus.state import FederationState
from fedfire.rounds.participation import quorum


class DoubleSignGuard:
    """``silent_through`` is None until a node without a pledge knows what it may have voted on."""

    def __init__(
        self, name: str, hard_state: wire.Pledge | None, federation: FederationState
    ) -> None:
        self._name, self.silent_through = name, hard_state.silent_through if hard_state else None
        if (
            hard_state and hard_state.height > federation.height + 1
        ):  # Blocks were lost, but not the pledge.
            self.silent_through = max(hard_state.height, hard_state.silent_through)
        self.witnesses: set[str] = set()  # Voters that are not ahead of this node.
        self.has_voted_before = False

    def after(self, federation: FederationState) -> str | None:
        """The name under which it votes on the next block, if it may."""
        return None if self.why_silent(federation) else self._name

    def why_silent(self, federation: FederationState) -> str | None:
        if (through := self.silent_through) is None:
            return "it has no record of its votes, and has yet to hear from enough peers"
        if through > federation.height:
            return f"it has no record of its votes, so it casts none up to block {through}"
        return None

    def orient(self, federation: FederationState) -> bool:
        """Whether it has just learnt which blocks the forgotten votes could concern.

        Those are at most two beyond what the witnesses have committed: to vote on a block, this
        node had seen a quorum vote for the one before, and one honest witness was among it.
        """
        voters = federation.validators.voters
        others = set(voters) - {self._name}
        needed = min(len(others), len(voters) - quorum(len(voters)) + 2)
        if self.silent_through is not None or len(self.witnesses & others) < needed:
            return False
        is_founding = federation.height == 0 and not self.has_voted_before
        self.silent_through = 0 if is_founding else federation.height + 2
        return True
