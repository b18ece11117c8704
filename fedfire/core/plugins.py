"""Classes from other packages, by dotted path. One is imported only if a person here asked for it.

Settings also arrive in messages and in other people's files, and what those name must not run.
"""

import os
import pkgutil
import re
import sys
from functools import cache
from importlib.metadata import entry_points
from typing import TypeVar

from fedfire.core.errors import FedfireError

ALLOWED = "FEDFIRE_PLUGINS"

Base = TypeVar("Base")

_DOTTED_PATH = re.compile(r"[^\W\d]\w*(\.[^\W\d]\w*)+")
_named: dict[str, type | None] = {}


def is_dotted_path(name: str) -> bool:
    return bool(_DOTTED_PATH.fullmatch(name))


def installed(group: str) -> dict[str, str]:
    """The dotted path of each entry point. Nothing is imported."""
    return _entry_points(group, tuple(sys.path))


@cache  # It reads every installed package's metadata, and a suite asks for each of its cells.
def _entry_points(group: str, _path: tuple[str, ...]) -> dict[str, str]:
    points = entry_points(group=f"fedfire.{group}")
    return {point.name.lower(): f"{point.module}.{point.attr}" for point in points}


def allow(path: str) -> None:
    """For a path that this process's user gave. Its module may lie in the working directory."""
    _named.setdefault(path, None)
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())


def register(kind: type) -> str:
    """Allows a class that is at hand, even one that cannot be imported, and gives its path."""
    path = f"{kind.__module__}.{kind.__qualname__.replace('.<locals>', '')}"
    _named[path] = kind
    return path


def is_allowed(path: str) -> bool:
    listed = os.environ.get(ALLOWED, "").replace(",", " ").split()
    return path in _named or any(f"{path}.".startswith(f"{prefix}.") for prefix in listed)


def load(path: str, base: type[Base]) -> type[Base]:
    if not is_allowed(path):
        raise FedfireError(
            f"The settings name {path}, which is not fedfire's code; if you trust it, install it "
            f"here and set {ALLOWED}={path}."
        )
    try:
        found = _named.get(path) or pkgutil.resolve_name(path)
    except (ImportError, AttributeError) as error:
        raise FedfireError(
            f"{path} cannot be imported ({error}); check its spelling, and install its package."
        ) from None
    if not (isinstance(found, type) and issubclass(found, base)):
        raise FedfireError(f"{path} must be a subclass of fedfire.{base.__name__}.")
    missing = sorted(getattr(found, "__abstractmethods__", ()))
    if missing:
        raise FedfireError(f"{path} must define {' and '.join(missing)}.")
    return found
