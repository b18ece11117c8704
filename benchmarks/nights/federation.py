"""Private sites that keep their ledgers from one campaign to the next, in one process."""

from collections.abc import Mapping
from pathlib import Path

from fedfire.privacy.accounting import PrivacyChoice
from fedfire.privacy.ledger import LEDGER_FILE, PrivacyLedger
from fedfire.rounds.client import Client
from fedfire.rounds.client_state import ClientStateFile
from fedfire.rounds.messages import TrainReply, TrainRequest
from fedfire.rounds.participation import Requirements
from fedfire.rounds.step import RoundStep
from fedfire.training.tasks.base import LocalData, Task


class PrivateFederation:
    """The clients and the round of a real federation, whose sites have the default budget."""

    def __init__(self, task: Task, folder: Path) -> None:
        self._task = task
        self._folder = folder
        self._step = RoundStep(task)
        self.state = self._step.initial_state()

    def ledger(self, site: str) -> PrivacyLedger:
        return PrivacyLedger(self._folder / site / LEDGER_FILE)

    def run_campaign(self, examples: Mapping[str, LocalData]) -> None:
        clients = [self._client(site, data) for site, data in examples.items()]
        needs = Requirements.of("majority", len(clients), len(clients))
        for _ in range(self._task.settings.max_rounds):
            retained = [client for client in clients if client.name not in self.state.evicted]
            replies = {client.name: [self._reply(client)] for client in retained}
            self.state = self._step.conclude(self.state, "train", replies, needs).state

    def _client(self, site: str, data: LocalData) -> Client:
        ledger = self.ledger(site)
        ledger.choose(PrivacyChoice())
        carry = ClientStateFile(self._folder / site / "carry.safetensors")
        return Client(site, self._task, data, carry, ledger=ledger)

    def _reply(self, client: Client) -> TrainReply:
        state = self.state
        request = TrainRequest(state.round + 1, state.credited.get(client.name, 0), state.weights)
        trained, metadata = client.train(request)
        payload = client.compress(request, trained)
        return TrainReply(metadata.model_dump_json().encode(), payload or b"")
