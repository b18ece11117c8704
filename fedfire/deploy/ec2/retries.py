"""AWS is eventually consistent: what one call did, the next may not see for minutes."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from fnmatch import fnmatchcase
from time import sleep
from typing import TypeVar

from botocore.exceptions import ClientError

Answer = TypeVar("Answer")

NOT_FOUND = ("*NotFound", "NoSuchEntity", "NoSuchBucket")


def attempts(seconds: float = 300) -> Iterator[None]:
    """Yields until the growing pauses in between add up to ``seconds``."""
    pause = 1.0
    yield
    while seconds > 0:
        sleep(pause)
        seconds, pause = seconds - pause, min(1.5 * pause, 15)
        yield


def eventually(call: Callable[[], Answer], *codes: str) -> Answer:
    """Repeats a call while it fails with one of those codes; by default, with ``NOT_FOUND``."""
    for _ in attempts():
        with ignoring(*(codes or NOT_FOUND)):
            return call()
    return call()


@contextmanager
def ignoring(*codes: str) -> Iterator[None]:
    """AWS's error codes, in which ``*`` stands for anything."""
    try:
        yield
    except ClientError as error:
        if not any(fnmatchcase(error_code(error), code) for code in codes):
            raise


def error_code(error: ClientError) -> str:
    return error.response.get("Error", {}).get("Code", "")


def describe_error(error: ClientError) -> str:
    return f"{error_code(error)}: {error.response.get('Error', {}).get('Message')}".rstrip(".")
