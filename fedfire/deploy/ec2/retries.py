"""AWS is eventually consistent: what one call did, the next may not see for minutes."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from fnmatch import fnmatchcase
from time import sleep
from typing import TypeVar

from botocore.exceptions import ClientError
from tenacity import RetryCallState, Retrying, retry_if_exception, retry_if_result, wait_exponential

Answer = TypeVar("Answer")

NOT_FOUND = ("*NotFound", "NoSuchEntity", "NoSuchBucket")
_SETTLING_SECONDS = 300


def eventually(call: Callable[[], Answer], *codes: str) -> Answer:
    """Repeats a call while it fails with one of those codes; by default, with ``NOT_FOUND``."""
    is_passing = retry_if_exception(lambda error: _has_code(error, codes or NOT_FOUND))
    retrying = _schedule(_SETTLING_SECONDS).copy(retry=is_passing, reraise=True)
    return retrying(call)


def poll(ask: Callable[[], Answer | None], seconds: float = _SETTLING_SECONDS) -> Answer | None:
    """Asks until there is an answer. None if there is none after so many seconds of waiting."""
    retrying = _schedule(seconds).copy(
        retry=retry_if_result(lambda answer: answer is None),
        retry_error_callback=lambda _: None,
    )
    return retrying(ask)


def wait_until(condition: Callable[[], bool], seconds: float = _SETTLING_SECONDS) -> bool:
    """Whether the condition came true in time."""
    return bool(poll(lambda: condition() or None, seconds))


def _schedule(seconds: float) -> Retrying:
    def has_waited_enough(state: RetryCallState) -> bool:
        return state.idle_for >= seconds

    return Retrying(sleep, stop=has_waited_enough, wait=wait_exponential(exp_base=1.5, max=15))


@contextmanager
def ignoring(*codes: str) -> Iterator[None]:
    """AWS's error codes, in which ``*`` stands for anything."""
    try:
        yield
    except ClientError as error:
        if not _has_code(error, codes):
            raise


def _has_code(error: BaseException, codes: tuple[str, ...]) -> bool:
    if not isinstance(error, ClientError):
        return False
    return any(fnmatchcase(error_code(error), code) for code in codes)


def error_code(error: ClientError) -> str:
    return error.response.get("Error", {}).get("Code", "")


def describe_error(error: ClientError) -> str:
    return f"{error_code(error)}: {error.response.get('Error', {}).get('Message')}".rstrip(".")
