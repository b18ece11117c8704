"""AWS is eventually consistent: what one call did, the next may not see for minutes."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import sleep
from typing import TypeVar

from botocore.exceptions import ClientError

Answer = TypeVar("Answer")

NOT_FOUND = r"\S*NotFound|NoSuchEntity|NoSuchBucket"


def attempts(seconds: float = 300) -> Iterator[None]:
    """Yields until the growing pauses in between add up to ``seconds``."""
    pause = 1.0
    yield
    while seconds > 0:
        sleep(pause)
        seconds, pause = seconds - pause, min(1.5 * pause, 15)
        yield


def eventually(call: Callable[[], Answer], despite: str = NOT_FOUND) -> Answer:
    for _ in attempts():
        with ignoring(despite):
            return call()
    return call()


@contextmanager
def ignoring(pattern: str) -> Iterator[None]:
    """The pattern is matched against the start of ``Code: Message``."""
    try:
        yield
    except ClientError as error:
        if not re.match(pattern, describe_error(error)):
            raise


def describe_error(error: ClientError) -> str:
    said = error.response.get("Error", {})
    return f"{said.get('Code')}: {said.get('Message')}"
