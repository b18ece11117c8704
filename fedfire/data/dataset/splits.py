"""Deals whole groups of images into training, validation and test splits."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from fedfire.core.determinism import stream
from fedfire.data.vocabulary import LABELS, SPLITS, Label, Split

# The fire paper's 9,206 / 5,152 / 4,432 images.
_TRAIN, _VALIDATION, _TEST = 0.49, 0.27, 0.24
_MAX_PER_RARE_CLASS = 0.7
_SHARES_BY_LOT = (0.8, 0.1, 0.1)


@dataclass(frozen=True)
class Candidate:
    sha256: str
    label: Label
    source: str
    group: int
    allowed: Collection[Split]
    earlier: Split | None = None


def assign_splits(images: Sequence[Candidate]) -> list[Split]:
    """A split for each image, the same throughout a group.

    Groups go, largest first, to the allowed split that is furthest from its share of their
    sources and classes. If members disagree, most of them decide, and a tie goes to the split
    that is held out further, unless that drains a split of a class. Content sets the order, so
    names and paths do not matter.
    """
    groups = defaultdict(list)
    for image in images:
        groups[image.group].append(image)
    shares = _shares(Counter(image.label for image in images if "train" in image.allowed))
    dealt: Counter[tuple[Split, str, Label]] = Counter()

    def fullness(members: Sequence[Candidate], split: Split) -> float:
        cells = Counter((member.source, member.label) for member in members)
        return sum(
            count * (dealt[split, source, label] + count / 2) / shares[split, label]
            for (source, label), count in cells.items()
        )

    def order(members: Sequence[Candidate]) -> tuple[int, int, str]:
        return len(_choices(members)), -len(members), min(member.sha256 for member in members)

    chosen: dict[int, Split] = {}
    for members in sorted(groups.values(), key=order):
        split = min(_choices(members), key=lambda split: fullness(members, split))
        chosen[members[0].group] = split
        dealt.update((split, member.source, member.label) for member in members)
    for label in LABELS:
        for split in SPLITS:
            _refill(split, label, groups, chosen)
    return [chosen[image.group] for image in images]


def splits_by_lot(units: Sequence[str], given: Sequence[Split | None]) -> list[Split]:
    """Each image keeps the split that it was ``given``, or gets the one that its unit draws."""
    lots = (stream(unit, "split").choice(len(SPLITS), p=_SHARES_BY_LOT) for unit in units)
    return [own or SPLITS[lot] for own, lot in zip(given, lots, strict=True)]


def surplus(training: Sequence[Candidate]) -> set[str]:
    """The hashes of the images to leave out so that the classes are equally many."""
    classes = [sorted(i.sha256 for i in training if i.label == label) for label in LABELS]
    fewer, more = sorted(classes, key=len)
    return set(more[len(fewer) :]) if fewer else set()


def _refill(
    split: Split, label: Label, groups: Mapping[int, Sequence[Candidate]], chosen: dict[int, Split]
) -> None:
    """Move groups to a split that has none of a class, or under half of what it was given.

    A publisher who deals a video's frames at random leaves most of each video in training.
    """
    sizes = {group: Counter(own.label for own in members) for group, members in groups.items()}
    held: Counter[tuple[Split, Label]] = Counter()
    given: Counter[tuple[Split, Label]] = Counter()
    for group, members in groups.items():
        held.update((chosen[group], own.label) for own in members)
        given.update(
            (s, own.label) for own in members if len(own.allowed) == 1 for s in own.allowed
        )

    def claim(group: int) -> tuple[float, bool, int, str]:
        members = groups[group]
        share = sum(split in own.allowed for own in members) / len(members)
        return -share, chosen[group] != "train", len(members), min(own.sha256 for own in members)

    for group in sorted((own for own in groups if sizes[own][label]), key=claim):
        is_empty, donor = not held[split, label], chosen[group]
        if not (is_empty or 2 * held[split, label] < given[split, label]) or not claim(group)[0]:
            return
        left = {own: held[donor, own] - count for own, count in sizes[group].items()}
        can_spare = all(n and (is_empty or 2 * n >= given[donor, own]) for own, n in left.items())
        if donor != split and can_spare and (is_empty or not _earlier(groups[group])):
            chosen[group] = split
            held.subtract({(donor, own): count for own, count in sizes[group].items()})
            held.update({(split, own): count for own, count in sizes[group].items()})


def _earlier(members: Sequence[Candidate]) -> set[Split]:
    return {member.earlier for member in members if member.earlier}


def _choices(members: Sequence[Candidate]) -> list[Split]:
    votes = Counter(split for member in members for split in member.allowed)
    unanimous = [split for split in SPLITS if votes[split] == len(members)]
    earlier = [split for split in SPLITS if votes[split] and {split} == _earlier(members)]
    return unanimous or earlier or [max(reversed(SPLITS), key=lambda split: votes[split])]


def _shares(sizes: Counter[Label]) -> dict[tuple[Split, Label], float]:
    """Each class gives training equally many images, and the other splits the rest."""
    rarer = min(sizes[label] for label in LABELS)
    each = min(_TRAIN * sizes.total() / 2, _MAX_PER_RARE_CLASS * rarer)
    shares: dict[tuple[Split, Label], float] = {}
    for label in LABELS:
        shares["train", label] = train = each / sizes[label] if rarer else _TRAIN
        shares["validation", label] = (1 - train) * _VALIDATION / (_VALIDATION + _TEST)
        shares["test", label] = (1 - train) * _TEST / (_VALIDATION + _TEST)
    for split, share in zip(SPLITS, (_MAX_PER_RARE_CLASS, 0.15, 0.15), strict=True):
        shares[split, "smoke"] = share
    return shares
