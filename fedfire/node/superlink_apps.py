"""The apps that run on an elected node's SuperLink and on the SuperNodes attached to it."""

from functools import cache
from pathlib import Path

from fedfire.data.manifest import read_manifest
from fedfire.flower.collector import create_collector_app
from fedfire.flower.signed import create_signing_app
from fedfire.node.bundle import Bundle
from fedfire.node.contributor import Pen, open_site
from fedfire.node.store import Store


@cache
def _pen(folder: str, dataset: str, attack: str, was_there: bool) -> Pen:
    bundle = Bundle(Path(folder))
    site = open_site(bundle, read_manifest(Path(dataset)), attack)
    return Pen(bundle, site, Store(bundle.state_folder, bundle.rules).load(), was_there)


server = create_collector_app()
client = create_signing_app(
    lambda context: _pen(
        *(context.node_config[key] for key in ("bundle", "dataset", "attack", "was-there"))
    )
)
