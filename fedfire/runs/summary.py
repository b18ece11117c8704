"""Ends a run: takes the selected model, and uses the test split for the only time."""

import hashlib
from collections import Counter, defaultdict
from statistics import fmean

from fedfire.data.manifest import Manifest, class_numbers
from fedfire.determinism import one_thread
from fedfire.learning.examples import FIRE
from fedfire.learning.metrics import Rates, rates_by_source
from fedfire.rounds.state import State
from fedfire.runs.folder import RunFolder
from fedfire.runs.results import Model, Summary
from fedfire.tasks.fire import Kit
from fedfire.vision.cache import cached_features


def finish(
    folder: RunFolder, kit: Kit, state: State, manifest: Manifest, attackers: list[str] | None
) -> Summary:
    weights = state.weights if state.best is None else state.best
    threshold, test = kit.settings.threshold, manifest.split("test")
    model = Model(kit.head, weights, kit.backbone.info.fingerprint, threshold).pack()
    features, labels = cached_features(kit.backbone, test)[:, 0], class_numbers(test)
    with one_thread():
        alarms = kit.head.probabilities(weights, features)[:, FIRE] >= threshold
    summary = summarise(folder, state, model, attackers, kit.backbone.info.name).model_copy(
        update={
            "test": Rates.of(alarms, labels) if test else None,
            "test_by_source": rates_by_source(alarms, labels, [entry.source for entry in test]),
            "synthetic": manifest.synthetic,
        }
    )
    folder.finish(model, summary)
    return summary


def summarise(
    folder: RunFolder, state: State, model: bytes, attackers: list[str] | None, backbone: str
) -> Summary:
    """All but the test."""
    sizes: list[int] = []
    rejections: dict[str, Counter[str]] = defaultdict(Counter)
    for record in folder.records():
        sizes += record.payload_bytes.values()
        for node, why in record.rejected.items():
            rejections[node][why] += 1
    return Summary(
        rounds=state.round,
        model_sha256=hashlib.sha256(model).hexdigest(),
        uplink_bytes_per_update=round(fmean(sizes or [0])),
        attackers=attackers,
        evicted={node: eviction.round for node, eviction in sorted(state.evicted.items())},
        test=None,
        test_by_source={},
        selected_round=state.selection.round if state.selection else state.round,
        validation=state.selection.validation if state.selection else None,
        eviction_reasons={node: e.reason for node, e in sorted(state.evicted.items())},
        rejections={node: dict(counts) for node, counts in sorted(rejections.items())},
        backbone=backbone,
        parameters=state.weights.size,
        synthetic=False,
    )
