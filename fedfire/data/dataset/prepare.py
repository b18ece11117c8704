"""From folders of images and videos to a manifest."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal, Unpack

import numpy as np

from fedfire.core.errors import FedfireError, unknown
from fedfire.core.formatting import printable
from fedfire.core.storage import cache_folder, write_record
from fedfire.data.dataset.augmented import copy_pairs
from fedfire.data.dataset.duplicates import near_pairs
from fedfire.data.dataset.footage import FRAMES, remove_unlisted, splits_by_time, with_frames
from fedfire.data.dataset.groups import connected_groups
from fedfire.data.dataset.manifest import (
    MANIFEST_FILE,
    Entry,
    Manifest,
    Remark,
    read_manifest,
    units_of,
)
from fedfire.data.dataset.scan import Scan, scan
from fedfire.data.dataset.splits import Candidate, assign_splits, splits_by_lot, surplus
from fedfire.data.dataset.survey import Surveyed, survey
from fedfire.data.dataset.videos import frame_pairs
from fedfire.data.formats.class_names import LabelOptions
from fedfire.data.vocabulary import LABELS, SPLITS, Split

_MANY_UNLABELLED = 0.1  # Fewer, among labelled images, are strays and not a class.


def prepare(
    folders: Sequence[Path],
    out: Path,
    *,
    test_sources: Collection[str] = (),
    **options: Unpack[LabelOptions],
) -> Manifest:
    """Write the manifest of the images in ``folders`` to the data set ``out``.

    Images that ``out`` already lists keep their splits, so the test split stays fixed as
    folders grow. With ``test_sources``, the test split is those sources and nothing else.
    """
    store = out.absolute() / FRAMES
    manifest = catalogue(
        folders, listed_before(out), test_sources, store, keep_classes=True, **options
    )
    write_record(out / MANIFEST_FILE, manifest)
    remove_unlisted(store, (Path(entry.path) for entry in manifest.images))
    return manifest


def listed_before(out: Path) -> list[Entry]:
    return read_manifest(out).images if (out / MANIFEST_FILE).exists() else []


def catalogue(
    folders: Sequence[Path],
    earlier: Sequence[Entry] = (),
    test_sources: Collection[str] = (),
    store: Path | None = None,
    *,
    is_private: bool = False,
    keep_classes: bool = False,
    **options: Unpack[LabelOptions],
) -> Manifest:
    """The frames of footage are kept in ``store``, or else in the cache.

    For a site that ``is_private``, no unit's split depends on the other units. With
    ``keep_classes``, it is an error if a whole class was skipped.
    """
    store = store or cache_folder().absolute() / "frames"
    labelled = scan(folders, videos=True, **options)
    scanned = with_frames(labelled, store)
    images, unusable = survey(scanned.found)
    if not images:
        path, reason = (unusable or scanned.skipped[::-1])[0]
        raise FedfireError(f"No image can be used ({path}: {reason}); check the files.")
    if keep_classes:
        _check_classes(labelled, images, dict(scanned.skipped + unusable))
    sources = sorted({image.found.source for image in images})
    if missing := sorted(set(test_sources) - set(sources)):
        raise unknown("source", missing[0], sources)

    footage = [image for image in images if image.found.kind]
    images = [image for image in images if not image.found.kind]
    # Smoke is dealt afterwards, so that it changes nothing for recipes that know only fire.
    by_hash = {entry.sha256: entry for entry in earlier}
    others = [image for image in images if image.found.label != "smoke"]
    groups, near_duplicates, warnings = _groups(others)
    splits, spare = _split(_candidates(others, groups, by_hash, test_sources), test_sources)
    if smoke := [image for image in images if image.found.label == "smoke"]:
        images = others + smoke
        joined, near_duplicates, warnings = _groups(images)
        candidates = _candidates(images, joined, by_hash, test_sources)
        smoke_splits, spare_smoke = _split_smoke(candidates, splits, test_sources)
        first = max(groups, default=-1) + 1
        own = dict(zip(joined, groups, strict=False))
        groups += [own.get(group, first + group) for group in joined[len(others) :]]
        splits, spare = splits + smoke_splits, spare | spare_smoke
    entries = [
        _entry(image, "spare" if image.sha256 in spare else split, group)
        for image, group, split in zip(images, groups, splits, strict=True)
    ]
    entries += _footage_entries(footage, max(groups, default=-1) + 1, test_sources)
    if is_private:
        alone = splits_by_lot(units_of(entries), [own.found.split for own in images + footage])
        entries = [e.model_copy(update={"split": s}) for e, s in zip(entries, alone, strict=True)]
    return Manifest(
        images=entries,
        skipped=_remarks(scanned.skipped + unusable),
        warnings=_remarks(scanned.warnings) + warnings,
        near_duplicates=near_duplicates,
        synthetic=any(image.synthetic for image in images + footage),
    )


def _check_classes(scanned: Scan, kept: Sequence[Surveyed], reasons: Mapping[Path, str]) -> None:
    """A site may well have no fires. That differs from a set whose fires could not be read."""
    labels = {image.found.label for image in kept}
    for found in scanned.found:
        if found.label not in labels and found.path in reasons:
            raise FedfireError(
                f"Every image of the class {found.label} was skipped ({found.path}: "
                f"{reasons[found.path]}); mend those files, or move them away."
            )
    folders = {
        up for own in {found.path.parent for found in scanned.found} for up in (own, *own.parents)
    }
    is_many = len(scanned.unlabelled) >= _MANY_UNLABELLED * len(scanned.found)
    lost = [own for own in scanned.unlabelled if is_many or own[0].parent not in folders]
    if lost and (missing := [label for label in LABELS if label not in labels]):
        raise FedfireError(
            f"No image has the class {missing[-1]}, and {len(scanned.unlabelled)} were skipped, "
            f"such as {lost[0][0]}: {lost[0][1]}."
        )


def _remarks(reasons: Sequence[tuple[Path, str]]) -> list[Remark]:
    return [Remark(path=printable(path), reason=printable(reason)) for path, reason in reasons]


def _entry(image: Surveyed, split: Split | Literal["spare"], group: int) -> Entry:
    return Entry(
        path=str(image.found.path),
        sha256=image.sha256,
        label=image.found.label,
        source=image.found.source,
        split=split,
        group=group,
        brightness=image.brightness,
        bright_share=image.bright_share,
        kind=image.found.kind,
        unit=image.found.unit,
        boxes=image.boxes,
    )


def _footage_entries(
    footage: Sequence[Surveyed], first_group: int, test_sources: Collection[str]
) -> list[Entry]:
    """A fixed camera's frames all look alike, so they are split by time and not grouped."""
    entries = []
    splits = splits_by_time([image.found for image in footage])
    for group, (image, split) in enumerate(zip(footage, splits, strict=True), first_group):
        if image.found.source in test_sources:
            split = "test"
        elif test_sources and split == "test":
            split = "validation"
        entries.append(_entry(image, split, group))
    return entries


def _groups(images: Sequence[Surveyed]) -> tuple[list[int], int, list[Remark]]:
    """Each image's group, the number of near duplicates, and those whose labels conflict."""
    found = [image.found for image in images]
    hashes = [image.perceptual_hash for image in images]
    conflicts: dict[int, int] = {}

    def near() -> Iterator[tuple[int, int]]:
        for ones, others in near_pairs(np.array(hashes, dtype=np.uint64)):
            for one, other in zip(ones.tolist(), others.tolist(), strict=True):
                if found[one].label != found[other].label:
                    conflicts.setdefault(max(one, other), min(one, other))
                yield one, other

    duplicates = connected_groups(len(images), near())
    pairs = [*enumerate(duplicates), *frame_pairs(found, hashes), *copy_pairs(found)]
    groups = connected_groups(len(images), pairs)
    warnings = [
        Remark(
            path=str(found[one].path), reason=f"looks like {found[other].path}, of the other class"
        )
        for one, other in sorted(conflicts.items())
    ]
    return groups, len(images) - len(set(duplicates)), warnings


def _candidates(
    images: Sequence[Surveyed],
    groups: Sequence[int],
    earlier: Mapping[str, Entry],
    test_sources: Collection[str],
) -> list[Candidate]:
    allowed = _allowed_splits(images, earlier, test_sources)
    before = {sha256: _dealt_split(entry) for sha256, entry in earlier.items()}
    return [
        Candidate(
            image.sha256,
            image.found.label,
            image.found.source,
            group,
            splits,
            before.get(image.sha256),
        )
        for image, group, splits in zip(images, groups, allowed, strict=True)
    ]


def _dealt_split(entry: Entry) -> Split:
    return "train" if entry.split == "spare" else entry.split


def _allowed_splits(
    images: Sequence[Surveyed], earlier: Mapping[str, Entry], test_sources: Collection[str]
) -> list[Collection[Split]]:
    dealt = set(SPLITS) - ({"test"} if test_sources else set())
    given = {image.found.split for image in images}

    def allowed(image: Surveyed) -> Collection[Split]:
        if image.found.source in test_sources:
            return {"test"}
        splits = dealt
        if image.found.split == "train":  # It also supplies any split that has no folder.
            splits = {split for split in dealt if split == "train" or split not in given}
        elif image.found.split in dealt:
            splits = {image.found.split}
        if entry := earlier.get(image.sha256):
            return splits & {_dealt_split(entry)} or splits
        return splits

    return [allowed(image) for image in images]


def _split(
    candidates: Sequence[Candidate], test_sources: Collection[str]
) -> tuple[list[Split], set[str]]:
    """Each image's split, and the hashes of the spare images."""
    unseen = {c.group for c in candidates if c.source in test_sources}
    dealt = [c for c in candidates if c.group not in unseen]
    splits = dict(zip((c.sha256 for c in dealt), assign_splits(dealt), strict=True))
    # Training on these would show the model a scene of a source that it should never have seen.
    leaking = {c.sha256 for c in candidates if c.group in unseen and c.source not in test_sources}
    spare = leaking | surplus([c for c in dealt if splits[c.sha256] == "train"])
    return [splits.get(c.sha256, "test") for c in candidates], spare


def _split_smoke(
    candidates: Sequence[Candidate], settled: Sequence[Split], test_sources: Collection[str]
) -> tuple[list[Split], set[str]]:
    """As ``_split``, for the smoke that follows the images whose splits are ``settled``.

    Smoke joins the split of its scene, and is spare if its scene lies in several.
    """
    scenes: dict[int, set[Split]] = defaultdict(set)
    for candidate, split in zip(candidates, settled, strict=False):
        scenes[candidate.group].add(split)
    smoke = [
        replace(c, allowed=scenes[c.group]) if c.group in scenes else c
        for c in candidates[len(settled) :]
    ]
    unseen = {c.group for c in candidates if c.source in test_sources}
    splits, _ = _split(smoke, test_sources)
    spare = {
        c.sha256
        for c in smoke
        if c.source not in test_sources and (c.group in unseen or len(scenes[c.group]) > 1)
    }
    return splits, spare
