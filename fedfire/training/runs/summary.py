"""Ends a run: takes the selected model, and uses the test split for the only time."""

import hashlib
from collections import Counter, defaultdict
from statistics import fmean

from fedfire.privacy.accounting import Guarantee
from fedfire.rounds.state import State
from fedfire.training.runs.folder import RunFolder
from fedfire.training.runs.results import Summary
from fedfire.training.tasks.base import Task


def finish(
    folder: RunFolder,
    task: Task,
    state: State,
    attackers: list[str] | None,
    privacy: Guarantee | None = None,
) -> Summary:
    model = task.pack_model(state.selected_weights)
    sizes: list[int] = []
    rejections: dict[str, Counter[str]] = defaultdict(Counter)
    for record in folder.records():
        sizes += record.payload_bytes.values()
        for node, why in record.rejected.items():
            rejections[node][why] += 1
    summary = Summary(
        rounds=state.round,
        model_sha256=hashlib.sha256(model).hexdigest(),
        uplink_bytes_per_update=round(fmean(sizes or [0])),
        attackers=attackers,
        evicted={node: eviction.round for node, eviction in sorted(state.evicted.items())},
        selected_round=state.selection.round if state.selection else state.round,
        validation=state.selection.validation if state.selection else None,
        eviction_reasons={node: e.reason for node, e in sorted(state.evicted.items())},
        rejections={node: dict(counts) for node, counts in sorted(rejections.items())},
        backbone=task.architecture,
        parameters=state.weights.size,
        privacy=privacy and Guarantee(epsilon=privacy.epsilon, delta=privacy.delta),
        **vars(task.test(state.selected_weights)),
    )
    folder.finish(model, summary)
    return summary
