"""Whatever breaks, a fire reaches every working output in time, or a fault says why not."""

from collections import Counter

import pytest

from tests.support.chaos import Chaos
from tests.support.chaos_plan import BREAKAGES, DEADLINE, OUTPUTS, Spell, judge, plan

SEED, SECONDS = 73, 60


@pytest.mark.slow
def test_no_fire_goes_unreported_and_no_alarm_is_lost(tmp_path):
    spells = plan(SEED, SECONDS, restarts_until=SECONDS)
    assert {spell.target for spell in spells if spell.kind != "fire"} == set(BREAKAGES)
    assert "killed" in {spell.kind for spell in spells}
    (chaos := Chaos(tmp_path)).run(spells, SECONDS)
    verdicts = list(judge(chaos.spells, chaos.arrivals))
    assert not [verdict for verdict in verdicts if verdict[2] == "missed"]
    assert len(verdicts) >= 8
    assert not chaos.lost_alarms()


@pytest.mark.parametrize(
    ("is_dead", "heard", "verdict"),
    [
        (False, [(12, "alarm")], "alarm"),
        (False, [(5, "alarm"), (11 + DEADLINE, "alarm")], "missed"),
        (False, [(12, "interval")], "missed"),
        (True, [(12, "interval")], "alarm"),
        (False, [(5, "fault")], "missed"),
        (True, [(5, "fault")], "fault"),
        (True, [(5, "fault"), (6, "recovery")], "missed"),
    ],
)
def test_the_rule_can_be_broken(is_dead, heard, verdict):
    spells = [Spell(10, 40, "mjpeg", "fire"), *[Spell(0, 50, "mjpeg", "dead")] * is_dead]
    fields = {"interval": {"event": "alarm", "repeat": "interval"}}
    events = [
        (at, {"event": kind, "camera": "mjpeg", "raised": at} | fields.get(kind, {}))
        for at, kind in heard
    ]
    verdicts = Counter(own[2] for own in judge(spells, dict.fromkeys(OUTPUTS, events)))
    assert verdicts == {verdict: len(OUTPUTS)}
