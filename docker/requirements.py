"""Prints the ``edge`` or the ``full`` requirements in pyproject.toml, for pip."""

import sys
import tomllib
from pathlib import Path

project = tomllib.loads(Path("pyproject.toml").read_text("utf-8"))
kinds = {"edge": project["dependency-groups"]["edge"], "full": project["project"]["dependencies"]}
print(*kinds[sys.argv[1]], sep="\n")
