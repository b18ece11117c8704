"""The real Home Assistant, in a network namespace that has only loopback."""

import ctypes
import json
import os
import subprocess
import tempfile
import threading
from collections import defaultdict
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.support.namespaces import ip
from tests.support.services import wait_for

_CLONE_NEWNET = 0x40000000

needs_home_assistant = pytest.mark.skipif(
    not os.environ.get("FEDFIRE_TEST_HOME_ASSISTANT"),
    reason="set FEDFIRE_TEST_HOME_ASSISTANT to a Python that has it",
)


@contextmanager
def only_loopback():
    """For this thread and all that it starts. Home Assistant would listen on every address."""
    libc = ctypes.CDLL(None)
    with open("/proc/thread-self/ns/net") as outside:
        if libc.unshare(_CLONE_NEWNET):
            pytest.skip("needs the right to make a network namespace")
        try:
            ip("link", "set", "lo", "up")
            yield
        finally:
            assert not libc.setns(outside.fileno(), _CLONE_NEWNET)


class HomeAssistant:
    """``history`` has each entity's states since the start. None is a removal."""

    def __init__(self, folder, broker):
        self._folder, self._broker = folder, broker

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()

    def start(self):
        self.history, self.attributes = defaultdict(list), {}
        script = Path(__file__).with_name("home_assistant_core.py")
        command = [os.environ["FEDFIRE_TEST_HOME_ASSISTANT"], "-I", script]
        command += [tempfile.mkdtemp(dir=self._folder), str(self._broker.port)]
        self._process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )
        self._reader = threading.Thread(target=self._read)
        self._reader.start()

    def kill(self):
        self._process.kill()
        self._reader.join()
        self._process.communicate()

    def call(self, service, entity):
        print(json.dumps([service, entity]), file=self._process.stdin, flush=True)

    def states(self):
        return {entity: own[-1] for entity, own in self.history.copy().items() if own and own[-1]}

    def until(self, entity, state):
        wait_for(lambda: self.states().get(entity) == state or self._process.poll())
        assert self.states().get(entity) == state

    def _read(self):
        for entity, state, attributes in map(json.loads, self._process.stdout):
            self.attributes[entity] = attributes
            self.history[entity].append(state)
