"""A real node that misbehaves as coordinator, once for each word put in its file ``mischief``.

python -m tests.support.rogue BUNDLE
"""

import os
import signal
import sys
import time
from pathlib import Path

import numpy as np

from fedfire.consensus import wire_pb2 as wire
from fedfire.consensus.replica import Replica
from fedfire.consensus.signing import sha256
from fedfire.consensus.votes import Step
from fedfire.defenses import round as rounds
from fedfire.federation.bundle import Bundle
from fedfire.logs import log_to_stderr
from fedfire.peer.daemon import run_node

FOLDER = Path(sys.argv[1])


def told_to(word):
    order = FOLDER / "mischief"
    if told := order.exists() and order.read_text() == word:
        order.unlink()
    return told


def die_if_told(phase):
    if told_to(f"die {phase}"):
        os.kill(os.getpid(), signal.SIGKILL)


class Rogue(Replica):
    leading = None

    def _lead(self, height_state, attempt, again):
        if self.federation.control.is_training:
            self.leading = height_state
            die_if_told("when elected")
            if told_to("stall"):
                return
        super()._lead(height_state, attempt, again)

    def build(self, body, result):
        if self.leading is not self.height_state:
            return super().build(body, result)
        die_if_told("after collecting")
        others = [update for update in body.updates if update.node != self.name]
        if told_to("alter an update"):
            others[0].payload = others[1].payload
        if told_to("forge an update"):
            self.rules.domain.sign(others[0], self._key, self.federation.head)
        if told_to("omit one"):
            body.updates.remove(next(u for u in others if u.node == self.federation.succession[1]))
        if told_to("omit two"):
            body.updates.remove(others[0])
            body.updates.remove(others[1])
        if told_to("lie about scores"):
            return self.built_with_gram(body, lambda gram: gram * np.linspace(1, 1.1, len(gram)))
        block = self.sealed(body)
        if told_to("lie about the decision"):
            header = wire.Header.FromString(block.header)
            header.decision = header.state = sha256(b"the model I would rather have")
            block.header = header.SerializeToString()
        return block

    def sealed(self, body):
        """Not known to its own replica as sound, so that it is reviewed like any other."""
        result = self.rules.conclude(self.federation, body.updates, self.name)
        return self.rules.build(self.federation, body, result, self.name, int(time.time()))[0]

    def built_with_gram(self, body, change):
        measure = rounds.inner_products
        rounds.inner_products = lambda rows: change(measure(rows))
        try:
            return self.sealed(body)
        finally:
            rounds.inner_products = measure

    def offer(self, attempt, block, backed_in=-1):
        peers = list(self._environment._host._connections._lines)
        if self.leading is self.height_state and told_to("say two things"):
            header = wire.Header.FromString(block.header)
            header.time += 1
            self.show(peers[:2], attempt, block)
            self.show(
                peers[2:], attempt, wire.Block(header=header.SerializeToString(), body=block.body)
            )
            return
        if self.leading is self.height_state and told_to("die half-way through proposing"):
            self.show(peers[:2], attempt, block)
            os.kill(os.getpid(), signal.SIGKILL)
        super().offer(attempt, block, backed_in)

    def show(self, peers, attempt, block):
        envelope = self.envelope()
        envelope.proposals.insert(0, self.signed_proposal(attempt, block))
        for name in peers:
            self._environment._host._connections.peer(name).gossip(envelope, 10)

    def _carry_out(self, effects):
        hard_state = self._saved
        if self.leading is self.height_state and hard_state.height == self.height_state.height:
            if hard_state.step == Step.PREVOTE:
                die_if_told("after its prevote")
            elif hard_state.step == Step.PRECOMMIT:
                die_if_told("after its precommit")
        super()._carry_out(effects)

    def _move_on(self, *arguments, **options):
        if self.leading is self.height_state:
            die_if_told("after storing the block")
        super()._move_on(*arguments, **options)


if told_to("have other last bits"):
    exact = rounds.inner_products
    rounds.inner_products = lambda rows: exact(np.ascontiguousarray(rows[:, ::-1]))

log_to_stderr()
run_node(Bundle(FOLDER), FOLDER / "data", None, {}, None, Rogue)
