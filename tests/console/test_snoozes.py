"""A snooze is limited, and never leaves an output with an alarm that does not end."""

from datetime import UTC, datetime, timedelta

import pytest

from fedfire.watch.alarms.events import Event
from fedfire.watch.alarms.snoozes import Snoozes

NOW = datetime(2030, 1, 1, tzinfo=UTC)
SNOOZE = Event(event="snoozed", camera="hall", until=NOW + timedelta(minutes=30))


@pytest.mark.parametrize(
    ("story", "heard"),
    [
        ("snoozed alarm clear fault", "snoozed fault"),
        ("alarm snoozed repeat clear", "alarm snoozed clear"),
        ("snoozed alarm resumed repeat clear", "snoozed resumed repeat clear"),
        ("snoozed smoke smoke-clear resumed alarm", "snoozed resumed alarm"),
    ],
)
def test_outputs_hear_the_end_of_just_those_alarms_that_they_heard_of(story, heard):
    special = {"snoozed": SNOOZE, "repeat": Event(event="alarm", camera="hall", repeat="interval")}
    snoozes = Snoozes({})
    assert heard.split() == [
        word
        for word in story.split()
        if not snoozes.note(special.get(word) or Event(event=word, camera="hall")).snoozed
    ]


@pytest.mark.parametrize(
    ("calendar", "steady", "cameras", "is_over"),
    [
        (29, 29, ["hall"], False),
        (30, 1, ["hall"], True),
        (1, 30, ["hall"], True),
        (-600, 1, ["hall"], True),
        (1, 1, ["yard"], True),
    ],
)
def test_it_ends_by_either_clock_or_with_its_camera(calendar, steady, cameras, is_over):
    snoozes = Snoozes({"hall": SNOOZE})
    assert not snoozes.over(["hall"], NOW, 0)
    assert bool(snoozes.over(cameras, NOW + timedelta(minutes=calendar), 60 * steady)) == is_over
