"""A step of the machine's clock deletes nothing, and changes no order."""

import os
from contextlib import closing
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedfire.console.history import store
from fedfire.console.history.records import Activity, Incident, Paging, Search
from fedfire.core.clock import SteadyDate
from fedfire.watch.pictures.disk_writer import DiskWriter
from fedfire.watch.pictures.snapshots import SnapshotStore
from fedfire.watch.settings import Retention

DAY = 86_400
TODAY = 1_900_000_000


class Machine:
    """A history on a machine whose calendar is wrong by ``error`` seconds."""

    def __init__(self, folder, disk):
        self.folder = folder
        self.disk = disk
        self.steady = 0
        self.error = 0

    def calendar(self):
        return TODAY + self.steady + self.error

    def restart(self):
        self.disk.flush(60)
        self.history = store.History(self.folder, self.disk, list)
        self.history.load()

    def alarm(self):
        time = datetime.fromtimestamp(self.calendar(), UTC)
        arrived = self.history.next_arrival()
        incident = Incident(camera="hall", hazard="fire", time=time, ended=time, arrived=arrived)
        self.history.add(incident)
        self.history.files.put(incident.id, "clip.mp4", b"clip")
        self.history.record(Activity(what="test", time=time))
        return incident

    def run_for(self, days):
        """Gives the numbers of incidents, their folders and actions that are left."""
        self.steady += days * DAY
        self.disk.flush(60)
        self.history.expire(Retention(days=90), self.calendar())
        self.history.remove_strays(Retention(days=90), self.calendar())
        self.disk.flush(60)
        _, incidents = self.history.search(Search())
        folders = len([*self.folder.glob("incidents/*")])
        return incidents, folders, len(self.history.activity(Paging()))


@pytest.fixture
def machine(tmp_path, monkeypatch):
    with closing(DiskWriter("history")) as disk:
        machine = Machine(tmp_path, disk)
        monkeypatch.setattr(store, "time", SimpleNamespace(time=machine.calendar))
        monkeypatch.setattr(store, "SteadyDate", lambda to: SteadyDate(to, lambda: machine.steady))
        machine.restart()
        yield machine


@pytest.mark.parametrize("error_days", [4000, -4000])
@pytest.mark.parametrize("restarts", [False, True])
def test_all_is_kept_for_its_days_also_what_came_during_the_step(machine, error_days, restarts):
    machine.alarm()
    machine.error = error_days * DAY
    if restarts:
        machine.restart()
    machine.alarm()
    assert machine.run_for(1) == (2, 2, 2)
    machine.error = 0
    assert machine.run_for(88) == (2, 2, 2)
    assert machine.run_for(2) == (0, 0, 0)


def test_the_days_for_which_a_machine_was_off_count_a_week_later(machine):
    machine.alarm()
    machine.error = 200 * DAY
    machine.restart()
    fresh = machine.alarm()
    assert machine.run_for(4) == (2, 2, 2)
    machine.restart()
    assert machine.run_for(4) == (1, 1, 1)
    assert machine.history.newest("hall") == fresh


def test_the_last_to_arrive_stays_the_newest_through_a_restart(machine):
    machine.alarm()
    machine.error = 3600
    seen = machine.alarm()
    machine.error = -3600
    unseen = machine.alarm()
    machine.restart()
    assert machine.history.newest("hall") == machine.history.pending[0].newest == unseen
    assert machine.history.acknowledge(seen, "robin", of_any_alarm=True) == 2
    machine.history.expire(Retention(megabytes=0.001), machine.calendar())
    assert machine.history.search(Search())[0] == [unseen]


@given(st.lists(st.tuples(st.integers(0, 3600), st.integers(-(10**9), 10**9)), max_size=30))
def test_a_steady_date_only_rises_and_no_brief_step_moves_it_far(tmp_path_factory, steps):
    steady = 0
    date = SteadyDate(tmp_path_factory.getbasetemp() / "never-saved.json", lambda: steady)
    readings = [date.now(TODAY)]
    for seconds, error in steps:
        steady += seconds
        readings.append(date.now(TODAY + steady + error))
    assert readings == sorted(set(readings))
    assert readings[-1] - TODAY - steady <= 601 * len(steps)


def test_snapshots_from_a_date_that_was_ahead_go_before_newer_ones(tmp_path):
    ahead = tmp_path / "hall-20990101T00h_frame_000000000.jpg"
    ahead.write_bytes(bytes(400))
    os.utime(ahead, (4e9, 4e9))
    snapshots = SnapshotStore(tmp_path, megabytes=0.001)
    saved = {snapshots.save(camera, bytes(400)) for camera in ("yard", "cellar")}
    assert set(tmp_path.iterdir()) == saved
