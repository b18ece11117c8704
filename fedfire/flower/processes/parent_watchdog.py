"""Runs a program until standard input closes, as it does if the parent is killed.

python -m fedfire.flower.processes.parent_watchdog MODULE:FUNCTION ARGUMENT...
"""

import os
import pkgutil
import signal
import sys
import threading
import time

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
    main = pkgutil.resolve_name(sys.argv[0])
    main()
