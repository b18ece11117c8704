"""What users are told on standard error: the log, and the one error without a traceback."""

import difflib
import logging
from collections.abc import Iterable

from pydantic import ValidationError


class FedfireError(Exception):
    """A mistake in the user's input or surroundings. The message gives cause and remedy."""


class DownloadError(FedfireError):
    """A failed download: the server is out of reach, or did not send what was asked for."""


def log_to_stderr() -> None:
    log = logging.getLogger("fedfire")
    log.handlers = [logging.StreamHandler()]
    log.setLevel(logging.INFO)


def unknown(kind: str, name: str, known: Iterable[str]) -> FedfireError:
    """The error for a name that does not exist, with a suggestion if one is close."""
    names = list(known)
    close = difflib.get_close_matches(name, names, n=1)
    if close:
        return FedfireError(f"Unknown {kind} {name!r}; did you mean {close[0]!r}?")
    remedy = f"choose from {', '.join(names)}" if names else "there are none"
    return FedfireError(f"Unknown {kind} {name!r}; {remedy}.")


def first_problem(error: ValidationError) -> str:
    """Pydantic's first complaint as one clause."""
    problem = error.errors()[0]
    message = problem["msg"].removeprefix("Value error, ")
    where = ".".join(str(part) for part in problem["loc"]).replace("_", "-")
    message = message[0].lower() + message[1:]
    return f"{where}: {message}" if where else message
