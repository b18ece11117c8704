"""What a publisher's name for a class means, and what the user has said that it means."""

import difflib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Literal, Self, TypeAlias, TypedDict

from fedfire.core.errors import FedfireError
from fedfire.data.formats.annotation import Category
from fedfire.data.text_files import folded, plain_word, whole_number
from fedfire.data.vocabulary import Label, label_named

# A "thing" has nothing to do with fire, such as a person. An "unclear" class may show flames.
Meaning: TypeAlias = Label | Literal["thing", "unclear"]
Unlabelled: TypeAlias = Literal["no_fire", "skip"]
Classes: TypeAlias = int | str | Sequence[int | str] | None

CLASS_OPTIONS = "--fire-class, --smoke-class or --no-fire-class"

# An s may begin the next word, as in "firesmoke" and "firestation".
_HAZARD = re.compile(r"((?:fire|flame|smoke)(?:s(?![a-z]))?)")
_NEGATION = re.compile(r"no|non|not|without|wo|neither|nor|false|fake")
_JOINT = re.compile(r"and|or|nor|with|both|only")
_DENIAL = re.compile(r"like|free|less|absent|negatives?|colou?red")
_QUALIFIER = re.compile(
    r"small|little|tiny|medium|mid|middle|large|big|huge|low|high|light|heavy|thick|thin|dense"
    r"|black|white|gr[ae]y|blue|red|yellow|(in|out)doors?|day|night|area|region|spot|source|plume"
    r"|visible|present|detected|positives?|images?|imgs?|photos?|pictures?|frames?|videos?|class"
    r"|scenes?|samples?|train|val|valid|test|[a-z]"
)
_EQUIPMENT = re.compile(
    r"(extinguisher|hydrant|truck|engine|fighter|exit|escape|hose|door|station|detector|sign"
    r"|blanket)s?|m[ae]n"
)
_HEDGE = re.compile(
    r"maybe|possibl[ey]|potential|probabl[ey]|suspect(ed)?|uncertain|unsure|pre|post|before|after"
    r"|start|near|anti|extinguished|vs|versus|or|sans|sin|sem|senza|kein|ohne|bukan|tanpa"
)
_MAY_BURN = re.compile(
    r"burn|blaz|candle|torch|lighter|\bmatch|spark|\bember|explo|ignit|combust|inferno|stove|flam"
    r"|flare|fume|smok|smou?lder|incend|fuego|\bfeu|\bfogo|\bbrand|\bhumo|rauch|unlabel|unknown"
)
_TRANSLATED: dict[Label, re.Pattern[str]] = {
    "fire": re.compile(r"blaze|burning|fuego|feu|feuer|fogo|fuoco|api|огонь|пламя|火焰?|明火"),
    "smoke": re.compile(r"humo|fum[ée]e|rauch|fuma[çc]a|fumo|asap|дым|烟雾?"),
}


class LabelOptions(TypedDict, total=False):
    """The options of ``data prepare`` that settle labels. A class is a name or a number."""

    fire_class: Classes
    smoke_class: Classes
    no_fire_class: Classes
    unlabelled: Unlabelled | None


@dataclass(frozen=True)
class ChosenClasses:
    """The labels that the user has given to names and numbers."""

    labels: Mapping[str | int, Label]

    @classmethod
    def of(cls, options: LabelOptions) -> Self:
        given: dict[Label, Classes] = {
            "fire": options.get("fire_class"),
            "smoke": options.get("smoke_class"),
            "no_fire": options.get("no_fire_class"),
        }
        labels: dict[str | int, Label] = {}
        for label, classes in given.items():
            for own in [classes] if isinstance(classes, int | str) else classes or ():
                if (first := labels.setdefault(_key(str(own)), label)) != label:
                    raise FedfireError(
                        f"The class {own} is given as {first} and {label}; keep one."
                    )
        return cls(labels)

    @property
    def numbers(self) -> dict[int, Label]:
        return {key: label for key, label in self.labels.items() if isinstance(key, int)}

    def without_numbers(self) -> Self:
        return replace(self, labels={k: v for k, v in self.labels.items() if isinstance(k, str)})

    def label(self, category: Category) -> Label | None:
        by_name = self.labels.get(_key(category.name)) if category.name else None
        return by_name or (None if category.number is None else self.labels.get(category.number))

    def binary(self, number: int) -> Label:
        """Of 0 and 1, the latter is fire unless the user has said otherwise."""
        other = self.labels.get(1 - number, "no_fire" if number else "fire")
        return self.labels.get(number, "fire" if other == "no_fire" else "no_fire")


@lru_cache(maxsize=4096)
def meaning(name: str, *, of_image: bool = False) -> Meaning:
    """``small fire`` is fire, ``smoke, no fire`` is smoke, and a ``fire truck`` is a thing.

    A fire alarm is an event when it names a whole image, and may be a device when it names a box.
    """
    if label := label_named(name):
        return label
    if re.fullmatch(r"(wild|forest|bush)[ _-]?fire[ _-]?smoke", folded(name)):
        return "unclear"  # A plume of such a fire, as a rule, but perhaps both.
    spaced = _HAZARD.sub(r" \1 ", folded(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)))
    words = re.findall(r"[^\W\d_]+", spaced)
    if any(map(_HAZARD.fullmatch, words)):
        return _with_hazards([word for word in words if not (of_image and word == "alarm")])
    plain = " ".join(words)
    if label := next((own for own, word in _TRANSLATED.items() if word.fullmatch(plain)), None):
        return label
    is_misspelt = difflib.get_close_matches(plain, ("fire", "flame", "smoke"), cutoff=0.75)
    return "unclear" if is_misspelt or _MAY_BURN.search(plain) or not plain.isascii() else "thing"


def _with_hazards(words: Sequence[str]) -> Meaning:
    places = [at for at, word in enumerate(words) if _HAZARD.fullmatch(word)]
    after = words[places[-1] + 1 :]
    if any(map(_EQUIPMENT.fullmatch, after)):
        return "thing" if len(places) == 1 else "unclear"
    if any(map(_DENIAL.fullmatch, after)) or list(after) in (["no"], ["false"]):
        return "no_fire" if len(places) == 1 else "unclear"
    if not all(map(_QUALIFIER.fullmatch, (word for word in after if word != "only"))):
        is_denied = len(places) == 1 and any(map(_NEGATION.fullmatch, words[: places[0]][-1:]))
        return "no_fire" if is_denied and words[places[0]][0] == "f" else "unclear"
    shown: dict[Label, bool] = {}
    is_denied = False
    for start, at in zip([-1, *places], places, strict=False):
        before = words[start + 1 : at]
        if any(map(_NEGATION.fullmatch, before)):
            is_denied = True
        elif is_denied and before in (["with"], ["but"], ["only"]):
            is_denied = False
        elif is_denied and not any(map(_JOINT.fullmatch, before)):
            return "unclear"  # Does "no fire smoke" deny the smoke too?
        if not is_denied and any(map(_HEDGE.fullmatch, before)):
            return "unclear"
        hazard: Label = "smoke" if words[at].startswith("smoke") else "fire"
        if shown.setdefault(hazard, not is_denied) == is_denied:
            return "unclear"  # As in "fire and no fire", which names a whole set.
    return "fire" if shown.get("fire") else "smoke" if shown.get("smoke") else "no_fire"


def _key(written: str) -> str | int:
    own = whole_number(written)
    return plain_word(written) or written if own is None else own
