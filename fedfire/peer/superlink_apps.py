"""The apps that run on an elected node's SuperLink and on the SuperNodes attached to it."""

from functools import cache
from pathlib import Path

from fedfire.consensus.block_store import BlockStore
from fedfire.data.manifest import read_manifest
from fedfire.federation.bundle import Bundle
from fedfire.federation.site import UpdateSigner, open_client
from fedfire.flower.collector import create_collector_app
from fedfire.flower.signed import create_signing_app


@cache
def _pen(folder: str, dataset: str, attack: str, was_there: bool) -> UpdateSigner:
    bundle = Bundle(Path(folder))
    site = open_client(bundle, read_manifest(Path(dataset)), attack)
    return UpdateSigner(
        bundle, site, BlockStore(bundle.state_folder, bundle.rules).load(), was_there
    )


server = create_collector_app()
client = create_signing_app(
    lambda context: _pen(
        *(context.node_config[key] for key in ("bundle", "dataset", "attack", "was-there"))
    )
)
