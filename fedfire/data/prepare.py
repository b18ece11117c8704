"""From folders of images and videos to a manifest."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal

import numpy as np

from fedfire.data.duplicates import near_pairs
from fedfire.data.footage import FRAMES, remove_unlisted, splits_by_time, with_frames
from fedfire.data.groups import connected_groups
from fedfire.data.manifest import MANIFEST_FILE, Entry, Manifest, Remark, read_manifest, units_of
from fedfire.data.scan import scan
from fedfire.data.splits import Candidate, assign_splits, splits_by_lot, surplus
from fedfire.data.survey import Surveyed, printable, survey
from fedfire.data.videos import frame_pairs
from fedfire.data.vocabulary import SPLITS, Split
from fedfire.errors import FedfireError, unknown
from fedfire.storage import cache_folder, write_record


def prepare(
    folders: Sequence[Path],
    out: Path,
    *,
    test_sources: Collection[str] = (),
    fire_class: int | None = None,
) -> Manifest:
    """Write the manifest of the images in ``folders`` to the data set ``out``.

    Images that ``out`` already lists keep their splits, so the test split stays fixed as
    folders grow. With ``test_sources``, the test split is those sources and nothing else.
    """
    store = out.absolute() / FRAMES
    manifest = catalogue(folders, listed_before(out), test_sources, fire_class, store)
    write_record(out / MANIFEST_FILE, manifest)
    remove_unlisted(store, (Path(entry.path) for entry in manifest.images))
    return manifest


def listed_before(out: Path) -> list[Entry]:
    return read_manifest(out).images if (out / MANIFEST_FILE).exists() else []


def catalogue(
    folders: Sequence[Path],
    earlier: Sequence[Entry] = (),
    test_sources: Collection[str] = (),
    fire_class: int | None = None,
    store: Path | None = None,
    *,
    is_private: bool = False,
) -> Manifest:
    """The frames of footage are kept in ``store``, or else in the cache.

    For a site that ``is_private``, no unit's split depends on the other units.
    """
    store = store or cache_folder().absolute() / "frames"
    scanned = with_frames(scan(folders, fire_class, videos=True), store)
    images, unusable = survey(scanned.found)
    if not images:
        path, reason = (unusable or scanned.skipped[::-1])[0]
        raise FedfireError(f"No image can be used ({path}: {reason}); check the files.")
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
        skipped=[
            Remark(path=printable(path), reason=printable(reason))
            for path, reason in scanned.skipped + unusable
        ],
        warnings=warnings,
        near_duplicates=near_duplicates,
        synthetic=any(image.synthetic for image in images + footage),
    )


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
    groups = connected_groups(len(images), [*enumerate(duplicates), *frame_pairs(found, hashes)])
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
    return [
        Candidate(image.sha256, image.found.label, image.found.source, group, splits)
        for image, group, splits in zip(images, groups, allowed, strict=True)
    ]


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
            return splits & {"train" if entry.split == "spare" else entry.split} or splits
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
