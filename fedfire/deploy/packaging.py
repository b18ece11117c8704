"""What an edge device installs: this checkout as a wheel, without torch or Ray."""

import subprocess
import sys
import tempfile
from pathlib import Path

from fedfire.errors import FedfireError
from fedfire.storage import write_atomically
from fedfire.toml_config import read_toml

ROOT = Path(__file__).parents[2]
CONSTRAINTS = ROOT / "constraints.txt"
UNITS = ROOT / "deploy" / "systemd"


def edge_requirements() -> list[str]:
    """Install these under ``CONSTRAINTS``, and then the wheel with ``--no-deps``."""
    groups = read_toml(ROOT / "pyproject.toml")["dependency-groups"]
    assert isinstance(groups, dict)
    return list(groups["edge"])


def build_wheel(folder: Path) -> Path:
    """The same sources give the same bytes."""
    with tempfile.TemporaryDirectory() as scratch:
        command = [sys.executable, "-m", "build", "--wheel", "--outdir", scratch, str(ROOT)]
        built = subprocess.run(command, capture_output=True, text=True)
        if built.returncode:
            cause = (built.stdout + built.stderr).strip().rpartition("\n")[2]
            raise FedfireError(f"The wheel cannot be built ({cause}); try `python -m build -w`.")
        (wheel,) = Path(scratch).iterdir()
        write_atomically(folder / wheel.name, wheel.read_bytes())
    return folder / wheel.name
