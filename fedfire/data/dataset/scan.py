"""Finds the images in a folder, and each one's label, source and split."""

import os
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple, Unpack

from fedfire.core.errors import FedfireError
from fedfire.data.dataset.examples import is_ordinary_frame
from fedfire.data.formats.annotation import Region
from fedfire.data.formats.class_names import CLASS_OPTIONS, ChosenClasses, LabelOptions, Unlabelled
from fedfire.data.formats.folders import ClassFolder, ClassFolders
from fedfire.data.formats.labelling import AnnotationLabels, LabelEvidence
from fedfire.data.formats.recognition import LabelFiles
from fedfire.data.media.images import has_video_suffix, is_image_name, walk
from fedfire.data.vocabulary import Kind, Label, Split, split_mentioned, split_named

_NO_SOURCE = re.compile(r"(jpeg)?images|obj_[a-z]+_data", re.IGNORECASE)


class Moment(NamedTuple):
    """``order`` sorts a camera's frames by time."""

    camera: Path
    order: str


@dataclass(frozen=True)
class Found:
    path: Path
    label: Label
    source: str
    split: Split | None
    kind: Kind | None = None
    moment: Moment | None = None
    unit: str | None = None
    boxes: tuple[tuple[Label, Region], ...] = ()

    def at(self, path: Path, camera: Path, order: str) -> "Found":
        """As an ordinary frame of that camera."""
        return replace(self, path=path, kind="frame", moment=Moment(camera, order))


@dataclass
class Scan:
    """``unlabelled`` are those of the ``skipped`` that are images, and lack only a label."""

    found: list[Found] = field(default_factory=list)
    skipped: list[tuple[Path, str]] = field(default_factory=list)
    warnings: list[tuple[Path, str]] = field(default_factory=list)
    unlabelled: list[tuple[Path, str]] = field(default_factory=list)


class _Tree(NamedTuple):
    root: Path
    images: Sequence[Path]
    files: LabelFiles


def scan(folders: Sequence[Path], *, videos: bool = False, **options: Unpack[LabelOptions]) -> Scan:
    """Label every image below the folders. It is an error if none has a label."""
    result, chosen = Scan(), ChosenClasses.of(options)
    trees = [_read_tree(folder, chosen, videos=videos) for folder in folders]
    annotations = {image: own for tree in trees for image, own in tree.files.annotations.items()}
    listed = [one for own in annotations.values() for one in own]
    # Beside numbered boxes, the user's numbers are not about the 1 and 0 of a table or a folder.
    has_numbered_boxes = any(
        m.region and m.category.number is not None for a in listed for m in a.marks
    )
    for_images = chosen.without_numbers() if has_numbered_boxes else chosen
    labels = AnnotationLabels(annotations, chosen, for_images)
    findings = {image: labels.finding(own) for image, own in annotations.items()}
    classes = ClassFolders(
        [tree.root for tree in trees],
        {
            image: findings.get(image, LabelEvidence()).label
            for tree in trees
            for image in tree.images
            if not is_ordinary_frame(image)
        },
        [own.file for own in listed if not own.problem or own.file.suffix.lower() != ".txt"]
        + [file for tree in trees for file in tree.files.damaged],
        for_images,
    )
    for tree in trees:
        _label_tree(tree, findings, classes, options.get("unlabelled"), result)
    result.warnings += [
        (
            file,
            f"the class {category} counts as no fire; if it is not, name it with {CLASS_OPTIONS}",
        )
        for category, file in labels.things.items()
    ]
    if not result.found:
        example = "".join(f" ({path}: {reason})" for path, reason in result.skipped[:1])
        raise FedfireError(
            f"No labelled images in {', '.join(map(str, folders))}{example}; sort them into "
            "fire and no_fire folders, or add YOLO, VOC or COCO labels or a CSV with file and "
            "label columns."
        )
    return result


def _read_tree(folder: Path, chosen: ChosenClasses, *, videos: bool) -> _Tree:
    if not folder.is_dir():
        raise FedfireError(f"{folder} is not a folder; name the folder that holds the images.")
    files = list(walk(root := Path(os.path.abspath(folder))))
    images = [
        path for path in files if is_image_name(path.name) or (videos and has_video_suffix(path))
    ]
    return _Tree(root, images, LabelFiles(root, files, images, chosen))


def _label_tree(
    tree: _Tree,
    findings: Mapping[Path, LabelEvidence],
    classes: ClassFolders,
    unlabelled: Unlabelled | None,
    result: Scan,
) -> None:
    result.skipped += tree.files.skipped
    backgrounds: Counter[Path] = Counter()
    by_lists = _splits_by_lists(tree)
    for image in tree.images:
        if is_ordinary_frame(image):  # Its camera may have the name of a class or a split.
            source = _source(image.parents[2], tree.root)  # The folder no_fire.
            result.found.append(Found(image, "no_fire", source, None))
            continue
        folder = classes.nearest(image.parent)
        if not (finding := _settled(findings.get(image), folder)):
            # A demo video beside the images was never a candidate for a label file.
            is_background = image.parent in tree.files.sparse and not has_video_suffix(image)
            backgrounds[image.parent] += is_background and not unlabelled
            finding = _without_evidence(unlabelled or ("no_fire" if is_background else "skip"))
        if not finding.label:
            result.skipped.append((image, finding.problem))
            result.unlabelled.append((image, finding.problem))
            continue
        listed = tree.files.annotations.get(image, [])
        source = next((own.source for own in listed if own.source), None) or _source(
            folder.folder if folder else image, tree.root
        )
        split = _own_split(image, tree, folder) or by_lists.get(image)
        result.found.append(Found(image, finding.label, source, split, boxes=finding.boxes))
    result.warnings += [
        (
            folder,
            f"{count} images without boxes count as no fire; --unlabelled skip leaves them out",
        )
        for folder, count in (+backgrounds).items()
    ]


def _settled(own: LabelEvidence | None, folder: ClassFolder | None) -> LabelEvidence | None:
    """What is said of the image itself counts before its folder. None if nothing is said."""
    by_folder = folder.label if folder else None
    if not own or (own.is_passable and by_folder):
        return LabelEvidence(by_folder, problem=folder.doubt) if folder else None
    if {own.label, by_folder} == {"fire", "no_fire"}:
        return LabelEvidence(
            problem="conflicting labels in its folder and its table or boxes; correct one"
        )
    # A table or a set of boxes may know only flames.
    return own._replace(label="smoke") if (own.label, by_folder) == ("no_fire", "smoke") else own


def _without_evidence(treatment: Unlabelled) -> LabelEvidence:
    if treatment == "no_fire":
        return LabelEvidence("no_fire")
    return LabelEvidence(
        problem=f"no class folder or label file labels it; name its folder with {CLASS_OPTIONS}, "
        "or pass --unlabelled no_fire"
    )


def _own_split(image: Path, tree: _Tree, folder: ClassFolder | None) -> Split | None:
    """By its row, or else its nearest folder that names one."""
    is_root_a_class = folder and folder.folder == tree.root
    names = image.parent.parts[max(len(tree.root.parts) - (2 if is_root_a_class else 1), 0) :]
    by_rows = (own.split for own in tree.files.annotations.get(image, ()))
    return next(filter(None, (*by_rows, *map(split_named, names[::-1]))), None)


def _splits_by_lists(tree: _Tree) -> dict[Path, Split | None]:
    """By lists such as ``val.txt``, or else by the name of a file such as ``val.json``."""
    splits = {}
    for image in tree.images:
        listed = tree.files.annotations.get(image, ())
        files = {own.file for own in listed if own.image and own.file.stem != image.stem}
        named = {split_mentioned(file.stem) for file in files} - {None}
        splits[image] = tree.files.listed_split(image) or (named.pop() if len(named) == 1 else None)
    # One table called test.csv leaves nothing to train on, so its name is no instruction.
    labelled = {splits[image] for image in tree.files.annotations or tree.images}
    return splits if labelled & {"train", None} else {}


def _source(below: Path, root: Path) -> str:
    """The first folder that names no split, above ``below``: the class folder, or the image."""
    root = root.parent if below == root else root
    above = below.relative_to(root).parts[:-1] if below.is_relative_to(root) else ()
    names = (*above, *reversed(root.parts))
    return next((n for n in names if not split_named(n) and not _NO_SOURCE.fullmatch(n)), root.name)
