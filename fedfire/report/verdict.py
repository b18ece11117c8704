"""What a reader should know first, in plain sentences, with the bad news."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from fedfire.core.formatting import listed, percent, plural
from fedfire.model.heads.metrics import Rates
from fedfire.report.curves import accuracies
from fedfire.report.run import RunHistory
from fedfire.report.timeline import Part, Timeline

_NEAR_CHANCE = 0.1  # Above the accuracy of a guess.
_WEAK_SOURCE = 0.1  # More errors than on all sources together.


class Conclusion(NamedTuple):
    text: str
    is_bad: bool = False


def headline(run: RunHistory) -> Conclusion:
    if not (summary := run.summary):
        if not run.records:
            return Conclusion("The run has not finished its first round.")
        return Conclusion(f"The run is unfinished, after round {run.last_round}.")
    if summary.accuracy is not None and summary.confusion:
        right = f"gets {percent(summary.accuracy)} of the test examples right"
        counts = [sum(row) for row in summary.confusion]
        if summary.accuracy < max(counts) / sum(counts) + _NEAR_CHANCE:
            return Conclusion(f"The model does not work: it {right}, about as a guess would.", True)
        return Conclusion(f"The model {right}.")
    if not summary.test:
        return Conclusion(
            "The model is trained but untested: the data set has no test split.", True
        )
    score = summary.test.balanced_accuracy
    subject = "On composite pictures, the detector" if summary.composite else "The detector"
    if score is not None and score < 0.5 + _NEAR_CHANCE:
        return Conclusion(f"{subject} does not work: it {_deeds(summary.test)}.", True)
    return Conclusion(f"{subject} {_deeds(summary.test)}.", score is None)


def findings(
    run: RunHistory, timeline: Timeline, counts: Mapping[tuple[str, str], int]
) -> list[Conclusion]:
    """``counts`` has the test pictures by source and label, if they are known."""
    return [*_of_the_model(run, counts), *_of_evictions(run), *_of_attendance(run, timeline)]


def _deeds(rates: Rates) -> str:
    finds = f"finds {percent(rates.fire_recall)} of the fires"
    errs = f"raises a false alarm on {percent(rates.false_alarm_rate)} of the pictures without one"
    if rates.fire_recall is None:
        return f"was tested on no fire, and {errs}"
    if rates.false_alarm_rate is None:
        return f"{finds}, but was tested on nothing else"
    return f"{finds}, and {errs}"


def _of_the_model(run: RunHistory, counts: Mapping[tuple[str, str], int]) -> Iterator[Conclusion]:
    if not run.summary or not (test := run.summary.test):
        if (scores := accuracies(run)) and not (run.summary and run.summary.confusion):
            round = max(scores)
            if run.summary and run.summary.selected_round in scores:
                round = run.summary.selected_round
            score = percent(scores[round])
            yield Conclusion(f"On validation, the model of round {round} scores {score}.")
        if not run.summary:
            yield Conclusion("It is still going on, or was interrupted. The test comes at its end.")
        return
    overall = _errors(test)
    excess = {
        (source, label): (error - overall[label], error)
        for source, rates in run.summary.test_by_source.items()
        for label, error in _errors(rates).items()
    }
    for label, deed, noun in (
        ("fire", "misses", "fires"),
        ("no_fire", "raises a false alarm on", "pictures without fire"),
    ):
        worst = max(
            (key for key in excess if key[1] == label), key=excess.__getitem__, default=None
        )
        if worst and excess[worst][0] > _WEAK_SOURCE:
            error, count = excess[worst][1], counts.get(worst)
            share = f"{error * count:.0f} of {count}" if count else f"{percent(error)} of the"
            yield Conclusion(f"On {worst[0]} it does worse, and {deed} {share} {noun}.", True)


def _errors(rates: Rates) -> dict[str, float]:
    missed = None if rates.fire_recall is None else 1 - rates.fire_recall
    errors = {"fire": missed, "no_fire": rates.false_alarm_rate}
    return {label: error for label, error in errors.items() if error is not None}


def _of_evictions(run: RunHistory) -> Iterator[Conclusion]:
    def evicted(nodes: list[str]) -> str:
        return listed([f"{node} in round {run.evicted[node].round}" for node in nodes])

    attackers = run.attackers or []
    if caught := [node for node in run.evicted if node in attackers]:
        share = f"{len(caught)} of {plural(len(attackers), 'attacker')}"
        yield Conclusion(
            f"Evicted {'the attacker' if len(attackers) == 1 else share}: {evicted(caught)}."
        )
    if free := [node for node in attackers if node not in run.evicted]:
        who = f"{plural(len(free), 'attacker')} ({run.settings.attack})"
        yield Conclusion(f"Did not evict {who}: {listed(free)}.{_sway(run, free)}", True)
    if others := [node for node in run.evicted if node not in attackers]:
        who = plural(len(others), "node" if run.attackers is None else "honest node")
        yield Conclusion(f"Evicted {who}: {evicted(others)}.", True)
    if back := dict.fromkeys(e.node for e in run.evictions if e.node not in run.evicted):
        yield Conclusion(f"Evicted, and later reinstated: {listed(back)}.")
    if not (run.evictions or attackers) and run.records:
        yield Conclusion("No node was evicted." if run.summary else "No eviction is on record.")
    elif attackers and all(eviction.node in attackers for eviction in run.evictions):
        yield Conclusion("No honest node was evicted.")


def _sway(run: RunHistory, nodes: list[str]) -> str:
    shares = [
        sum(record.weights.get(node, 0) for node in nodes) / total
        for record in run.records
        if (total := sum(record.weights.values())) > 0
    ]
    if not shares:
        return ""
    rounds = (
        f"In the {plural(len(shares), 'round')} with weights"
        if len(shares) < len(run.records)
        else "On average"
    )
    who = "it" if len(nodes) == 1 else "they"
    return f" {rounds}, {who} had {percent(sum(shares) / len(shares))} of the weight."


def _of_attendance(run: RunHistory, timeline: Timeline) -> Iterator[Conclusion]:
    known = {*run.evicted, *(run.attackers or ())}
    for part, words in (
        (Part.suspect, "Left out as suspect"),
        (Part.rejected, "Sent a bad reply"),
        (Part.absent, "Absent"),
    ):
        such = [i for i in timeline.incidents if i.part is part and i.node not in known]
        such.sort(key=lambda incident: -len(incident.rounds))
        if nodes := [f"{i.node} in {plural(len(i.rounds), 'round')}" for i in such]:
            yield Conclusion(f"{words}: {listed(nodes)}.", True)
    gone = [n for n, round in run.last_asked.items() if round < run.records[-1].round]
    if gone := [node for node in gone if node not in run.evicted]:
        why = "`fedfire federation status` shows who is evicted or still a member"
        yield Conclusion(
            f"No longer asked: {listed(gone)}. The records give no reason; {why}.", True
        )
    if missing := len(run.rounds) - len(run.records):
        yield Conclusion(
            f"This node has no record of {plural(missing, 'round')} that it was away for."
        )
