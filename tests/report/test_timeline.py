"""What a report says of the nodes, from records that tell a known story."""

import csv
from dataclasses import replace
from pathlib import Path

import pytest

from fedfire.report.run import RunHistory
from fedfire.report.spreadsheet import csv_bytes
from fedfire.report.timeline import Timeline, timeline_csv
from fedfire.report.verdict import findings
from fedfire.rounds.record import RoundRecord
from fedfire.training.runs.folder import RunFolder
from fedfire.training.settings.experiment import experiment


def story(*rounds, attackers=None):
    records = [
        RoundRecord(**{"round": number, "admitted": ["a", "b"], "rejected": {}, **facts})
        for number, facts in enumerate(rounds, start=1)
    ]
    return RunHistory("story", RunFolder(Path()), experiment(), None, records, attackers)


def parts(run):
    return {node: [cell.part.name for cell in row] for node, row in Timeline.of(run).rows.items()}


def verdict(run):
    return {finding.text: finding.is_bad for finding in findings(run, Timeline.of(run), {})}


def cells(content):
    return list(csv.reader(content.decode("utf-8-sig").splitlines()))


EVICTION = {"suspects": {"b": "harm"}, "evictions": {"b": "too much harm"}}


def test_each_part_that_a_node_can_have():
    run = story(
        {"weights": {"a": 0.9, "b": 0.1}, "coordinator": "b", "payload_bytes": {"b": 7}},
        {"admitted": ["a"], "rejected": {"b": "no-reply"}},
        {"admitted": ["a"], "rejected": {"b": "corrupt"}},
        {"suspects": {"b": "harm"}},
        EVICTION,
        {"admitted": ["a"]},
        {"reinstated": ["b"]},
    )
    expected = ["discounted", "absent", "rejected", "suspect", "evicted", "out", "counted"]
    assert parts(run) == {"a": ["counted"] * 7, "b": expected}
    rows = [row[1:] for row in cells(timeline_csv(run)) if row[0] == "b"]
    assert [row[1] for row in rows] == expected
    assert rows[0] == ["1", "discounted", "1", "0.1", "7", ""]
    assert rows[4][-1] == "too much harm"
    assert "Evicted, and later reinstated: b." in verdict(run)


@pytest.mark.parametrize(
    ("attackers", "text", "is_bad"),
    [
        (["b"], "Evicted the attacker: b in round 2.", False),
        ([], "Evicted 1 honest node: b in round 2.", True),
        (None, "Evicted 1 node: b in round 2.", True),
        (["a", "b"], "Evicted 1 of 2 attackers: b in round 2.", False),
    ],
)
def test_the_verdict_tells_a_good_eviction_from_a_bad_one(attackers, text, is_bad):
    assert verdict(story({}, EVICTION, attackers=attackers))[text] is is_bad


def test_an_attacker_that_stays_is_bad_news_with_its_weight():
    run = story({"weights": {"a": 0.5, "b": 0.5}}, {"weights": {"a": 1, "b": 0}}, attackers=["b"])
    (text,) = [text for text, is_bad in verdict(run).items() if is_bad]
    assert text.startswith("Did not evict 1 attacker")
    assert text.endswith("it had 25.0% of the weight.")


def test_a_long_run_has_few_columns_and_hides_no_incident():
    row = parts(story(*[{}] * 612, {"suspects": {"b": "harm"}}, *[{}] * 387))["b"]
    assert row == ["counted"] * 30 + ["suspect"] + ["counted"] * 19


def test_rounds_that_a_node_was_away_for_are_not_made_up():
    run = story({}, {}, {})
    run = replace(run, records=run.records[::2])
    assert parts(run)["a"] == ["counted", "unrecorded", "counted"]
    assert any("no record of 1 round" in text for text in verdict(run))


def test_a_spreadsheet_gets_no_formula():
    row = ["=1+1", " @a", "-b", "+c", "\t=d", 'e",\n=f', -1.5, None]
    expected = ["'=1+1", "' @a", "'-b", "'+c", "\\t=d", 'e",\\n=f', "-1.5", ""]
    assert cells(csv_bytes(["heading"], [row]))[1] == expected
