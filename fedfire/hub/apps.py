"""The apps that run on the server's SuperLink and on the sites' SuperNodes."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

from fedfire.consensus import wire_pb2 as wire
from fedfire.data.manifest import read_manifest
from fedfire.federation.bundle import Bundle
from fedfire.federation.site import open_client
from fedfire.flower.questions import create_answering_app, create_asking_app
from fedfire.hub.campaign import run_campaign
from fedfire.rounds.client import Client
from fedfire.rounds.messages import TrainReply


@dataclass(frozen=True)
class _Respondent:
    bundle: Bundle
    site: Client

    def sign(self, report: TrainReply, question: bytes) -> wire.Update:
        update = wire.Update(
            node=self.bundle.name, statement=report.statement, payload=report.payload
        )
        self.bundle.domain.sign(update, self.bundle.key, question)
        return update


@cache
def _respondent(folder: str, dataset: str, attack: str) -> _Respondent:
    bundle = Bundle(Path(folder))
    return _Respondent(bundle, open_client(bundle, read_manifest(Path(dataset)), attack))


server = create_asking_app(
    lambda grid, context: run_campaign(grid, Bundle(Path(str(context.run_config["bundle"]))))
)
client = create_answering_app(
    lambda context: _respondent(
        *(context.node_config[key] for key in ("bundle", "dataset", "attack"))
    )
)
