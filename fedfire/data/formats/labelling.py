"""Settles an image's label from the classes of its annotations."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from fedfire.data.formats.annotation import Annotation, Category, Region
from fedfire.data.formats.class_names import ChosenClasses, UnknownClass
from fedfire.data.text_files import flag
from fedfire.data.vocabulary import Label, denies_fire, is_fire_alarm, label_named, reconciled

_SMOKE_ALONE = re.compile(r"(?!.*(?<!wild)(fire|flame)).*smoke.*", re.IGNORECASE)


class Finding(NamedTuple):
    """An image's label with its boxes, or why it has none."""

    label: Label | None = None
    boxes: tuple[tuple[Label, Region], ...] = ()
    problem: str = ""
    unknown: tuple[UnknownClass, ...] = ()
    is_open: bool = False  # Nothing was said of the image, so its folder or the user still may.
    is_damaged: bool = False  # Its label file may have held flames, so no default applies.


class Labeller:
    """Labels the annotated images of one folder. A class is read beside the others of its file."""

    def __init__(
        self,
        annotations: Sequence[Annotation],
        doubts: Mapping[Path, str],
        for_objects: ChosenClasses,
        for_images: ChosenClasses,
    ) -> None:
        self._doubts = doubts
        self._for_objects = for_objects
        self._for_images = for_images

        tags: dict[Path, set[Category]] = defaultdict(set)
        unnamed_objects = set()
        for annotation in annotations:
            categories = {mark.category for mark in annotation.marks}
            if annotation.is_tag:
                tags[annotation.collection] |= categories
            else:
                unnamed_objects |= {category.number for category in categories if not category.name}
        self._has_one_unnamed_class = unnamed_objects == {0} and not for_objects.numbers
        self._tags = {collection: self._read_tags(tags[collection]) for collection in tags}

        # Where people have tagged images as no fire, one without a tag has not been looked at.
        self._tagging_no_fire = {
            _project(annotation)
            for annotation in annotations
            if annotation.is_tag and annotation.marks and self._read(annotation).label == "no_fire"
        }

    def finding(self, annotations: Sequence[Annotation]) -> Finding:
        """What all the annotations of one image come to."""
        findings = [
            self._read(annotation)
            if annotation.marks or annotation.problem
            else self._empty(annotation)
            for annotation in annotations
        ]
        labels = {finding.label for finding in findings if finding.label}
        # Of a data set in several formats, one may have numbers where another has names.
        unknown = tuple(
            unknown_class
            for finding in findings
            for unknown_class in finding.unknown
            if not (labels and unknown_class.name.isdecimal())
        )
        if unknown:
            return Finding(unknown=unknown)
        for finding in findings:
            if finding.problem and not finding.is_open:
                return finding
        if not labels:
            return findings[0]

        label = reconciled(labels)
        if not label:
            places = " and ".join(sorted({annotation.place for annotation in annotations}))
            return Finding(problem=f"conflicting labels in {places}; correct one")
        return Finding(label, next((finding.boxes for finding in findings if finding.boxes), ()))

    def _empty(self, annotation: Annotation) -> Finding:
        if annotation.collection in self._doubts:
            return Finding(problem=self._doubts[annotation.collection], is_open=True)
        if _project(annotation) in self._tagging_no_fire:
            return Finding(problem=f"{annotation.place} gives it no class", is_open=True)
        return Finding("no_fire")

    def _read(self, annotation: Annotation) -> Finding:
        if annotation.problem:
            return Finding(
                problem=annotation.problem, is_open=annotation.is_sidecar, is_damaged=True
            )

        labels: set[Label] = set()
        boxes = []
        unknown = []
        for mark in annotation.marks:
            label = self._label(mark.category, annotation)
            if not label:
                unknown.append(UnknownClass(str(mark.category), annotation.collection))
            elif label != "no_fire":
                labels.add(label)
                if mark.region:
                    boxes.append((label, mark.region))
        if unknown:
            return Finding(unknown=tuple(unknown))

        # A box of "no fire" is about a part of the image. A tag is about all of it.
        if annotation.is_tag and any(denies_fire(mark.category.name) for mark in annotation.marks):
            labels.add("no_fire")
        label = reconciled(labels)
        if not label:
            return Finding(problem=f"conflicting labels in {annotation.place}; correct one")
        return Finding(label, tuple(boxes))

    def _label(self, category: Category, annotation: Annotation) -> Label | None:
        if annotation.is_tag:
            return self._tags[annotation.collection][category]
        label = self._for_objects.label(category) or _in_table(category)
        if label or category != Category("", 0):
            return label
        # A detector of one class is about fire, unless its folder says that it is about smoke.
        is_about_smoke = any(map(_SMOKE_ALONE.fullmatch, annotation.file.parts[-5:-1]))
        is_only_class = self._has_one_unnamed_class and not annotation.has_class_list
        return "fire" if is_only_class and not is_about_smoke else None

    def _read_tags(self, categories: set[Category]) -> dict[Category, Label | None]:
        """A whole image may also be called 1 or 0, yes or no, or "fire alarm" in place of fire."""
        chosen = self._for_images
        labels = {
            category: chosen.label(category) or _in_table(category) for category in categories
        }
        has_fire = "fire" in labels.values()
        # Beside an unknown 2, or a number that a list names, 0 and 1 may be any classes.
        numbered = [category for category in categories if category.number is not None]
        is_binary = all(
            not category.name and (category.number in {0, 1} or labels[category])
            for category in numbered
        )
        for category in categories:
            if labels[category] or category.parents:
                continue
            is_yes = flag(category.name)
            if not category.name and category.number in {0, 1} and is_binary:
                labels[category] = chosen.label_of_bit(int(category.number == 1))
            elif is_yes is not None:
                labels[category] = "fire" if is_yes else "no_fire"
            elif is_fire_alarm(category.name) and not has_fire:
                labels[category] = "fire"
        return labels


def _in_table(category: Category) -> Label | None:
    """In a taxonomy, a class counts only if nothing above it says otherwise."""
    label = label_named(category.name)
    above = {label_named(parent) for parent in category.parents} - {None, label}
    is_smoke_without_fire = label == "smoke" and above == {"no_fire"}
    return label if not above or is_smoke_without_fire else None


def _project(annotation: Annotation) -> tuple[Path, str]:
    """What the files of one export have in common."""
    return annotation.file.parent, annotation.file.suffix.lower()
