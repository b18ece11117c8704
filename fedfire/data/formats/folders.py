"""Tells the folders that name a class from those that name a whole data set, such as ``fire-3``."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from fedfire.data.formats.annotation import Category
from fedfire.data.formats.class_names import CLASS_OPTIONS, ChosenClasses, meaning
from fedfire.data.text_files import flag, folded
from fedfire.data.vocabulary import Label, label_named, split_named


class ClassFolder(NamedTuple):
    """The label that a ``folder`` gives to its images, or the ``doubt`` that it leaves."""

    folder: Path
    label: Label | None = None
    doubt: str = ""


class ClassFolders:
    """A name counts as a class by what lies beside the folder, and what lies in it."""

    def __init__(
        self,
        roots: Collection[Path],
        images: Mapping[Path, Label | None],
        label_files: Iterable[Path],
        chosen: ChosenClasses,
    ) -> None:
        """``images`` have the labels that their annotations give them."""
        self._roots, self._chosen = set(roots), chosen
        self._with_images = {image.parent for image in images}
        self._with_label_files = {
            up for own in {f.parent for f in label_files} for up in self._up(own)
        }
        self._annotated: dict[Path, set[Label]] = defaultdict(set)
        self._children: dict[Path, set[Path]] = defaultdict(set)
        self._with_splits: set[Path] = set()
        for folder, label in {(image.parent, label) for image, label in images.items()}:
            for up in self._up(folder):
                self._annotated[up] |= {label} if label else set()
                self._children[up.parent].add(up)
                if split_named(up.name):
                    self._with_splits.update(up.parents)
        self._plain = {own: label for own in self._annotated if (label := self._plainly(own.name))}
        self._inner: dict[Path, set[Label]] = defaultdict(set)
        for folder, label in self._plain.items():
            for up in self._up(folder)[1:]:
                self._inner[up].add(label)
        self._hinted = self._hints()
        self._negatives = [own for own, label in self._plain.items() if label == "no_fire"]
        self._beside = cache(self._classes_in)
        self._verdict = cache(self._judged)
        self.nearest = cache(self._nearest)

    def _up(self, folder: Path) -> Sequence[Path]:
        """From a folder to the one that was named. What lies above that says nothing."""
        chain = [folder, *folder.parents]
        return chain[: 1 + max((at for at, up in enumerate(chain) if up in self._roots), default=0)]

    def _plainly(self, name: str) -> Label | None:
        """Nobody calls a whole set "no fire indoors"."""
        category = Category.written(name)
        if category.name and (label := self._chosen.label(category) or label_named(name)):
            return label
        return "no_fire" if meaning(name) == "no_fire" else None

    def _hints(self) -> dict[Path, Label]:
        """``1`` or ``forest fire`` is a class if it stands beside another class somewhere."""
        hints: dict[Path, Label] = {}
        contrasted = set()
        for parent, children in self._children.items():
            is_binary = {Category.written(own.name).number for own in children} <= {0, 1, None}
            own_hints = {
                own: label
                for own in children
                if not (own in self._plain or self._annotated[own] or self._inner.get(own))
                and (label := self._hint(own.name, is_binary=is_binary))
            }
            labels = {self._plain.get(own) or own_hints.get(own) for own in children} - {None}
            is_smoke_among_negatives = self._plain.get(parent) == "no_fire" and "smoke" in labels
            if len(labels) > 1 or is_smoke_among_negatives:
                contrasted |= {folded(own.name) for own in own_hints}
            hints |= own_hints
        return {
            own: label
            for own, label in hints.items()
            if folded(own.name) in contrasted or self._chosen.label(Category.written(own.name))
        }

    def _hint(self, name: str, *, is_binary: bool) -> Label | None:
        if (number := Category.written(name).number) is not None:
            return self._chosen.binary(number) if is_binary else self._chosen.labels.get(number)
        if len(name) > 1 and (is_fire := flag(name)) is not None:
            return "fire" if is_fire else "no_fire"
        own = meaning(name, of_image=True)
        return None if own == "thing" or own == "unclear" else own

    def _classes_in(self, parent: Path) -> set[Label | None]:
        children = (own for own in self._children[parent] if not self._is_whole_set(own))
        return {self._plain.get(own) or self._hinted.get(own) for own in children} - {None}

    def _is_whole_set(self, folder: Path) -> bool:
        inner = self._inner.get(folder, set())
        is_export = folder in self._with_label_files and folder in self._with_splits
        return self._plain.get(folder) != "no_fire" and (is_export or inner >= {"fire", "no_fire"})

    def _nearest(self, folder: Path) -> ClassFolder | None:
        """The class folder that holds the images of ``folder``."""
        hint = None
        for up in self._up(folder):
            if up in self._hinted:
                hint = hint or ClassFolder(up, self._hinted[up])
            elif up in self._plain and (verdict := self._verdict(up)):
                is_mixed = verdict.label != "no_fire" and "no_fire" in self._inner.get(up, ())
                if is_mixed and up != folder and not self._chosen.label(Category(up.name)):
                    verdict = _in_doubt(up)
                if not hint:
                    return verdict
                if hint.label == "smoke" or self._chosen.label(Category.written(hint.folder.name)):
                    return hint
                # Inside a class, 0 and 1 number its videos or cameras.
                if verdict.label == "no_fire" or self._beside(up.parent) - {verdict.label}:
                    return verdict
                if hint.label != verdict.label and self._negatives:
                    doubt = f"{hint.folder.name!r} in {up.name!r} may be a class or a scene"
                    return ClassFolder(up, doubt=f"{doubt}; name it with {CLASS_OPTIONS}")
                return hint
        return hint

    def _judged(self, folder: Path) -> ClassFolder | None:
        """None for the name of a whole data set."""
        label, annotated = self._plain[folder], self._annotated[folder]
        as_class, rivals = ClassFolder(folder, label), self._beside(folder.parent) - {label}
        if self._is_whole_set(folder):
            return None
        has_fires = "fire" in annotated or "fire" in self._inner.get(folder, ())
        if label == "no_fire" and has_fires and not rivals and "fire" not in folded(folder.name):
            return None  # CVAT puts all images into "default".
        if label == "no_fire" or "no_fire" in rivals:
            return as_class
        if len(annotated) > 1:
            return None
        if self._chosen.label(Category(folder.name)) and not self._inner.get(folder):
            return as_class
        if folder in self._with_label_files:
            if folder not in self._with_images and not self._negatives:
                return None
            return as_class if annotated == {"no_fire"} else _in_doubt(folder)
        if rivals:
            return as_class
        if self._inner.get(folder):
            return None
        if not self._negatives and any(folder in own.parents for own in self._hinted):
            return None
        if folder in self._with_splits and self._with_splits.isdisjoint(self._negatives):
            return _in_doubt(folder)
        return as_class


def _in_doubt(folder: Path) -> ClassFolder:
    option = "--smoke-class" if label_named(folder.name) == "smoke" else "--fire-class"
    doubt = f"{folder.name!r} may name a class or a whole data set; if a class, pass it as {option}"
    return ClassFolder(folder, doubt=doubt)
