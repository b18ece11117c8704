"""Ties each annotation to its image, where many images may have the same name."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from fedfire.data.formats.annotation import Annotation
from fedfire.data.formats.image_index import ImageNames, Match
from fedfire.data.vocabulary import is_layout_name


class Matching:
    """``lost`` counts the annotations without an image, by their table or their files' folder."""

    def __init__(self, names: ImageNames) -> None:
        self.skipped: list[tuple[Path, str]] = []
        self.lost: Counter[Path] = Counter()
        self._names = names
        self._matches: list[tuple[Annotation, Match]] = []
        self._strays: dict[Path, list[Annotation]] = defaultdict(list)
        self._mirrors: set[Path] = set()

    def add_own_file(self, annotation: Annotation) -> None:
        """Its name counts before the one inside, which goes stale when files are renamed."""
        if images := self._names.beside(annotation.file):
            meant = [own for own in images if own.name == annotation.image] or images
            self._matches += [(annotation, Match([image])) for image in meant]
            self._mirrors.add(annotation.file.parent)
        else:
            self._strays[annotation.file.parent].append(annotation)

    def add_listing(self, rows: Sequence[Annotation]) -> None:
        """All that one file says. Where its paths lead to images, the others' images are gone."""
        matches = [self._names.named(row.image, row.file, row.split) for row in rows]
        pairs = zip(rows, matches, strict=True)
        if any(match.images and not (row.marks or row.problem) for row, match in pairs):
            rows = [replace(row, omits_empty=False) for row in rows]  # It does list such images.
        has_right_paths = any(own.images and not own.is_loose for own in matches)
        nearness = [self._nearness(row, own) for row, own in zip(rows, matches, strict=True)]
        nearest = max(nearness, default=0)
        for row, match, near in zip(rows, matches, nearness, strict=True):
            if match.is_shortened and has_right_paths:
                self._add(row, row.image, Match([]))
            else:
                self._add(row, row.image, match._replace(is_loose=match.is_loose or near < nearest))

    def by_image(self) -> dict[Path, list[Annotation]]:
        """A loose match counts only for an image that nothing else claims."""
        for folder, strays in self._strays.items():
            self._match_strays(folder, strays)
        firm: dict[Path, list[Annotation]] = defaultdict(list)
        loose: dict[Path, list[Annotation]] = defaultdict(list)
        for annotation, match in self._matches:
            (loose if match.is_loose else firm)[match.images[0]].append(annotation)
        for image, claims in loose.items():
            names = {(own.file, own.image) for own in claims}
            if image in firm:
                for own in (own for own in claims if not own.problem):
                    self._add(own, own.image, Match([]))
            elif len(names) > len({file for file, _ in names}):
                problem = f"several entries of {claims[0].file.name} may mean it; add their folders"
                firm[image] = [replace(claims[0], problem=problem)]
            else:
                firm[image] = claims
        return dict(firm)

    def _add(self, row: Annotation, name: str, match: Match) -> None:
        if len(match.images) == 1:
            self._matches.append((row, match))
            return
        problem = f"matches {len(match.images)} images" if match.images else "was not found"
        where = f" (line {row.line})" if row.line else ""
        self.skipped.append((row.file, f"{name!r}{where} {problem}"))
        self.lost[row.file] += bool(row.marks)
        if row.omits_empty:  # None of them may pass for an image that the file leaves out.
            unsure = replace(row, line=0, problem=f"{row.file.name} may mean another of its name")
            self._matches += [(unsure, Match([image], is_loose=True)) for image in match.images]

    def _nearness(self, annotation: Annotation, match: Match) -> int:
        return self._names.nearness(match.images[0], annotation.file) if match.images else -1

    def _match_strays(self, folder: Path, strays: Sequence[Annotation]) -> None:
        """Label files far from their images belong to the nearest ones that any of them names."""
        is_mirror = folder in self._mirrors
        if not (is_mirror or any(own.marks or own.image for own in strays)):
            return  # Empty files and notes that happen to have an image's name.
        matches = []
        for own in strays:
            match = Match([]) if is_mirror else self._names.named(own.file.stem, own.file)
            if own.image and not match.images:
                match = self._names.named(own.image, own.file)._replace(is_loose=True)
            matches.append(match)
        nearness = list(map(self._nearness, strays, matches))
        in_its_set = sum(not is_layout_name(name) for name in folder.parts[1:])
        least = in_its_set if is_mirror else max(nearness)
        for own, match, near in zip(strays, matches, nearness, strict=True):
            if match.images and near >= least:
                self._add(own, own.file.stem, match)
            else:
                self.lost[folder] += bool(own.marks)
