"""The sample of ordinary frames, on a clock of the test's own."""

import uuid
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from fedfire.data.dataset.verdicts import Example, write_example
from fedfire.watch.pictures.ordinary_frames import OrdinaryFrames
from fedfire.watch.settings import Ordinary

MIDNIGHT = datetime(2026, 1, 1, tzinfo=UTC)
AT_ONCE = SimpleNamespace(submit=lambda _, job: job())


def play(
    folder, minutes, level_at=lambda minute: minute % 250, alarms=(), days_ahead=0, **settings
):
    """Gives each kept frame's minute and brightness."""
    sample = OrdinaryFrames(folder, Ordinary(**settings), AT_ONCE)
    for minute in minutes:
        if minute in alarms:
            sample.distrust("hall", 60 * minute)
        elif sample.is_due("hall", 60 * minute):
            pixels = np.full((24, 32, 3), level_at(minute), np.uint8)
            taken = MIDNIGHT + timedelta(days=days_ahead, minutes=minute)
            sample.offer("hall", pixels, 60 * minute, taken)
    kept = {}
    for path in sorted(folder.glob("no_fire/ordinary/hall/2*.jpg")):
        taken = datetime.strptime(path.stem + "+0000", "%Y%m%dT%H%M%S%z")
        kept[(taken - MIDNIGHT) // timedelta(minutes=1)] = Image.open(path).getpixel((0, 0))[0]
    return kept


def test_a_short_night_and_one_odd_moment_outlast_many_like_days_and_a_restart(tmp_path):
    def level_at(minute):
        return {20: 10, 21: 10, 50: 100}.get(minute, 200 + minute % 7)

    play(tmp_path, range(100), level_at, frames=5)
    kept = play(tmp_path, range(100, 300), level_at, frames=5)
    assert (len(kept), kept[20], kept[50]) == (5, 10, 100)


def test_nothing_is_kept_from_the_minutes_around_an_alarm(tmp_path):
    kept = play(tmp_path, range(40), alarms={20, 21})
    assert sorted(kept) == [*range(15), *range(26, 35)]


@pytest.mark.parametrize(("verdict", "first"), [("missed", 41), ("false", 0)])
def test_a_fire_that_is_reported_later_takes_its_frames_out(tmp_path, verdict, first):
    play(tmp_path, range(60))
    facts = {"camera": "hall", "hazard": "fire", "time": MIDNIGHT + timedelta(minutes=10)}
    write_example(tmp_path, Example(id=uuid.uuid4().hex, verdict=verdict, frames=[], **facts), [])
    assert min(play(tmp_path, range(60, 70))) == first


def test_old_and_damaged_frames_go_but_a_persons_own_files_stay(tmp_path):
    play(tmp_path, [*range(10), *range(2000, 2010)])
    (own := tmp_path / "no_fire/ordinary/hall/mine.jpg").write_bytes(b"")
    (own.parent / "20260102T092000.jpg").write_bytes(b"damaged")
    assert min(play(tmp_path, range(2010, 2020), days=1)) == 2001
    assert own.exists()


@pytest.mark.parametrize("days_ahead", [4000, -4000])
def test_a_wrong_date_costs_no_frame(tmp_path, days_ahead):
    before = play(tmp_path, range(10))
    during = play(tmp_path, range(10, 20), days_ahead=days_ahead)
    assert len(during) == 2 * len(before) == 10
    assert sorted(play(tmp_path, range(20, 30))) == [*before, *range(20, 25)]
