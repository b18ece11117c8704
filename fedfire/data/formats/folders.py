"""Class folders: an image has the label of the folder that it lies in, however deep.

The hard part is that a folder called ``fire`` may be a class or a whole data set. What lies in it
and beside it tells which; where it does not, the user is asked.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from pathlib import Path
from typing import NamedTuple

from fedfire.data.formats.class_names import ChosenClasses, UnknownClass
from fedfire.data.text_files import whole_number
from fedfire.data.vocabulary import (
    Label,
    class_key,
    denies_fire,
    is_fire_alarm,
    is_layout_name,
    label_named,
    split_named,
)

# These have other uses too, so they count only beside another class. CVAT puts all its images
# into "default".
_NEEDING_COMPANY: dict[str, Label] = {
    "yes": "fire",
    "true": "fire",
    "pos": "fire",
    "positive": "fire",
    "positives": "fire",
    "no": "no_fire",
    "false": "no_fire",
    "default": "no_fire",
}


class FolderLabel(NamedTuple):
    """What the folders above an image say of it."""

    folder: Path | None = None
    label: Label | None = None
    unknown: UnknownClass | None = None
    # It holds label files too, so it may be a data set. Then it can only contradict them.
    is_disputed: bool = False


class _Role(Enum):
    """What a folder with a class's name is."""

    CLASS = auto()
    DATA_SET = auto()
    DISPUTED = auto()
    UNDECIDED = auto()


@dataclass(eq=False)
class _Folder:
    """A folder with images in it or below it."""

    path: Path
    parent: "_Folder | None" = None
    children: list["_Folder"] = field(default_factory=list)
    has_images: bool = False  # Directly in it.
    has_label_files: bool = False  # Anywhere below it.
    annotated: set[Label | None] = field(default_factory=set)  # Of the images below it.
    label: Label | None = None
    is_chosen: bool = False  # The user has named it.
    needs_company: bool = False  # Its name is a class only beside another.
    role: _Role | None = None

    def lineage(self) -> list["_Folder"]:
        """From the folder that the user named down to this one."""
        return [*self.parent.lineage(), self] if self.parent else []

    def descendants(self) -> Iterator["_Folder"]:
        for child in self.children:
            yield child
            yield from child.descendants()

    def siblings(self) -> Sequence["_Folder"]:
        """Itself among them."""
        return self.parent.children if self.parent else []

    def inner_labels(self, *, only_plain: bool = False) -> set[Label]:
        """Of the class folders below it. ``fire/no_smoke`` may well show flames."""
        folders = [folder for folder in self.descendants() if not folder.says_only_no_smoke()]
        if only_plain:
            folders = [folder for folder in folders if not folder.needs_company]
        return {folder.label for folder in folders if folder.label}

    def says_only_no_smoke(self) -> bool:
        name = self.path.name
        is_by_table = self.label == "no_fire" and not self.is_chosen
        return is_by_table and "smoke" in class_key(name) and not denies_fire(name)


class ClassFolders:
    """The folders of a scan, each with the label that it gives."""

    def __init__(
        self,
        roots: Collection[Path],
        with_images: Iterable[Path],
        annotated: Iterable[tuple[Path, Label | None]],
        with_label_files: Iterable[Path],
        chosen: ChosenClasses,
    ) -> None:
        """``annotated`` has the folders of annotated images, each with such an image's label."""
        self._roots = set(roots)
        self._chosen = chosen
        self._top = _Folder(Path())  # The roots stand side by side in it.
        self._folders: dict[Path, _Folder] = {}

        for path in with_images:
            self._add(path).has_images = True
        for path, label in annotated:
            for folder in self._folders[path].lineage():
                folder.annotated.add(label)
        for path in with_label_files:
            for above in self._folders.keys() & {path, *path.parents}:
                self._folders[above].has_label_files = True

        levels = defaultdict(list)
        for folder in self._folders.values():
            levels[len(folder.lineage())].append(folder)
            self._name(folder)
        for depth in sorted(levels):
            self._name_by_company(levels[depth])
        for level in levels.values():
            _assign_roles(level)
        self._class_depths = {depth for depth in levels if any(map(_is_class, levels[depth]))}

    def label(self, path: Path) -> FolderLabel:
        """What labels the images that lie directly in this folder."""
        lineage = self._folders[path].lineage()
        classes = [folder for folder in lineage if _is_class(folder)]
        if not classes:
            return FolderLabel(unknown=self._unknown_class(lineage))

        # The user's word ends any doubt that the folders around it leave.
        chosen = [index for index, folder in enumerate(classes) if folder.is_chosen]
        outer, *inner = classes[max(chosen, default=0) :]
        for folder in inner:
            if folder.label != outer.label and (outer.label, folder.label) != ("no_fire", "smoke"):
                name = folder.path.relative_to(outer.path.parent).as_posix()
                return FolderLabel(folder.path, unknown=UnknownClass(repr(name), outer.path.parent))
            outer = folder

        if outer.role is _Role.UNDECIDED:
            children = ", ".join(repr(child.path.name) for child in outer.children[:5])
            name = f"{outer.path.name!r} (a class, or a whole data set with the folders {children})"
            return FolderLabel(outer.path, unknown=UnknownClass(name, outer.path.parent))
        return FolderLabel(outer.path, outer.label, is_disputed=outer.role is _Role.DISPUTED)

    def _add(self, path: Path) -> _Folder:
        """What lies above the folders that the user named says nothing."""
        if path not in self._folders:
            is_outermost = self._roots.isdisjoint(path.parents)
            parent = self._top if is_outermost else self._add(path.parent)
            self._folders[path] = _Folder(path, parent)
            parent.children.append(self._folders[path])
        return self._folders[path]

    def _name(self, folder: _Folder) -> None:
        folder.label = self._chosen.label_of_path(folder.path.as_posix())
        folder.is_chosen = folder.label is not None
        if not folder.label and class_key(folder.path.name) not in _NEEDING_COMPANY:
            folder.label = label_named(folder.path.name)

    def _name_by_company(self, level: Sequence[_Folder]) -> None:
        """``1`` or ``yes`` is a class if somewhere at its depth it stands beside another class."""
        candidates: dict[_Folder, Label] = {}
        contrasted = set()
        for parent in {folder.parent for folder in level if folder.parent}:
            found = self._candidates(parent)
            candidates |= found
            labels = {found.get(child) or child.label for child in parent.children} - {None}
            if len(labels) > 1:
                contrasted |= {class_key(child.path.name) for child in found}

        for folder, label in candidates.items():
            folder.is_chosen = whole_number(folder.path.name) in self._chosen.numbers
            if folder.is_chosen or class_key(folder.path.name) in contrasted:
                folder.label = label
                folder.needs_company = not folder.is_chosen

    def _candidates(self, parent: _Folder) -> dict[_Folder, Label]:
        """The children whose names could be classes, each with that class."""
        if any(map(_is_plainly_a_class, parent.lineage())):
            return {}  # Inside a class, 0 and 1 number its videos or cameras.
        taken = {child.label for child in parent.children}
        if any(folder.label == "smoke" for folder in parent.lineage()):
            taken.add("fire")  # In a data set of smoke, yes may mean smoke.
        numbers = {whole_number(child.path.name) for child in parent.children}
        is_binary = numbers <= {None, 0, 1, *self._chosen.numbers}

        candidates: dict[_Folder, Label] = {}
        for child in parent.children:
            if child.label or child.annotated or child.inner_labels():
                continue
            name = child.path.name
            number = whole_number(name)
            if number is not None and number in self._chosen.numbers:
                candidates[child] = self._chosen.numbers[number]
                continue
            label = "fire" if is_fire_alarm(name) else _NEEDING_COMPANY.get(class_key(name))
            if name in {"0", "1"} and is_binary:
                label = self._chosen.label_of_bit(int(name))
            if label and label not in taken:
                candidates[child] = label
        return candidates

    def _unknown_class(self, lineage: Sequence[_Folder]) -> UnknownClass | None:
        """The folder that stands where others have a class folder, and has no labels inside."""
        for depth, folder in enumerate(lineage, start=1):
            name = folder.path.name
            if depth not in self._class_depths or split_named(name) or is_layout_name(name):
                continue
            if (
                folder.annotated
                or folder.has_label_files
                or any(map(_is_class, folder.descendants()))
            ):
                continue
            # An annotated data set has other folders too, as VOC has its masks.
            is_among_annotated = folder.parent and folder.parent.annotated
            if not is_among_annotated or any(map(_is_class, folder.siblings())):
                return UnknownClass(repr(name), folder.path.parent)
        return None


def _is_class(folder: _Folder) -> bool:
    return folder.role not in {None, _Role.DATA_SET}


def _is_plainly_a_class(folder: _Folder) -> bool:
    """Nobody calls a whole data set "no fire", nor puts one called "fire" beside that."""
    return bool(folder.label) and any(sibling.label == "no_fire" for sibling in folder.siblings())


def _assign_roles(level: Sequence[_Folder]) -> None:
    """Of the folders at one depth, as ``hall/fire`` and ``depot/no_fire`` are."""
    named = [folder for folder in level if folder.label]
    # Among several classes, 0 and 1 may number videos, and do not show a data set.
    has_several = len({folder.label for folder in named}) > 1
    for folder in named:
        if {"fire", "no_fire"} <= folder.inner_labels(only_plain=has_several):
            folder.role = _Role.DATA_SET
    labels = {folder.label for folder in named if not folder.role}
    for folder in named:
        folder.role = folder.role or _role(folder, rivals=labels - {folder.label})


def _role(folder: _Folder, rivals: Collection[Label | None]) -> _Role:
    """``rivals`` are the other classes at its depth."""
    if folder.label == "no_fire":
        return _Role.CLASS

    has_splits = any(split_named(inner.path.name) for inner in folder.descendants())
    holds_classes = bool(folder.inner_labels(only_plain=bool(rivals)) & {folder.label, "no_fire"})
    if "no_fire" not in rivals and (holds_classes or (folder.has_label_files and has_splits)):
        return _Role.DATA_SET
    is_mixed = len(folder.annotated - {None}) > 1
    if not rivals and (is_mixed or (folder.has_label_files and not folder.has_images)):
        return _Role.DATA_SET

    if folder.is_chosen:
        return _Role.CLASS
    if folder.has_label_files:
        return _Role.CLASS if rivals and folder.has_images else _Role.DISPUTED
    return _Role.CLASS if rivals or not folder.children else _Role.UNDECIDED
