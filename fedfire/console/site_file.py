"""Changes the cameras in a site's TOML file, and leaves the rest of it as it was typed."""

import codecs
import copy
import os
import stat
import tomllib
from collections.abc import Callable, Iterator, Mapping, MutableMapping
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import Any, TypeAlias

import tomlkit
from pydantic import ValidationError
from tomlkit.exceptions import TOMLKitError
from tomlkit.items import InlineTable

from fedfire.core.errors import FedfireError, first_problem
from fedfire.core.storage import write_atomically
from fedfire.core.toml_config import MAX_BYTES, plain_key, read_toml
from fedfire.watch.settings import Watch, check_cameras

Tree: TypeAlias = MutableMapping[str, Any]


class SiteFile:
    """Each change starts from the file as it is now, and is checked before it is written."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def cameras(self) -> dict[str, dict[str, Any]]:
        """Only the keys that are written there, with ``${NAME}`` as it stands."""
        tree = read_toml(self._path)
        written: Any = tree.get(_spelling(tree, "cameras"), {})
        self._checked(tree)
        return {name: {plain_key(k): v for k, v in own.items()} for name, own in written.items()}

    def put_camera(self, name: str, changes: Mapping[str, object]) -> None:
        """Adds it if it is new. A key that is None is removed, and so gets its default."""

        def put(tree: Tree) -> None:
            cameras = tree.setdefault(_spelling(tree, "cameras"), {})
            if name not in cameras:
                cameras[name] = tomlkit.inline_table() if isinstance(cameras, InlineTable) else {}
            for key, value in changes.items():
                if value is not None:
                    cameras[name][_spelling(cameras[name], key)] = value
                elif (written := _spelling(cameras[name], key)) in cameras[name]:
                    del cameras[name][written]

        def texts(text: str) -> Iterator[str]:
            # A new table at the end disturbs least. It is valid unless the cameras are inline.
            own = {key: value for key, value in changes.items() if value is not None}
            table = {_spelling(tomllib.loads(text), "cameras"): {name: own}}
            yield text.rstrip("\n") + "\n\n" + tomlkit.dumps(table)
            yield _edited(text, put)

        self._change(put, texts)

    def remove_camera(self, name: str) -> None:
        def remove(tree: Tree) -> None:
            del tree[_spelling(tree, "cameras")][name]

        def texts(text: str) -> Iterator[str]:
            yield _without_table(text, name)
            yield _edited(text, remove)

        self._change(remove, texts)

    def _change(self, edit: Callable[[Tree], None], texts: Callable[[str], Iterator[str]]) -> None:
        """Writes the first text that means exactly what ``edit`` makes of the settings."""
        edit(wanted := copy.deepcopy(read_toml(self._path)))
        site = self._checked(wanted)
        if not any(camera.is_live for camera in site.cameras.values()):
            raise FedfireError("A watch needs a live camera; add another one first.")
        check_cameras(site)
        content = self._path.read_bytes()
        with suppress(TOMLKitError):
            for text in texts(self._path.read_text("utf-8-sig")):
                with suppress(tomllib.TOMLDecodeError):
                    if tomllib.loads(text) == wanted:
                        return self._write(text, like=content)
        raise FedfireError(f"The layout of {self._path} cannot be kept; make this change by hand.")

    def _checked(self, tree: Tree) -> Watch:
        try:
            return Watch.model_validate(tree, context=self._path.parent)
        except ValidationError as error:
            raise FedfireError(f"In {self._path.name}, {first_problem(error)}.") from None

    def _write(self, text: str, like: bytes) -> None:
        line_end = next((end for end in (b"\r\n", b"\r") if end in like), b"\n")
        content = text.encode().replace(b"\n", line_end)
        if len(content) > MAX_BYTES:
            raise FedfireError(f"{self._path} would be over 1 MiB; simplify its masks.")
        mark = codecs.BOM_UTF8 if like.startswith(codecs.BOM_UTF8) else b""
        target = self._path.resolve()
        before = target.stat()
        try:
            if not before.st_mode & 0o222:
                raise PermissionError(0, "it is read-only")
            write_atomically(target, mark + content, stat.S_IMODE(before.st_mode))
            target.chmod(stat.S_IMODE(before.st_mode))
        except OSError as error:
            raise FedfireError(
                f"{self._path} cannot be written ({error.strerror}); let the watch write it and "
                "its folder, or make this change by hand."
            ) from None
        with suppress(OSError):  # Only root may give a file away.
            os.chown(target, before.st_uid, before.st_gid)


def _spelling(table: Mapping[str, object], key: str) -> str:
    return next((written for written in table if plain_key(written) == key), key)


def _edited(text: str, edit: Callable[[Tree], None]) -> str:
    edit(document := tomlkit.parse(text))
    return document.as_string()


def _without_table(text: str, name: str) -> str:
    """tomlkit would also remove the comments that follow it, which are about the next table."""
    lines = text.splitlines(keepends=True)
    headers = [(n, own) for n, line in enumerate(lines) if (own := _header(line))]
    for (start, header), (end, _) in pairwise([*headers, (len(lines), {})]):
        if header == {_spelling(header, "cameras"): {name: {}}}:
            while lines[end - 1].strip()[:1] in ("", "#"):
                end -= 1
            before, after = "".join(lines[:start]), "".join(lines[end:])
            return before + after.lstrip("\n") if after.strip() else before.rstrip("\n") + "\n"
    return text


def _header(line: str) -> dict[str, Any] | None:
    with suppress(tomllib.TOMLDecodeError):
        return tomllib.loads(line) if line.lstrip().startswith("[") else None
    return None
