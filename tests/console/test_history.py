"""The stored history: searching and expiry against plain lists, and a disk that fails."""

import random
import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedfire.console.history.records import Activity, Incident, Signature
from fedfire.console.history.store import History, Paging, Search
from fedfire.watch.pictures.disk_writer import DiskWriter
from fedfire.watch.settings import Retention

NOW = datetime(2030, 1, 1, tzinfo=UTC)


@pytest.fixture(scope="module")
def disk():
    with closing(DiskWriter("history")) as own:
        yield own


def incident(days_ago=0, **fields):
    time = NOW - timedelta(days_ago)
    return Incident(**{"camera": "hall", "hazard": "fire", "time": time, "ended": time} | fields)


@pytest.fixture(scope="module")
def filled(tmp_path_factory, disk):
    history, choice = (
        History(tmp_path_factory.mktemp("history"), disk, list),
        random.Random(0).choice,
    )
    incidents = [
        incident(
            choice(range(10)),
            camera=choice(["hall", "'; --"]),
            hazard=choice(["fire", "smoke"]),
            verdict=choice([None, "real", "false", "missed"]),
            acknowledged=choice([None, Signature(by="robin")]),
        )
        for _ in range(60)
    ]
    for own in incidents:
        history.add(own)
    return history, incidents


DAYS = st.none() | st.integers(0, 10).map(lambda days: NOW - timedelta(days))


@given(
    st.builds(
        Search,
        camera=st.sampled_from([None, "hall", "'; --", "gone"]),
        hazard=st.sampled_from([None, "fire", "smoke"]),
        review=st.sampled_from([None, "unacknowledged", "unjudged", "real", "false", "missed"]),
        since=DAYS,
        until=DAYS,
        limit=st.integers(1, 9),
    )
)
def test_the_pages_of_a_search_add_up_to_all_that_match_newest_first(filled, search):
    history, incidents = filled

    def matches(own):
        reviews = [None, own.verdict or "unjudged", not own.acknowledged and "unacknowledged"]
        return (
            search.camera in (None, own.camera)
            and search.hazard in (None, own.hazard)
            and search.review in reviews
            and (search.since or own.time) <= own.time < (search.until or NOW + timedelta(1))
        )

    wanted = sorted(filter(matches, incidents), key=lambda own: (own.time, own.id), reverse=True)
    found, total = history.search(search)
    while found and (page := history.search(search.model_copy(update={"before": found[-1].id}))[0]):
        found += page
    assert (found, total) == (wanted, len(wanted))


@pytest.mark.parametrize(("retention", "kept"), [({"days": 3.5}, 4), ({"megabytes": 3.1}, 2)])
def test_the_oldest_expire_with_their_files_but_no_standing_alarm(tmp_path, disk, retention, kept):
    history = History(tmp_path, disk, list)
    standing, *over = incident(9, ended=None), *map(incident, range(6))
    for own in (standing, *over):
        history.add(own)
        history.files.put(own.id, "clip.mp4", b"clip")
        history.set_size(own.id, 10**6)
        history.record(Activity(time=own.time, what="test"))
    disk.flush(60)
    history.expire(Retention(**retention), NOW.timestamp())
    disk.flush(60)
    assert history.search(Search())[0] == (wanted := [*over[:kept], standing])
    assert {own.name for own in (tmp_path / "incidents").iterdir()} == {own.id for own in wanted}
    assert len(history.activity(Paging())) == (4 if "days" in retention else 7)


def test_a_damaged_file_is_set_aside_and_nothing_new_is_lost(tmp_path, disk):
    (tmp_path / "history.sqlite").write_bytes(damaged := b"no database" * 500)
    history = History(tmp_path, disk, list)
    history.add(new := incident())
    assert "damaged" in history.database.error
    history.database.close()
    assert History(tmp_path, disk, list).search(Search())[0] == [new]
    assert (tmp_path / "history.damaged").read_bytes() == damaged


def test_it_goes_on_in_memory_until_the_disk_is_back(tmp_path, disk):
    (folder := tmp_path / "console").touch()
    history = History(folder, disk, list)
    history.add(new := incident())
    history.database.restore()
    assert "only in memory" in history.database.error
    assert history.get(new.id) == new
    folder.unlink()
    history.database.restore()
    assert not history.database.error
    assert History(folder, disk, list).get(new.id) == new


def test_a_newer_format_is_left_as_it_is(tmp_path, disk):
    with closing(sqlite3.connect(file := tmp_path / "history.sqlite")) as newer:
        newer.execute("PRAGMA user_version = 2")
    before, history = file.read_bytes(), History(tmp_path, disk, list)
    history.add(incident())
    assert "upgrade fedfire" in history.database.error
    history.database.close()
    assert file.read_bytes() == before
