"""What a reader should know first, in plain sentences, with the bad news."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from fedfire.core.formatting import listed, percent, plural
from fedfire.model.heads.metrics import Rates
from fedfire.report.curves import accuracies
from fedfire.report.run import RunHistory
from fedfire.report.timeline import Part, Timeline

_NEAR_CHANCE = 0.1  # Above the accuracy of a guess.
_WEAK_SOURCE = 0.1  # More errors than on all sources together.


class Conclusion(NamedTuple):
    """One sentence of a verdict, and whether it is bad news."""

    text: str
    is_bad: bool = False


def headline(run: RunHistory) -> Conclusion:
    summary = run.summary
    if not summary:
        if not run.records:
            return Conclusion("The run has not finished its first round.")
        return Conclusion(f"The run is unfinished, after round {run.last_round}.")

    if summary.accuracy is not None and summary.confusion:
        right = f"gets {percent(summary.accuracy)} of the test examples right"
        counts = [sum(row) for row in summary.confusion]
        if summary.accuracy < max(counts) / sum(counts) + _NEAR_CHANCE:
            return Conclusion(
                f"The model does not work: it {right}, about as a guess would.", is_bad=True
            )
        return Conclusion(f"The model {right}.")

    if not summary.test:
        return Conclusion(
            "The model is trained but untested: the data set has no test split.", is_bad=True
        )
    score = summary.test.balanced_accuracy
    subject = "On composite pictures, the detector" if summary.composite else "The detector"
    if score is not None and score < 0.5 + _NEAR_CHANCE:
        return Conclusion(f"{subject} does not work: it {_performance(summary.test)}.", is_bad=True)
    return Conclusion(f"{subject} {_performance(summary.test)}.", is_bad=score is None)


def findings(
    run: RunHistory, timeline: Timeline, counts: Mapping[tuple[str, str], int]
) -> list[Conclusion]:
    """``counts`` has the test pictures by source and label, if they are known."""
    return [
        *_of_progress(run),
        *_of_weak_sources(run, counts),
        *_of_evictions(run),
        *_of_attendance(run, timeline),
    ]


def _performance(rates: Rates) -> str:
    finds = f"finds {percent(rates.fire_recall)} of the fires"
    errs = f"raises a false alarm on {percent(rates.false_alarm_rate)} of the pictures without one"
    if rates.fire_recall is None:
        return f"was tested on no fire, and {errs}"
    if rates.false_alarm_rate is None:
        return f"{finds}, but was tested on nothing else"
    return f"{finds}, and {errs}"


def _of_progress(run: RunHistory) -> Iterator[Conclusion]:
    """What validation says, as long as there is no test."""
    summary = run.summary
    if summary and (summary.test or summary.confusion):
        return
    scores = accuracies(run)
    if scores:
        round = max(scores)
        if summary and summary.selected_round in scores:
            round = summary.selected_round
        score = percent(scores[round])
        yield Conclusion(f"On validation, the model of round {round} scores {score}.")
    if not summary:
        yield Conclusion("It is still going on, or was interrupted. The test comes at its end.")


def _of_weak_sources(
    run: RunHistory, counts: Mapping[tuple[str, str], int]
) -> Iterator[Conclusion]:
    """For each kind of error, the source with the most, if it has far more than the others."""
    if not (run.summary and run.summary.test):
        return
    overall = _error_rates(run.summary.test)
    by_source = {name: _error_rates(rates) for name, rates in run.summary.test_by_source.items()}

    for label, deed, noun in (
        ("fire", "misses", "fires"),
        ("no_fire", "raises a false alarm on", "pictures without fire"),
    ):
        errors = {source: rates[label] for source, rates in by_source.items() if label in rates}
        if not errors:
            continue
        worst = max(errors, key=errors.__getitem__)
        error = errors[worst]
        if error - overall[label] > _WEAK_SOURCE:
            count = counts.get((worst, label))
            share = f"{error * count:.0f} of {count}" if count else f"{percent(error)} of the"
            yield Conclusion(f"On {worst} it does worse, and {deed} {share} {noun}.", is_bad=True)


def _error_rates(rates: Rates) -> dict[str, float]:
    """By label, for the labels that were tested."""
    missed = None if rates.fire_recall is None else 1 - rates.fire_recall
    errors = {"fire": missed, "no_fire": rates.false_alarm_rate}
    return {label: error for label, error in errors.items() if error is not None}


def _of_evictions(run: RunHistory) -> Iterator[Conclusion]:
    def with_rounds(nodes: Sequence[str]) -> str:
        return listed([f"{node} in round {run.evicted[node].round}" for node in nodes])

    attackers = run.attackers or []
    caught = [node for node in run.evicted if node in attackers]
    if caught:
        share = f"{len(caught)} of {plural(len(attackers), 'attacker')}"
        who = "the attacker" if len(attackers) == 1 else share
        yield Conclusion(f"Evicted {who}: {with_rounds(caught)}.")

    free = [node for node in attackers if node not in run.evicted]
    if free:
        who = f"{plural(len(free), 'attacker')} ({run.settings.attack})"
        text = f"Did not evict {who}: {listed(free)}.{_influence(run, free)}"
        yield Conclusion(text, is_bad=True)

    others = [node for node in run.evicted if node not in attackers]
    if others:
        who = plural(len(others), "node" if run.attackers is None else "honest node")
        yield Conclusion(f"Evicted {who}: {with_rounds(others)}.", is_bad=True)

    ever_evicted = dict.fromkeys(eviction.node for eviction in run.evictions)
    reinstated = [node for node in ever_evicted if node not in run.evicted]
    if reinstated:
        yield Conclusion(f"Evicted, and later reinstated: {listed(reinstated)}.")

    if not (ever_evicted or attackers) and run.records:
        yield Conclusion("No node was evicted." if run.summary else "No eviction is on record.")
    elif attackers and all(node in attackers for node in ever_evicted):
        yield Conclusion("No honest node was evicted.")


def _influence(run: RunHistory, nodes: Sequence[str]) -> str:
    """A sentence on the nodes' share of the weight, if the defense gives weights."""
    shares = []
    for record in run.records:
        total = sum(record.weights.values())
        if total > 0:
            shares.append(sum(record.weights.get(node, 0) for node in nodes) / total)
    if not shares:
        return ""

    when = "On average"
    if len(shares) < len(run.records):
        when = f"In the {plural(len(shares), 'round')} with weights"
    who = "it" if len(nodes) == 1 else "they"
    return f" {when}, {who} had {percent(sum(shares) / len(shares))} of the weight."


def _of_attendance(run: RunHistory, timeline: Timeline) -> Iterator[Conclusion]:
    already_named = {*run.evicted, *(run.attackers or ())}
    for part, words in (
        (Part.suspect, "Left out as suspect"),
        (Part.rejected, "Sent a bad reply"),
        (Part.absent, "Absent"),
    ):
        incidents = [
            incident
            for incident in timeline.incidents
            if incident.part is part and incident.node not in already_named
        ]
        incidents.sort(key=lambda incident: -len(incident.rounds))
        nodes = [
            f"{incident.node} in {plural(len(incident.rounds), 'round')}" for incident in incidents
        ]
        if nodes:
            yield Conclusion(f"{words}: {listed(nodes)}.", is_bad=True)

    gone = [
        node
        for node, round in run.last_asked.items()
        if round < run.records[-1].round and node not in run.evicted
    ]
    if gone:
        text = (
            f"No longer asked: {listed(gone)}. The records give no reason; "
            "`fedfire federation status` shows who is evicted or still a member."
        )
        yield Conclusion(text, is_bad=True)

    missing = len(run.rounds) - len(run.records)
    if missing:
        yield Conclusion(
            f"This node has no record of {plural(missing, 'round')} that it was away for."
        )
