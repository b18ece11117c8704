"""Ends a run: takes the selected model, and uses the test split for the only time."""

import hashlib
from collections import Counter, defaultdict
from statistics import fmean

from fedfire.privacy.accounting import Guarantee
from fedfire.rounds.state import State
from fedfire.training.runs.folder import RunFolder
from fedfire.training.runs.summary import Summary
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
        for node, cause in record.rejected.items():
            rejections[node][cause] += 1

    evictions = sorted(state.evicted.items())
    spent = Guarantee(epsilon=privacy.epsilon, delta=privacy.delta) if privacy else None
    summary = Summary(
        rounds=state.round,
        model_sha256=hashlib.sha256(model).hexdigest(),
        uplink_bytes_per_update=round(fmean(sizes)) if sizes else 0,
        attackers=attackers,
        evicted={node: eviction.round for node, eviction in evictions},
        selected_round=state.selection.round if state.selection else state.round,
        validation=state.selection.validation if state.selection else None,
        eviction_reasons={node: eviction.reason for node, eviction in evictions},
        rejections={node: dict(counts) for node, counts in sorted(rejections.items())},
        backbone=task.architecture,
        parameters=state.weights.size,
        privacy=spent,
        **vars(task.test(state.selected_weights)),
    )
    folder.finish(model, summary)
    return summary
