"""The names of classes, splits and partitions, and their usual spellings."""

import re
from collections.abc import Collection
from functools import lru_cache
from typing import Literal, TypeAlias

from fedfire.data.text_files import flag, folded, plain_word

Label: TypeAlias = Literal["fire", "no_fire", "smoke"]
Split: TypeAlias = Literal["train", "validation", "test"]
# A camera's ordinary frame, a picture that a verdict was given on, or one that fedfire has made.
Kind: TypeAlias = Literal["frame", "verdict", "composite"]
FormatName: TypeAlias = Literal[
    "folders", "csv", "list", "yolo", "voc", "coco", "cvat", "label-studio", "labelme", "create-ml"
]
Unlabelled: TypeAlias = Literal["no_fire", "skip"]  # What becomes of an image without a label.

# A label's index is its class number. "smoke" is smoke without flames; "fire" may show smoke too.
LABELS: tuple[Label, ...] = ("no_fire", "fire")
LABELS_WITH_SMOKE: tuple[Label, ...] = (*LABELS, "smoke")
SPLITS: tuple[Split, ...] = ("train", "validation", "test")
PARTITIONS = ("iid", "label-skew", "dirichlet", "source", "extreme")
SYNTHETIC = "SYNTHETIC: trained on generated images. It says nothing about real fires."
COMPOSITE = (
    "COMPOSITE: these figures count flames and smoke that were laid into the site's own frames. "
    "They compare models, and do not say how many real fires are found."
)

# Every class name that needs no option. Letter case and separators do not count.
_FIRE_NAMES = """
    fire, fires, flame, flames, with fire, has fire, fire only, open flame, positive, positives,
    pos, small fire, medium fire, large fire, big fire,
    kitchen fire, house fire, indoor fire, forest fire, wildfire,
    fire and smoke, smoke and fire, fire smoke, smoke fire, both fire and smoke, fire no smoke
"""
_SMOKE_NAMES = """
    smoke, smokes, smoke only, only smoke, smoke no fire, white smoke, black smoke
"""
_DENIAL_NAMES = """
    no fire, non fire, not fire, without fire, no fires, no flame, no flames, no wildfire,
    no fire no smoke, no fire or smoke,
    neither fire nor smoke, normal, neutral, negative, negatives, neg, none, safe
"""
# Alone they mean no fire, but an image with flames may have them too.
_HARMLESS_NAMES = """
    no smoke, non smoke, without smoke, background, default
"""
# As in "1_fire" and "Normal Images 2".
_DECORATION = re.compile(r"^\d{1,2}(?!\d)|(images?|imgs?|photos?|pictures?|frames?|videos?)\d*$")
_SEPARATORS = re.compile(r"[\s_.,+&()\-\u2010-\u2015]")

_FILLER = re.compile(r"(images?|imgs?|photos?|pictures?|pics?|frames?|samples?|class)")
_LAYOUT = re.compile(
    r"(jpe?g|png)?(images?|imgs?)|(yolo|voc)?(labels?|annotations?|annots?|anns?)(txt|xmls?)?"
    r"|xmls?|txts?"
)
_SPLITS: dict[Split, re.Pattern[str]] = {
    "train": re.compile(r"train(ing)?(set|data|dataset)?"),
    "validation": re.compile(r"(val|valid|validate|validation|dev)(set|data|dataset)?"),
    "test": re.compile(r"test(ing)?(set|data|dataset)?"),
}


def class_key(name: str) -> str:
    """A name without its letter case and separators: ``Non-Fire`` is ``nonfire``."""
    return _SEPARATORS.sub("", folded(name))


def _keys(names: str) -> list[str]:
    return [class_key(name) for name in names.split(",")]


CLASS_NAMES: dict[str, Label] = {
    **dict.fromkeys(_keys(_FIRE_NAMES), "fire"),
    **dict.fromkeys(_keys(_SMOKE_NAMES), "smoke"),
    **dict.fromkeys(_keys(_DENIAL_NAMES) + _keys(_HARMLESS_NAMES), "no_fire"),
}
_DENIALS = frozenset(_keys(_DENIAL_NAMES))


@lru_cache(maxsize=4096)
def _bare_key(name: str) -> str:
    return _DECORATION.sub("", class_key(name))


def label_named(name: str) -> Label | None:
    """The label of a class that is in the table."""
    return CLASS_NAMES.get(_bare_key(name))


def denies_fire(name: str) -> bool:
    """Whether an image of this class cannot also be one of fire."""
    return _bare_key(name) in _DENIALS


def is_fire_alarm(name: str) -> bool:
    """It is a whole image's word for fire where no other class is, and otherwise a device."""
    return _bare_key(name) == "firealarm"


def label_written(cell: str) -> Label | None:
    """A table's cell may also say 1 or 0, yes or no."""
    is_fire = flag(cell)
    if is_fire is None:
        return label_named(cell)
    return "fire" if is_fire else "no_fire"


def reconciled(claims: Collection[Label]) -> Label | None:
    """The one label that several claims about an image amount to, or None if they conflict."""
    if "fire" in claims:
        return None if "no_fire" in claims else "fire"
    return "smoke" if "smoke" in claims else "no_fire"


def essence(name: str) -> str:
    """A name without case, digits, punctuation or filler: ``Test Images 2`` is ``test``."""
    return _FILLER.sub("", re.sub(r"[\W\d_]", "", folded(name)))


@lru_cache(maxsize=4096)
def split_named(name: str) -> Split | None:
    word = essence(name)
    return next((split for split, spelling in _SPLITS.items() if spelling.fullmatch(word)), None)


@lru_cache(maxsize=4096)
def split_mentioned(name: str) -> Split | None:
    """The one split among a name's words, as in ``instances_val2017``."""
    splits = {split_named(word) for word in re.findall(r"[a-z]+", folded(name))} - {None}
    return splits.pop() if len(splits) == 1 else None


def is_layout_name(name: str) -> bool:
    """Whether a folder's name tells only what kind of files it holds."""
    return bool(_LAYOUT.fullmatch(plain_word(name)))
