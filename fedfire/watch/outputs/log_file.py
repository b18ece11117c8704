"""Events as JSON lines in a file."""

from contextlib import suppress
from pathlib import Path

from fedfire.watch.alarms.events import Event
from fedfire.watch.outputs.base import Output, UnreachableError


class LogFile(Output):
    """It opens the file for each event, so that it can be rotated at any time."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def deliver(self, event: Event) -> None:
        line = event.line().encode() + b"\n"
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with self._path.open("ab", buffering=0) as file:
                if (written := file.write(line)) < len(line):
                    with suppress(OSError):  # Half a line would spoil the next one too.
                        file.truncate(file.tell() - written)
                    raise UnreachableError("No space left on device")
        except OSError as error:
            raise UnreachableError(error.strerror) from None
