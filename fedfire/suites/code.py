"""A digest of the code that decides a run's result."""

import hashlib
import sys
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import fedfire
from fedfire.core.storage import file_sha256

_OUTSIDE_A_RUN = {"cli", "console", "deploy", "federation", "report", "watch"}


def code_digest(plugins: tuple[str, ...]) -> str:
    """Of fedfire, and of the whole package of each plug-in. Other libraries do not count."""
    packages = sorted({path.partition(".")[0] for path in plugins} - {fedfire.__name__})
    files = [file for package in packages for file in _sources(package)]
    return hashlib.sha256(
        " ".join([*_own_digests(), *map(file_sha256, files)]).encode()
    ).hexdigest()


@cache
def _own_digests() -> list[str]:
    root = Path(fedfire.__file__).parent
    files = sorted(root.rglob("*.py"))
    return [file_sha256(f) for f in files if f.relative_to(root).parts[0] not in _OUTSIDE_A_RUN]


def _sources(package: str) -> list[Path]:
    """A lone module counts with the modules beside it that have been imported."""
    spec = find_spec(package)
    assert spec is not None
    if folders := spec.submodule_search_locations:
        return sorted(file for folder in folders for file in Path(folder).rglob("*.py"))
    beside = Path(str(spec.origin)).parent.glob("*.py")
    return sorted(file for file in beside if file.stem in sys.modules)
