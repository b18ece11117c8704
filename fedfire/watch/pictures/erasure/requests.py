"""How a command has the watch forget what only it can reach: its memory, history and broker.

The request is a file in the state folder, so it needs no console, and waits for a watch that is
off. The watch answers in that file, and removes it once the broker too has nothing left.
"""

import re
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from pydantic import ConfigDict, Field

from fedfire.core.errors import FedfireError
from fedfire.core.storage import Record, is_in_use, read_record, write_record
from fedfire.watch.health.worker import Worker
from fedfire.watch.pictures.erasure.selection import ErasureScope

_FOLDER = "erasures"
_POLL_SECONDS = 0.25
_ANSWER_SECONDS = 120
_BROKER_SECONDS = 5


class ErasureRequest(Record):
    """A request's file, with the watch's answer. After an ``error`` the watch goes on trying."""

    model_config = ConfigDict(serialize_by_alias=True, validate_by_name=True)

    selection: ErasureScope
    is_forgotten: bool = False
    error: str | None = Field(None, alias="trouble")


def ask_watch(state: Path, selection: ErasureScope) -> Path:
    """Returns once a running watch has forgotten. The file is there while something is left."""
    file = state / _FOLDER / f"{selection.id}.json"
    write_record(file, ErasureRequest(selection=selection))

    deadline = time.monotonic() + _ANSWER_SECONDS
    with suppress(FileNotFoundError):  # The watch has done all of it.
        while is_in_use(state):
            request = read_record(file, ErasureRequest)
            if request.is_forgotten:
                break
            if request.error or time.monotonic() > deadline:
                raise FedfireError(request.error or "it does not answer")
            time.sleep(_POLL_SECONDS / 2)
    return file


def is_fulfilled(state: Path, request: Path) -> bool:
    """It gives a running watch a moment to reach its broker."""
    deadline = time.monotonic() + _BROKER_SECONDS
    while request.exists() and is_in_use(state) and time.monotonic() < deadline:
        time.sleep(_POLL_SECONDS / 2)
    return not request.exists()


class ErasureListener:
    """The watch's side, which fulfils the requests.

    ``withdraw`` says whether the outputs have taken their pictures back.
    """

    def __init__(
        self,
        state: Path,
        forget: Callable[[ErasureScope], None],
        withdraw: Callable[[ErasureScope], bool],
    ) -> None:
        self._folder = state / _FOLDER
        self._forget = forget
        self._withdraw = withdraw
        self._forgotten: set[str] = set()
        self.worker = Worker("erasures", self._follow_requests)

    def _follow_requests(self) -> float:
        for file in sorted(self._folder.glob("*.json")):
            if re.fullmatch("[0-9a-f]{32}", file.stem):
                with suppress(FedfireError, OSError):  # The command reports a missing answer.
                    self._fulfil(file, read_record(file, ErasureRequest))
        return _POLL_SECONDS

    def _fulfil(self, file: Path, request: ErasureRequest) -> None:
        selection = request.selection
        problem = None
        if selection.id not in self._forgotten:
            try:
                self._forget(selection)
                self._forgotten.add(selection.id)
            except FedfireError as error:
                problem = str(error)

        answer = ErasureRequest(selection=selection, is_forgotten=not problem, error=problem)
        if self._withdraw(selection) and not problem:
            file.unlink()
        elif answer != request:
            write_record(file, answer)
