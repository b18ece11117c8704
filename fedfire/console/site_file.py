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
from tomlkit.exceptions import TOMLKitError
from tomlkit.items import InlineTable

from fedfire.core.errors import FedfireError
from fedfire.core.storage import write_atomically
from fedfire.core.toml_config import MAX_BYTES, plain_key, read_toml
from fedfire.watch.settings import check_cameras, validate_site

Tree: TypeAlias = MutableMapping[str, Any]
Edit: TypeAlias = Callable[[Tree], None]

_WRITABLE = stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH


class SiteFile:
    """A site's file. Each change starts from what it holds now, and is checked before writing."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def camera_names(self) -> list[str]:
        return [*validate_site(read_toml(self._path), self._path).cameras]

    def put_camera(self, name: str, changes: Mapping[str, object]) -> None:
        """Adds it if it is new. A key that is None is removed, and so gets its default."""

        def put(tree: Tree) -> None:
            cameras = tree.setdefault(_spelling(tree, "cameras"), {})
            if name not in cameras:
                cameras[name] = tomlkit.inline_table() if isinstance(cameras, InlineTable) else {}
            for key, value in changes.items():
                written_key = _spelling(cameras[name], key)
                if value is not None:
                    cameras[name][written_key] = value
                elif written_key in cameras[name]:
                    del cameras[name][written_key]

        self._change(put, by_lines=lambda text: _with_table(text, name, changes))

    def remove_camera(self, name: str) -> None:
        def remove(tree: Tree) -> None:
            del tree[_spelling(tree, "cameras")][name]

        self._change(remove, by_lines=lambda text: _without_table(text, name))

    def _change(self, edit: Edit, by_lines: Callable[[str], str]) -> None:
        """Writes the first new text that means exactly what ``edit`` makes of the settings.

        Adding or removing whole lines disturbs least, but does not fit every layout.
        """
        wanted = copy.deepcopy(read_toml(self._path))
        edit(wanted)
        site = validate_site(wanted, self._path)
        if not any(camera.is_live for camera in site.cameras.values()):
            raise FedfireError("A watch needs a live camera; add another one first.")
        check_cameras(site)

        text = self._path.read_text("utf-8-sig")
        for rewrite in (by_lines, lambda text: _edited(text, edit)):
            with suppress(TOMLKitError, tomllib.TOMLDecodeError):
                candidate = rewrite(text)
                if tomllib.loads(candidate) == wanted:
                    self._write(candidate)
                    return
        raise FedfireError(f"The layout of {self._path} cannot be kept; make this change by hand.")

    def _write(self, text: str) -> None:
        """With the line ends, mode and owner that the file has, and through a link."""
        target = self._path.resolve()
        content = _encoded_like(text, target.read_bytes())
        if len(content) > MAX_BYTES:
            raise FedfireError(f"{self._path} would be over 1 MiB; simplify its masks.")

        before = target.stat()
        mode = stat.S_IMODE(before.st_mode)
        try:
            if not mode & _WRITABLE:
                raise PermissionError(0, "it is read-only")
            write_atomically(target, content, mode)
            target.chmod(mode)  # Whatever the umask.
        except OSError as error:
            raise FedfireError(
                f"{self._path} cannot be written ({error.strerror}); let the watch write it and "
                "its folder, or make this change by hand."
            ) from None
        with suppress(OSError):  # Only root may give a file away.
            os.chown(target, before.st_uid, before.st_gid)


def _encoded_like(text: str, original: bytes) -> bytes:
    line_end = next((end for end in (b"\r\n", b"\r") if end in original), b"\n")
    mark = codecs.BOM_UTF8 if original.startswith(codecs.BOM_UTF8) else b""
    return mark + text.encode().replace(b"\n", line_end)


def _spelling(table: Mapping[str, object], key: str) -> str:
    """The key as the table has it, which may be with capitals or underscores."""
    return next((written for written in table if plain_key(written) == key), key)


def _edited(text: str, edit: Edit) -> str:
    document = tomlkit.parse(text)
    edit(document)
    return document.as_string()


def _with_table(text: str, name: str, changes: Mapping[str, object]) -> str:
    """With a new table at the end. That is valid for a new camera, unless all are inline."""
    keys = {key: value for key, value in changes.items() if value is not None}
    table = {_spelling(tomllib.loads(text), "cameras"): {name: keys}}
    return text.rstrip("\n") + "\n\n" + tomlkit.dumps(table)


def _without_table(text: str, name: str) -> str:
    """tomlkit would also remove the comments that follow it, which are about the next table."""
    lines = text.splitlines(keepends=True)
    headers = dict(_headers(lines))
    for start, end in pairwise([*headers, len(lines)]):
        if headers[start] != {_spelling(headers[start], "cameras"): {name: {}}}:
            continue
        while lines[end - 1].strip()[:1] in ("", "#"):
            end -= 1
        before = "".join(lines[:start])
        after = "".join(lines[end:])
        if after.strip():
            return before + after.lstrip("\n")
        return before.rstrip("\n") + "\n"
    return text


def _headers(lines: list[str]) -> Iterator[tuple[int, dict[str, Any]]]:
    """The number of each line that begins a table, and that table while it is still empty."""
    for number, line in enumerate(lines):
        if line.lstrip().startswith("["):
            with suppress(tomllib.TOMLDecodeError):  # It is a row of a mask.
                yield number, tomllib.loads(line)
