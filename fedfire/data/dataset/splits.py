"""Deals whole groups of images into training, validation and test splits."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from fedfire.core.determinism import stream
from fedfire.data.vocabulary import LABELS, SPLITS, Label, Split

# The fire paper's 9,206 / 5,152 / 4,432 images.
TRAIN_SHARE = 0.49
VALIDATION_SHARE = 0.27
TEST_SHARE = 0.24

MAX_TRAIN_SHARE_OF_A_CLASS = 0.7
SMOKE_SHARES = (0.7, 0.15, 0.15)
SHARES_BY_LOT = (0.8, 0.1, 0.1)


@dataclass(frozen=True)
class Candidate:
    """An image to be dealt, with the splits that it may go to and any that it had before."""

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
    lots = (stream(unit, "split").choice(len(SPLITS), p=SHARES_BY_LOT) for unit in units)
    return [split or SPLITS[lot] for split, lot in zip(given, lots, strict=True)]


def surplus(training: Sequence[Candidate]) -> set[str]:
    """The hashes of the images to leave out so that the classes are equally many."""
    classes = [
        sorted(image.sha256 for image in training if image.label == label) for label in LABELS
    ]
    fewer, more = sorted(classes, key=len)
    return set(more[len(fewer) :]) if fewer else set()


def _refill(
    split: Split, label: Label, groups: Mapping[int, Sequence[Candidate]], chosen: dict[int, Split]
) -> None:
    """Move groups to a split that has none of a class, or under half of what it was given.

    A publisher who deals a video's frames at random leaves most of each video in training.
    """
    sizes = {group: Counter(image.label for image in members) for group, members in groups.items()}
    held: Counter[tuple[Split, Label]] = Counter()
    given: Counter[tuple[Split, Label]] = Counter()
    for group, members in groups.items():
        for image in members:
            held[chosen[group], image.label] += 1
            if len(image.allowed) == 1:
                given[min(image.allowed), image.label] += 1

    def share_allowed(group: int) -> float:
        return sum(split in image.allowed for image in groups[group]) / len(groups[group])

    def order(group: int) -> tuple[float, bool, int, str]:
        first_hash = min(image.sha256 for image in groups[group])
        return -share_allowed(group), chosen[group] != "train", len(groups[group]), first_hash

    def can_spare(donor: Split, group: int, *, is_needed: bool) -> bool:
        for moved_label, count in sizes[group].items():
            left = held[donor, moved_label] - count
            if not left or (not is_needed and 2 * left < given[donor, moved_label]):
                return False
        return True

    for group in sorted((group for group in groups if sizes[group][label]), key=order):
        is_empty = not held[split, label]
        is_drained = is_empty or 2 * held[split, label] < given[split, label]
        if not is_drained or not share_allowed(group):
            return
        donor = chosen[group]
        may_move = is_empty or not _earlier(groups[group])
        if donor != split and may_move and can_spare(donor, group, is_needed=is_empty):
            chosen[group] = split
            for moved_label, count in sizes[group].items():
                held[donor, moved_label] -= count
                held[split, moved_label] += count


def _earlier(members: Sequence[Candidate]) -> set[Split]:
    return {member.earlier for member in members if member.earlier}


def _choices(members: Sequence[Candidate]) -> list[Split]:
    """The splits that all allow, or else the one that they had, or else the one that most allow."""
    votes = Counter(split for member in members for split in member.allowed)
    unanimous = [split for split in SPLITS if votes[split] == len(members)]
    earlier = [split for split in SPLITS if votes[split] and {split} == _earlier(members)]
    return unanimous or earlier or [max(reversed(SPLITS), key=lambda split: votes[split])]


def _shares(sizes: Counter[Label]) -> dict[tuple[Split, Label], float]:
    """Each class gives training equally many images, and the other splits the rest."""
    rarer = min(sizes[label] for label in LABELS)
    each = min(TRAIN_SHARE * sizes.total() / 2, MAX_TRAIN_SHARE_OF_A_CLASS * rarer)
    held_out = VALIDATION_SHARE + TEST_SHARE
    shares: dict[tuple[Split, Label], float] = {}
    for label in LABELS:
        train = each / sizes[label] if rarer else TRAIN_SHARE
        shares["train", label] = train
        shares["validation", label] = (1 - train) * VALIDATION_SHARE / held_out
        shares["test", label] = (1 - train) * TEST_SHARE / held_out
    for split, share in zip(SPLITS, SMOKE_SHARES, strict=True):
        shares[split, "smoke"] = share
    return shares
