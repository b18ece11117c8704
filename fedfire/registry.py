"""Codecs, defenses and attacks by name, with options: ``top-k:fraction=0.01``."""

import pkgutil
from collections.abc import Mapping
from typing import Generic, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from fedfire.errors import FedfireError, first_problem, unknown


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
    """Maps names to ``module:Class`` within a package, and imports only those that are used."""

    def __init__(self, kind: str, package: str, entries: Mapping[str, str]) -> None:
        self._kind, self._package, self._entries = kind, package, entries

    @property
    def names(self) -> list[str]:
        return list(self._entries)

    def create(self, spec: str) -> Entry:
        name, _, listed = (part.strip() for part in spec.lower().partition(":"))
        if name not in self._entries:
            raise unknown(self._kind, name, self._entries)
        entry: type[Entry] = pkgutil.resolve_name(f"{self._package}.{self._entries[name]}")
        known = [field.replace("_", "-") for field in entry.model_fields]
        options = {}
        for option in filter(None, listed.split(",")):
            key, _, value = (part.strip() for part in option.partition("="))
            if key not in known:
                raise unknown(f"{name} option", key, known)
            options[key] = value
        try:
            return entry.model_validate(options)
        except ValidationError as error:
            raise FedfireError(f"In the {self._kind} {spec!r}, {first_problem(error)}.") from None
