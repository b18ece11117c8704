import subprocess
import sys

import psutil

PROGRAM = """
import subprocess, sys, time
from fedfire.flower.processes import parent_watchdog

parent_watchdog._GRACE_SECONDS = 0
stubborn = [sys.executable, "-c", "import time; time.sleep(600)"]
print(subprocess.Popen(stubborn, start_new_session=True).pid, flush=True)
parent_watchdog._end_with_the_parent()
"""


def test_an_app_in_a_session_of_its_own_ends_with_the_parent():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    handling = "import signal; signal.signal(signal.SIGTERM, lambda *_: None)\n"
    with subprocess.Popen([sys.executable, "-c", handling + PROGRAM], **pipes) as program:
        app = psutil.Process(int(program.stdout.readline()))
        program.stdin.close()
    assert not psutil.wait_procs([app], 60)[1]
