"""The ``fedfire`` command of any release, with a meter on its verifier and on its threads.

Each look is filled up to LOOK_SECONDS of processor time, as on a slower machine. On SIGUSR1 it
writes its readings to the file METER. It imports nothing of fedfire but the command.
"""

import hashlib
import json
import os
import runpy
import signal
import threading
import time
from collections import defaultdict
from pathlib import Path
from typing import Any

import onnxruntime

BALLAST = bytes(2**22)  # Hashing it, like a look, leaves Python's lock to other threads.

look_seconds: list[float] = []
plain_run = onnxruntime.InferenceSession.run


def metered_run(session: Any, names: Any, inputs: dict[str, Any], *options: Any) -> Any:
    began = time.thread_time()
    outputs = plain_run(session, names, inputs, *options)
    if "image" in inputs and inputs.get("verify"):
        while time.thread_time() < began + float(os.environ["LOOK_SECONDS"]):
            hashlib.sha512(BALLAST)
        look_seconds.append(time.thread_time() - began)
    return outputs


def write_readings(*_: object) -> None:
    threads: defaultdict[str, float] = defaultdict(float)
    for thread in threading.enumerate():
        if thread.ident and thread.is_alive():
            clock = time.pthread_getcpuclockid(thread.ident)
            threads[thread.name.partition("_")[0]] += time.clock_gettime(clock)
    readings = {
        "at": time.monotonic(),
        "processor": time.process_time(),
        "verifier": sum(look_seconds),
        "looks": len(look_seconds),
        "threads": threads,
    }
    unfinished = Path(os.environ["METER"]).with_suffix(".partial")
    unfinished.write_text(json.dumps(readings))
    unfinished.replace(os.environ["METER"])


if __name__ == "__main__":
    onnxruntime.InferenceSession.run = metered_run
    signal.signal(signal.SIGUSR1, write_readings)
    runpy.run_module("fedfire", run_name="__main__")
