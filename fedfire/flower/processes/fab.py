"""The app that ``flwr run .`` sends, made from the installed package instead of a checkout."""

from collections.abc import Mapping
from pathlib import Path

import tomli_w

_PACKAGES = ("fedfire", "server_app", "client_app")


def app_files(run_config: Mapping[str, object]) -> dict[str, bytes]:
    """With all its code, so that nodes of another release run the same as the server."""
    root = Path(__file__).parents[3]
    sources = (path for package in _PACKAGES for path in sorted((root / package).rglob("*.py")))
    files = {path.relative_to(root).as_posix(): path.read_bytes() for path in sources}
    return files | installed_app_files(run_config)


def installed_app_files(run_config: Mapping[str, object]) -> dict[str, bytes]:
    """Without code: it names the apps that every release after 0.1 installs."""
    components = {"serverapp": "server_app.app:app", "clientapp": "client_app.app:app"}
    app = {"publisher": "fedfire", "components": components, "config": dict(run_config)}
    project = {"project": {"name": "fedfire", "version": "1.0.0"}, "tool": {"flwr": {"app": app}}}
    return {"pyproject.toml": tomli_w.dumps(project).encode()}
