import subprocess
import sys
from pathlib import Path

import pytest

from tests.stress.targets import TARGETS


@pytest.mark.slow
def test_no_decoder_crashes_hangs_or_hoards_memory():
    """In a process of its own, since the caps cannot be lifted again."""
    command = [sys.executable, "-m", "tests.stress.fuzz"]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.splitlines() == [f"{t.__name__}: {n} cases" for t, n in TARGETS.items()]
