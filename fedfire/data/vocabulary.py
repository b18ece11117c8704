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

_FILLER = re.compile(r"(images?|imgs?|photos?|pictures?|pics?|frames?|samples?|class)")
_FIRE = re.compile(
    r"(with|has)?(fires?|flames?)(and)?(smoke)?|smoke(and)?(fire|flames?)|pos(itives?)?"
)
_SMOKE = re.compile(r"(with|has|only)?smokes?(only)?")
_NO_FIRE = re.compile(
    r"(no|non|not|without)(fires?|flames?|smoke)|normal|neutral|neg(atives?)?|default|none"
    r"|background|safe"
)
_LAYOUT = re.compile(
    r"(jpe?g|png)?(images?|imgs?)|(yolo|voc)?(labels?|annotations?|annots?|anns?)(txt|xmls?)?"
    r"|xmls?|txts?"
)
_SPLITS: dict[Split, re.Pattern[str]] = {
    "train": re.compile(r"train(ing)?(set|data|dataset)?"),
    "validation": re.compile(r"(val|valid|validate|validation|dev)(set|data|dataset)?"),
    "test": re.compile(r"test(ing)?(set|data|dataset)?"),
}


def essence(name: str) -> str:
    """A name without case, digits, punctuation or filler: ``Non-Fire Images 2`` is ``nonfire``."""
    return _FILLER.sub("", re.sub(r"[\W\d_]", "", folded(name)))


def label_named(name: str) -> Label | None:
    word = essence(name)
    if _FIRE.fullmatch(word):
        return "fire"
    if _SMOKE.fullmatch(word):
        return "smoke"
    return "no_fire" if _NO_FIRE.fullmatch(word) else None


def label_written(cell: str) -> Label | None:
    """A table's cell may also say 1 or 0, yes or no."""
    if (is_fire := flag(cell)) is None:
        return label_named(cell)
    return "fire" if is_fire else "no_fire"


def reconciled(claims: Collection[Label]) -> Label | None:
    """The one label that several claims about an image amount to, or None if they conflict."""
    if "fire" in claims:
        return None if "no_fire" in claims else "fire"
    return "smoke" if "smoke" in claims else "no_fire"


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
