"""Divides examples among the nodes of a simulated federation."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from fedfire.core.arrays import Doubles, Integers
from fedfire.core.determinism import stream
from fedfire.data.vocabulary import LABELS, LABELS_WITH_SMOKE

# For each kind of example, a source and a class, the share of them that each node gets.
Shares: TypeAlias = dict[tuple[str, int], Doubles]
Kinds: TypeAlias = Sequence[tuple[str, int]]

_MAJORITY = 0.7
_EXTREME_FIRE_SHARE = 0.02
_EXTREME_SIZE_RATIO = 6


def plan_shares(kinds: Kinds, partition: str, nodes: int, seed: int, alpha: float) -> Shares:
    """Plan a partition on the training examples, to be dealt to every split alike."""
    random = stream(seed, "partition")
    if partition == "source":
        order = random.permutation(nodes)
        return {kind: share[order] for kind, share in _by_source(Counter(kinds), nodes).items()}
    plans: dict[str, Callable[[], Doubles]] = {
        "iid": lambda: np.ones((2, nodes)),
        "label-skew": lambda: _label_skew(nodes),
        "dirichlet": lambda: random.dirichlet(np.full(nodes, alpha), size=2),
        "extreme": lambda: _extreme(nodes)[:, random.permutation(nodes)],
    }
    weights = plans[partition]()
    rows = {label: weights[min(label, 1)] for _, label in kinds}  # Smoke goes where fire does.
    return {(source, label): rows[label] / rows[label].sum() for source, label in kinds}


def without_fires(shares: Shares, kinds: Kinds, nodes: int, fireless: int) -> Shares:
    """The plan in which the first ``fireless`` nodes leave their fires and smoke to the others."""
    allowed = np.arange(nodes) >= fireless
    moved = dict(shares)
    for kind in {kind for kind in kinds if kind[1] != LABELS.index("no_fire")}:
        share = shares.get(kind, np.ones(nodes)) * allowed
        moved[kind] = share / share.sum() if share.any() else allowed / allowed.sum()
    return moved


def deal(kinds: Kinds, shares: Shares, nodes: int, random: np.random.Generator) -> list[Integers]:
    """The indices of each node's examples. Kinds that the plan never saw are spread evenly."""
    counts = np.zeros((len(LABELS_WITH_SMOKE), nodes))
    owed = np.zeros_like(counts)
    owners = np.empty(len(kinds), dtype=np.int64)
    for index in sorted(random.permutation(len(kinds)).tolist(), key=kinds.__getitem__):
        _, label = kinds[index]
        share = shares.get(kinds[index], np.full(nodes, 1 / nodes))
        owed[label] += share
        owner = np.where(share > 0, owed[label] - counts[label], -np.inf).argmax()
        owners[index] = owner
        counts[label, owner] += 1
    return [np.flatnonzero(owners == node) for node in range(nodes)]


def _label_skew(nodes: int) -> Doubles:
    """Nodes lean to fire and to no fire in turn, sized so that a balanced set is used up."""
    leans_to_fire = np.arange(nodes) % 2 == 0
    sizes = 1 / np.where(leans_to_fire, leans_to_fire.sum(), (~leans_to_fire).sum())
    fire = np.where(leans_to_fire, _MAJORITY, 1 - _MAJORITY)
    weights: Doubles = np.array([1 - fire, fire]) * sizes
    return weights


def _extreme(nodes: int) -> Doubles:
    """Sizes peak where the classes are even, which keeps the whole balanced."""
    fire = np.linspace(_EXTREME_FIRE_SHARE, 1 - _EXTREME_FIRE_SHARE, nodes)
    inward = np.minimum(np.arange(nodes), np.arange(nodes)[::-1])
    sizes: Doubles = _EXTREME_SIZE_RATIO ** (inward / max(inward.max(), 1))
    return np.array([1 - fire, fire]) * sizes


@dataclass(frozen=True)
class _Site:
    """The sources that one node gets, or that several share."""

    sources: tuple[str, ...]
    size: int


def _by_source(counts: Counter[tuple[str, int]], nodes: int) -> Shares:
    """Pair sources that lack each other's class, then merge or halve until the count fits."""
    labels = range(len(LABELS_WITH_SMOKE))

    def site(*sources: str) -> _Site:
        return _Site(sources, sum(counts[source, label] for source in sources for label in labels))

    def lacking(label: int) -> list[str]:
        return [
            source for source in names if not counts[source, label] and counts[source, 1 - label]
        ]

    names = sorted({source for source, _ in counts}, key=lambda name: (-site(name).size, name))
    pairs = list(zip(lacking(0), lacking(1), strict=False))
    single = [name for name in names if not any(name in pair for pair in pairs)]
    sites = [site(*pair) for pair in pairs] + [site(name) for name in single]

    while len(sites) > nodes:
        smallest, second, *others = sorted(sites, key=lambda site: site.size)
        sites = [*others, site(*smallest.sources, *second.sources)]
    parts = Counter(sites)
    while parts.total() < nodes:
        parts[max(sites, key=lambda site: site.size / parts[site])] += 1

    owners = list(parts.elements())
    return {
        (source, label): np.array([owner == held for owner in owners]) / parts[held]
        for held in sites
        for source in held.sources
        for label in labels
    }
