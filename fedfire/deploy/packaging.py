"""The running fedfire as a source tree or a wheel, for an image, an instance or an edge device.

``project`` has the files that lie beside the packages in a checkout. There they are symbolic links,
and in a wheel they are copies, so the same code serves both.
"""

import shutil
import tempfile
from importlib.resources import files
from pathlib import Path

from fedfire.core.storage import write_result
from fedfire.core.toml_config import read_toml

PROJECT = Path(__file__).with_name("project")
CONSTRAINTS = PROJECT / "constraints.txt"
SERVICES = PROJECT / "docker" / "services.yaml"
UNITS = PROJECT / "deploy" / "systemd"

_PACKAGES = ("fedfire", "server_app", "client_app")


def edge_requirements() -> list[str]:
    """Install these under ``CONSTRAINTS``, and then the wheel with ``--no-deps``."""
    groups = read_toml(PROJECT / "pyproject.toml")["dependency-groups"]
    assert isinstance(groups, dict)
    return list(groups["edge"])


def write_source_tree(folder: Path) -> None:
    """All that pip, Docker and Compose need of a checkout, in a new or empty folder."""
    compiled = shutil.ignore_patterns("__pycache__")
    shutil.copytree(PROJECT, folder, dirs_exist_ok=True)
    for package in _PACKAGES:
        shutil.copytree(str(files(package)), folder / package, ignore=compiled)


def build_wheel(folder: Path) -> Path:
    """The same sources give a bit-identical wheel. Nothing is downloaded."""
    from hatchling.builders.wheel import WheelBuilder  # Not on an edge device.

    with tempfile.TemporaryDirectory() as scratch:
        write_source_tree(Path(scratch))
        (wheel,) = map(Path, WheelBuilder(scratch).build(versions=["standard"]))
        write_result(folder / wheel.name, wheel.read_bytes())
    return folder / wheel.name
