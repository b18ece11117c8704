"""Runs one of Flower's programs until standard input closes, as it does if the parent is killed."""

import os
import signal
import sys
import threading
import time
from contextlib import suppress
from importlib.metadata import entry_points

import psutil

_GRACE_SECONDS = 10


def _end_with_the_parent() -> None:
    os.read(0, 1)
    family = psutil.Process().children(recursive=True)
    os.kill(os.getpid(), signal.SIGTERM)
    for member in family:  # An app that is sending when its SuperLink ends would retry for ever.
        with suppress(psutil.NoSuchProcess):
            member.kill()
    time.sleep(_GRACE_SECONDS)
    os._exit(1)


if __name__ == "__main__":
    del sys.argv[0]
    threading.Thread(target=_end_with_the_parent, daemon=True).start()
    entry_points(group="console_scripts")[sys.argv[0]].load()()
