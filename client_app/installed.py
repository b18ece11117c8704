"""Stands in for ``flwr-clientapp`` at a private site, and runs the app that is installed there.

A SuperNode would run the code that its SuperLink sends, and no budget can bind that. Flower has no
switch for this, so the two steps that touch that code are replaced.
"""

from importlib.metadata import entry_points
from unittest.mock import patch

from client_app.app import app

if __name__ == "__main__":
    # Unlike an assignment, it fails if Flower has renamed them.
    with patch.multiple(
        "flwr.supernode.runtime.run_clientapp",
        install_from_fab=lambda *_, **__: None,
        get_load_client_app_fn=lambda **_: lambda *_: app,
    ):
        entry_points(group="console_scripts")["flwr-clientapp"].load()()
