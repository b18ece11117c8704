"""Who goes first when the cores are busy, and how many of them there are."""

import math
import os
import subprocess
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest

from fedfire.core.processors import cgroup_quota
from fedfire.model.detector.detector import Logits
from fedfire.watch.cameras.turns import Rank, Turns
from fedfire.watch.health.worker import Worker
from fedfire.watch.scoring.verification import (
    FAILED,
    HUNG_SECONDS,
    ROUTINE,
    VerifierClient,
    VerifierPool,
    VerifierQueue,
)
from tests.support.services import PATIENCE, wait_for
from tests.support.verifier import ManualVerifier

NO = Logits(-6, -6)

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")


class Site:
    """Cameras that ask one verifier, on a clock of their own."""

    def __init__(self):
        self.now = 0
        self.served = []
        self.verifier = ManualVerifier(clock=lambda: self.now)

    def ask(self, name, priority):
        client = VerifierClient(self.verifier)
        client.ask(partial(self._look, name), priority)
        return client

    def serve_all(self):
        while self.verifier.waiting:
            self.verifier.serve()
        return self.served

    def _look(self, name):
        self.served.append(name)
        return NO


def test_the_likeliest_fire_goes_first_and_equals_go_in_turn():
    site = Site()
    for name, priority in [("routine", ROUTINE), ("lamp", -1), ("sign", -1), ("fire", 4)]:
        site.ask(name, priority)
        site.now += 1
    assert site.serve_all() == ["fire", "lamp", "sign", "routine"]


def test_a_request_rises_with_what_its_camera_sees_meanwhile():
    site = Site()
    site.ask("lamp", 0)
    client = site.ask("fire", ROUTINE)
    client.raise_priority(3)
    client.raise_priority(ROUTINE)
    assert site.serve_all() == ["fire", "lamp"]


def test_endless_fires_put_off_a_routine_look_but_are_no_fault_and_not_for_ever():
    site = Site()
    routine = site.ask("routine", -math.inf)
    while routine.answer() is None:
        assert routine.error is None
        assert site.now < 300
        site.now += 1
        site.ask("fire", 8)
        site.verifier.serve()
    assert site.now > HUNG_SECONDS


def test_a_request_can_be_withdrawn_only_while_it_waits():
    site = Site()
    early = site.ask("early", 1)
    late = site.ask("late", 0)
    site.verifier.serve()
    assert (early.withdraw(), late.withdraw()) == (False, True)
    site.verifier.serve()
    assert (site.served, early.answer(), late.is_waiting) == (["early"], NO, False)


def test_a_verifier_that_answers_nobody_has_failed_until_it_does():
    site = Site()
    site.now = 10 * HUNG_SECONDS
    client = site.ask("hall", 0)
    assert (client.answer(), client.error) == (None, None)
    site.now += HUNG_SECONDS + 1
    assert (client.answer(), client.error) == (None, FAILED)
    site.serve_all()
    assert (client.answer(), client.error) == (NO, None)


def test_looks_run_side_by_side_and_each_wakes_its_own_camera():
    together = threading.Barrier(3, timeout=PATIENCE)
    woken = []

    def look():
        together.wait()
        return NO

    with ThreadPoolExecutor(3) as threads:
        pool = VerifierPool(threads, 3)
        clients = [VerifierClient(VerifierQueue(pool, partial(woken.append, n))) for n in range(3)]
        for client in clients:
            client.ask(look)
    assert [client.answer() for client in clients] == [NO] * 3
    assert sorted(woken) == [0, 1, 2]


def test_a_suspect_camera_is_served_first_and_a_recording_last():
    turns = Turns()
    for rank in (Rank.RECORDING, Rank.CALM, Rank.SUSPECT):
        turns.add(rank.name, rank)
    assert [turns.take() for _ in range(3)] == ["SUSPECT", "CALM", "RECORDING"]


def test_no_wake_is_lost_and_no_camera_is_with_two_threads_or_served_in_a_pause():
    turns = Turns()
    cameras = "abcde"
    sent = Counter()
    seen = Counter()
    locks = {camera: threading.Lock() for camera in cameras}

    def serve():
        for camera in iter(turns.take, None):
            assert locks[camera].acquire(blocking=False)
            seen[camera] = sent[camera]
            time.sleep(0)
            locks[camera].release()
            turns.give_back(camera, time.monotonic() + 10 * PATIENCE, Rank.CALM)

    for camera in cameras:
        turns.add(camera, Rank.CALM)
    with ThreadPoolExecutor(3) as threads:
        serving = [threads.submit(serve) for _ in range(3)]
        try:
            for number, index in enumerate(np.random.default_rng(0).integers(5, size=2000)):
                sent[cameras[index]] += 1
                turns.wake(cameras[index])
                if number % 50 == 0:
                    with turns.pause():
                        assert not any(lock.locked() for lock in locks.values())
            wait_for(lambda: seen == sent)
        finally:
            turns.close()
    assert [thread.result() for thread in serving] == [None] * 3


@pytest.mark.parametrize(
    ("membership", "files", "cores"),
    [
        ("0::/", {}, math.inf),
        ("0::/", {"cpu.max": "max 100000"}, math.inf),
        ("0::/", {"cpu.max": "150000 100000"}, 1.5),
        ("0::/a.slice/b", {"a.slice/cpu.max": "50000 100000", "a.slice/b/cpu.max": "max 1"}, 0.5),
        (
            "5:memory:/x\n4:cpu,cpuacct:/docker/1",
            {"cpu,cpuacct/cpu.cfs_quota_us": "200000", "cpu,cpuacct/cpu.cfs_period_us": "100000"},
            2,
        ),
        ("1:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, math.inf),
    ],
)
def test_the_quota_is_the_least_of_a_control_group_and_those_above(
    tmp_path, membership, files, cores
):
    for name, text in {"membership": membership, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert cgroup_quota(tmp_path / "membership", tmp_path) == cores


@on_linux
def test_only_the_cores_that_it_may_run_on_count():
    code = "from fedfire.core.processors import usable_cores; print(usable_cores())"
    core = str(min(os.sched_getaffinity(0)))
    printed = subprocess.check_output(["taskset", "--cpu-list", core, sys.executable, "-c", code])
    assert float(printed) == min(1, cgroup_quota())


@on_linux
def test_routine_work_lowers_the_priority_of_its_own_thread_alone():
    before = os.nice(0)
    niceness = []
    worker = Worker("routine", lambda: niceness.append(os.nice(0)) or PATIENCE)
    worker.start(is_routine=True)
    wait_for(lambda: niceness)
    worker.stop(None)
    assert (niceness[0], os.nice(0)) == (min(before + 10, 19), before)
