"""Settles an image's label from its annotations."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from fedfire.core.errors import FedfireError
from fedfire.data.formats.annotation import Annotation, Category, Region
from fedfire.data.formats.class_names import CLASS_OPTIONS, ChosenClasses, Meaning, meaning
from fedfire.data.text_files import flag
from fedfire.data.vocabulary import Label, is_layout_name, label_named, reconciled, split_named

_SMOKY = re.compile(r"(?!.*(?<!wild)(fire|flame)).*smoke.*", re.IGNORECASE)


class LabelEvidence(NamedTuple):
    """A label with its boxes, or the ``problem`` that there is instead.

    After a problem that ``is_passable``, the image's folder may still label it.
    """

    label: Label | None = None
    boxes: tuple[tuple[Label, Region], ...] = ()
    problem: str = ""
    is_passable: bool = False


class AnnotationLabels:
    """A class is read together with the others of its data set.

    ``things`` are the classes that were taken for harmless objects, each with a file that has it.
    """

    def __init__(
        self,
        annotations: Mapping[Path, Sequence[Annotation]],
        for_objects: ChosenClasses,
        for_images: ChosenClasses,
    ) -> None:
        self.things: dict[Category, Path] = {}
        self._for_objects, self._for_images = for_objects, for_images
        self._beyond: dict[Path, list[Category]] = {}
        self._homes: dict[Path, Path] = {}
        self._meanings: dict[tuple[object, Category], Meaning] = {}
        self._known: dict[object, set[Category]] = defaultdict(set)
        for own in (one for listed in annotations.values() for one in listed):
            self._known[self._scope(own)] |= {mark.category for mark in own.marks}

    def finding(self, annotations: Sequence[Annotation]) -> LabelEvidence:
        if strange := next((own for own in annotations if own.problem and own.line), None):
            return LabelEvidence(problem=strange.problem)
        if not (usable := [own for own in annotations if not own.problem]):
            return LabelEvidence(problem=annotations[0].problem, is_passable=True)
        claims: set[Label] = set()
        by_file = defaultdict(list)
        for own in usable:
            if not own.is_tag:
                by_file[own.file].append(own)
                continue
            for mark in own.marks:
                if not (label := self._tag(mark.category, own)):
                    where = f"line {own.line}" if own.line else own.file.name
                    return LabelEvidence(
                        problem=f"its label {mark.category} ({where}) is not fire, no fire or "
                        f"smoke; name it with {CLASS_OPTIONS}"
                    )
                claims.add(label)
        findings, doubts = [], []
        for rows in by_file.values():
            try:
                findings.append(self._objects(rows))
            except FedfireError as doubt:
                doubts.append(doubt)
        if doubts and not (findings or claims):  # A set in several formats may name classes in one.
            raise doubts[0]
        if not (label := reconciled(claims | {own.label for own in findings if own.label})):
            names = " and ".join(sorted({own.file.name for own in usable}))
            return LabelEvidence(problem=f"conflicting labels in {names}; correct one")
        return LabelEvidence(label, next((own.boxes for own in findings if own.boxes), ()))

    def _scope(self, annotation: Annotation) -> object:
        """What the annotations of one data set have in common."""
        if annotation.is_tag:
            return annotation.file
        if (folder := annotation.file.parent) not in self._homes:
            self._homes[folder] = next(filter(_is_home, (folder, *folder.parents)))
        return self._homes[folder], annotation.file.suffix.lower(), annotation.categories

    def _tag(self, category: Category, annotation: Annotation) -> Label | None:
        if label := self._for_images.label(category):
            return label
        if category.name:
            if (is_fire := flag(category.name)) is not None:
                return "fire" if is_fire else "no_fire"
            own = meaning(category.name, of_image=True)
            return None if own == "thing" or own == "unclear" else own
        if category.number not in {0, 1}:
            return None
        if annotation.file not in self._beyond:
            self._beyond[annotation.file] = [
                own
                for own in self._known[annotation.file]
                if (own.number or 0) > 1 and not self._for_images.label(own)
            ]
        if beyond := self._beyond[annotation.file]:
            raise FedfireError(
                f"{annotation.file} has the class number {min(beyond)}, so 0 and 1 may not mean no "
                f"and yes; name each number with {CLASS_OPTIONS} of `fedfire data prepare`."
            )
        return self._for_images.binary(category.number)

    def _objects(self, annotations: Sequence[Annotation]) -> LabelEvidence:
        first = annotations[0]
        marks = [mark for own in annotations for mark in own.marks]
        meanings = [self._meaning(mark.category, first) for mark in marks]
        if "unclear" in meanings and "fire" not in meanings:
            raise _unclear(marks[meanings.index("unclear")].category, first.file)
        label: Label = (
            "fire" if "fire" in meanings else "smoke" if "smoke" in meanings else "no_fire"
        )
        boxes: list[tuple[Label, Region]] = []
        for mark, own in zip(marks, meanings, strict=True):
            if own == "thing" and label == "no_fire":
                self.things.setdefault(mark.category, first.file)
            elif mark.region and (own == "fire" or own == "smoke"):
                boxes.append((own, mark.region))
        return LabelEvidence(label, tuple(boxes))

    def _meaning(self, category: Category, annotation: Annotation) -> Meaning:
        key = (annotation.file.parent, self._scope(annotation)), category
        if key not in self._meanings:
            self._meanings[key] = self._in_its_set(category, annotation)
        return self._meanings[key]

    def _in_its_set(self, category: Category, annotation: Annotation) -> Meaning:
        chosen, known = self._for_objects, self._known[self._scope(annotation)]
        if label := chosen.label(category):
            return label
        known = known | annotation.categories
        is_chosen = "fire" in map(chosen.label, known)
        if not category.name:
            if is_chosen or "fire" in chosen.numbers.values():
                return "thing"
            # A detector of one class is taken to be about fire, unless its folder says smoke.
            is_smoky = any(map(_SMOKY.fullmatch, annotation.file.parts[-5:-1]))
            if known == {Category("", 0)} and not is_smoky:
                return "fire"
            raise _unclear(category, annotation.file)
        if (own := meaning(category.name)) != "thing":
            return own
        # Where no class is known to be fire, this may be the one.
        has_fire = any(meaning(c.name) == "fire" and not chosen.label(c) for c in known)
        return "thing" if is_chosen or has_fire else "unclear"


def _is_home(folder: Path) -> bool:
    return not (split_named(folder.name) or is_layout_name(folder.name) or label_named(folder.name))


def _unclear(category: Category, file: Path) -> FedfireError:
    listing = "" if category.name else "name it in data.yaml, or "
    return FedfireError(
        f"Nothing says whether the class {category} in {file} is fire; {listing}pass it to "
        f"`fedfire data prepare` as {CLASS_OPTIONS}."
    )
