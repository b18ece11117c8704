"""What every reader is, and what it is given."""

import json
import re
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from fedfire.data.formats.annotation import Annotation
from fedfire.data.formats.class_names import ChosenClasses
from fedfire.data.text_files import MAX_BYTES, read_text

# A file that has none of these is about something else, and is not parsed.
_JSON_KEYS = re.compile(r'"(annotations?|annotation_id|categories|shapes|file_name|task)"\s*:')
_XML_TAG = re.compile(r"<(\w+:)?annotations?[\s>/]", re.IGNORECASE)


class DamagedLabelsError(Exception):
    """A file of labels that cannot be read. The message says why."""


@dataclass
class LabelFile:
    """A file that may hold labels. It is parsed once, however many readers look at it."""

    path: Path
    has_image: bool  # One of its name lies beside it, or in the mirror of its folder.
    chosen: ChosenClasses  # A table's headings may be among them.

    @cached_property
    def text(self) -> str:
        if not self.path.is_file():
            raise DamagedLabelsError("it is a broken link, or no ordinary file")
        if self.path.stat().st_size > MAX_BYTES:
            raise DamagedLabelsError(f"it is over {MAX_BYTES // 2**20} MiB")
        return read_text(self.path)

    @cached_property
    def json(self) -> Any:
        """Its document, or None if that is not about labels."""
        if not _JSON_KEYS.search(self.text):
            return None
        try:
            return json.loads(self.text)
        except json.JSONDecodeError as error:
            raise DamagedLabelsError(f"it is not valid JSON near line {error.lineno}") from None

    @cached_property
    def xml(self) -> ElementTree.Element:
        """Its root with all tags in lower case, or an empty element if it is not about labels."""
        if self.has_image and not self.text.strip():
            raise DamagedLabelsError("it is empty")
        if not _XML_TAG.search(self.text):
            return ElementTree.Element("")
        if "<!ENTITY" in self.text:  # They can fill the memory, and no labelling tool writes them.
            raise DamagedLabelsError("it declares XML entities, which are refused")
        try:
            root = ElementTree.fromstring(self.text.strip())
        except ElementTree.ParseError as error:
            raise DamagedLabelsError(f"it is not valid XML ({error})") from None
        for element in root.iter():
            element.tag = element.tag.rpartition("}")[2].lower()
        return root


@dataclass(frozen=True)
class Reader:
    """One format: how its files are recognised, and how they are read."""

    title: str
    suffixes: Collection[str]
    marker: str  # What ``recognises`` looks for, in words.
    recognises: Callable[[LabelFile], bool]
    read: Callable[[LabelFile], Iterable[Annotation]]
