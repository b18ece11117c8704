"""Codecs, defenses, attacks and tasks by name, with options: ``top-k:fraction=0.01``."""

import pkgutil
from collections.abc import Mapping
from typing import Generic, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from fedfire.core import plugins
from fedfire.core.errors import FedfireError, first_problem, unknown


class Options(BaseModel):
    """The base of everything that users configure. Its fields are their options."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        alias_generator=lambda name: name.replace("_", "-"),
        populate_by_name=True,
    )


Entry = TypeVar("Entry", bound=Options)


class Registry(Generic[Entry]):
    """A table from names to ``module:Class`` in a package. Only a class that is used is imported.

    Other packages add subclasses of ``base``, by dotted path or in the entry points of ``group``.
    """

    def __init__(
        self, kind: str, package: str, entries: Mapping[str, str], *, base: str, group: str
    ) -> None:
        self._kind = kind
        self._package = package
        self._entries = entries
        self._base = base
        self._group = group

    @property
    def names(self) -> list[str]:
        return list(self._entries)

    def spelt_out(self, spec: str) -> str:
        """Ours in lower case, and an entry point as its dotted path, which is what is stored."""
        written_name, colon, listed = spec.partition(":")
        name = written_name.strip().lower()
        if name in self._entries:
            return spec.lower()
        path = plugins.installed(self._group).get(name)
        return path + colon + listed if path else self._cased(spec)

    def create(self, spec: str) -> Entry:
        name, _, listed = (part.strip() for part in self._cased(spec).partition(":"))
        entry = self._class(name)
        known = [field.replace("_", "-") for field in entry.model_fields]
        options = {}
        for option in filter(None, listed.split(",")):
            written_key, _, value = option.partition("=")
            key = written_key.strip().replace("_", "-")
            if key not in known:
                raise unknown(f"{name} option", key, known)
            options[key] = value.strip()
        try:
            return entry.model_validate(options)
        except ValidationError as error:
            raise FedfireError(f"In the {self._kind} {spec!r}, {first_problem(error)}.") from None

    def spec_of(self, given: Options | type[Options]) -> str:
        """The text that ``create`` turns into this object, or into one of this class."""
        if isinstance(given, type):
            return self._name(given)
        options = given.model_dump(by_alias=True, exclude_defaults=True)
        listed = ",".join(f"{key}={value}" for key, value in options.items())
        spec = f"{self._name(type(given))}:{listed}".removesuffix(":")
        if self.create(spec).model_dump() != given.model_dump():
            raise FedfireError(f"The options of {spec!r} must be numbers, truth values or words.")
        return spec

    def _cased(self, spec: str) -> str:
        is_foreign = plugins.is_dotted_path(spec.partition(":")[0].strip())
        return spec.strip() if is_foreign else spec.lower()

    def _name(self, kind: type[Options]) -> str:
        location = f"{kind.__module__}:{kind.__name__}".removeprefix(f"{self._package}.")
        for name, entry in self._entries.items():
            if entry == location:
                return name
        return plugins.register(kind)

    def _class(self, name: str) -> type[Entry]:
        if plugins.is_dotted_path(name):
            return plugins.load(name, self._built_in_class(self._base))
        if name not in self._entries:
            raise unknown(self._kind, name, [*self._entries, *self._others(name)])
        return self._built_in_class(self._entries[name])

    def _others(self, name: str) -> list[str]:
        return [other for other in plugins.installed(self._group) if other != name]

    def _built_in_class(self, entry: str) -> type[Entry]:
        kind: type[Entry] = pkgutil.resolve_name(f"{self._package}.{entry}")
        return kind
