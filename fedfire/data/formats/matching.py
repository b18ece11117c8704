"""Ties each annotation to its image, where many images may have the same name.

An annotation whose image is missing is reported. It also casts doubt on the images that seem to
show nothing, since one of them may be that image under another name.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from fedfire.data.formats.annotation import Annotation
from fedfire.data.formats.image_index import ImageIndex, Match, nearness, place_of


@dataclass(frozen=True)
class Matches:
    """The annotations of each image, and what became of the others."""

    by_image: dict[Path, list[Annotation]]
    skipped: list[tuple[Path, str]]
    # Folders in which an image without an annotation shows nothing, by their format's rule.
    sparse_folders: set[Path]
    # Why an empty annotation in each of these collections is not believed.
    doubts: dict[Path, str]

    @property
    def annotations(self) -> list[Annotation]:
        return [annotation for claims in self.by_image.values() for annotation in claims]


def match_images(annotations: Iterable[Annotation], index: ImageIndex) -> Matches:
    sidecars: dict[Path, list[Annotation]] = defaultdict(list)
    listings: dict[Path, list[Annotation]] = defaultdict(list)
    for annotation in annotations:
        collections = sidecars if annotation.is_sidecar else listings
        collections[annotation.collection].append(annotation)

    matcher = _Matcher(index)
    for listing in listings.values():
        matcher.add_listing(listing)
    for folder, files in sidecars.items():
        matcher.add_sidecars(folder, files)
    return matcher.finish()


class _Matcher:
    """Collects the claims on each image. A loose one counts only if there is no firm one."""

    def __init__(self, index: ImageIndex) -> None:
        self._index = index
        self._firm: dict[Path, list[Annotation]] = defaultdict(list)
        self._loose: dict[Path, list[Annotation]] = defaultdict(list)
        self._lost: dict[Path, list[Annotation]] = defaultdict(list)  # By their collection.
        self._skipped: list[tuple[Path, str]] = []

    def add_listing(self, rows: Sequence[Annotation]) -> None:
        """All that one file says. Where its paths lead to images, the others' images are gone."""
        matches = [self._index.named(row.image, row.file, row.split) for row in rows]
        has_right_paths = any(match.images and not match.is_loose for match in matches)
        nearest = max(map(_nearness, rows, matches))
        for row, match in zip(rows, matches, strict=True):
            is_far = _nearness(row, match) < nearest
            # A bare name may fit an image of another data set. A path with folders does not.
            is_namesake = is_far and (match.is_loose or not {"/", "\\"} & set(row.image))
            if is_namesake or (match.is_shortened and has_right_paths):
                self._claim(row, Match())
            else:
                self._claim(row, match._replace(is_loose=match.is_loose or is_far))

    def add_sidecars(self, folder: Path, files: Sequence[Annotation]) -> None:
        """A file's name counts before the one inside it, which goes stale with a renaming."""
        strays = []
        for annotation in files:
            images = self._index.beside(annotation.file)
            if not images:
                strays.append(annotation)
            for image in [image for image in images if image.name == annotation.image] or images:
                self._firm[image].append(annotation)

        is_mirror = len(strays) < len(files)
        if not is_mirror and not any(stray.marks or stray.image for stray in strays):
            return  # Empty files and notes, which may happen to have an image's name.

        # The others belong to the nearest images that any of them names.
        matches = [self._match_stray(stray, is_mirror=is_mirror) for stray in strays]
        nearest = len(place_of(folder)) if is_mirror else max(map(_nearness, strays, matches))
        for stray, match in zip(strays, matches, strict=True):
            self._claim(stray, match if _nearness(stray, match) >= nearest else Match())

    def finish(self) -> Matches:
        by_image = dict(self._firm)
        for image, claims in self._loose.items():
            if image in by_image:
                for claim in claims:
                    self._claim(claim, Match())
                continue
            entries = {(claim.file, claim.image) for claim in claims}
            if len(entries) > len({claim.file for claim in claims}):
                problem = f"several entries of {claims[0].file.name} may mean it; add their folders"
                claims = [replace(claims[0], problem=problem)]
            by_image[image] = claims
        return Matches(
            by_image, self._skipped, self._sparse_folders(by_image), self._doubts(by_image)
        )

    def _match_stray(self, stray: Annotation, *, is_mirror: bool) -> Match:
        match = Match() if is_mirror else self._index.named(stray.file.stem, stray.file)
        if stray.image and not match.images:
            return self._index.named(stray.image, stray.file)._replace(is_loose=True)
        return match

    def _claim(self, annotation: Annotation, match: Match) -> None:
        if len(match.images) == 1:
            claims = self._loose if match.is_loose else self._firm
            claims[match.images[0]].append(annotation)
            return
        if annotation.is_sidecar and annotation.problem:
            return  # A note among the label files.

        self._lost[annotation.collection].append(annotation)
        outcome = f"matches {len(match.images)} images" if match.images else "was not found"
        if annotation.is_sidecar:
            name = "its image"
        elif annotation.line:
            name = f"{annotation.image!r} (line {annotation.line})"
        else:
            name = repr(annotation.image)
        self._skipped.append((annotation.file, f"{name} {outcome}"))

    def _sparse_folders(self, by_image: dict[Path, list[Annotation]]) -> set[Path]:
        collections = defaultdict(set)
        for image, annotations in by_image.items():
            for annotation in annotations:
                if annotation.omits_empty and annotation.marks:
                    collections[image.parent].add(annotation.collection)
        incomplete = {
            collection
            for collection, lost in self._lost.items()
            if any(annotation.marks for annotation in lost)
        }
        return {folder for folder in collections if collections[folder].isdisjoint(incomplete)}

    def _doubts(self, by_image: dict[Path, list[Annotation]]) -> dict[Path, str]:
        """Where the boxes lack images and the empty files do not, an export has mixed up names."""
        matched = [annotation for claims in by_image.values() for annotation in claims]
        marked = Counter(annotation.collection for annotation in matched if annotation.marks)
        doubts = {}
        for collection, lost in self._lost.items():
            boxes = [annotation for annotation in lost if annotation.marks]
            if not boxes:
                continue
            doubt = (
                f"its annotation is empty, but {len(boxes)} with boxes match no image, "
                f"such as {boxes[0].place}"
            )
            if not marked:
                return dict.fromkeys({annotation.collection for annotation in matched}, doubt)
            is_lopsided = len(boxes) == len(lost) and len(boxes) > marked[collection]
            if boxes[0].is_sidecar and (is_lopsided or not marked[collection]):
                doubts[collection] = doubt
        return doubts


def _nearness(annotation: Annotation, match: Match) -> int:
    return nearness(match.images[0], annotation.file) if match.images else -1
