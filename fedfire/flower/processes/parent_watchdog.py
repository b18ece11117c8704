"""Runs one of Flower's programs until standard input closes, as it does if the parent is killed."""

import os
import signal
import sys
import threading
import time
from importlib.metadata import entry_points

from fedfire.core.process_tree import descendants, kill_all

_GRACE_SECONDS = 10


def _end_with_the_parent() -> None:
    os.read(0, 1)
    family = descendants(os.getpid())
    os.kill(os.getpid(), signal.SIGTERM)
    kill_all(family)  # An app that is sending when its SuperLink ends would retry for ever.
    time.sleep(_GRACE_SECONDS)
    os._exit(1)


if __name__ == "__main__":
    del sys.argv[0]
    threading.Thread(target=_end_with_the_parent, daemon=True).start()
    entry_points(group="console_scripts")[sys.argv[0]].load()()
