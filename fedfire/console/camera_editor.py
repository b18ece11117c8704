"""What the console may show of a camera's settings, and change in them."""

import re
import threading
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, SecretStr, ValidationError

from fedfire.console.site_file import SiteFile
from fedfire.core.errors import FedfireError, first_problem
from fedfire.watch.settings import Camera, is_live_address
from fedfire.watch.watcher import Watcher

_MAX_CAMERAS, _LONGEST_NAME = 64, 48
_HOST = re.compile(r"([\w.-]+|\[[\da-f:.]+\])(:\d+)?", re.IGNORECASE)

Outline = Annotated[list[tuple[float, float]], Field(max_length=100)]


class CameraChanges(BaseModel):
    """Only the keys that are given change. None stands for a key's default."""

    model_config = ConfigDict(extra="forbid", alias_generator=lambda name: name.replace("_", "-"))

    source: str | None = Field(None, max_length=2000)
    mask: list[Outline] | None = Field(None, max_length=50)
    rate: int | float | None = None
    threshold: float | None = None
    smoke: bool | None = None
    smoke_threshold: float | None = None
    alarm_frames: int | None = None
    window_frames: int | None = None
    dark_is_fault: bool | None = None

    def keys(self) -> dict[str, Any]:
        changes = self.model_dump(mode="json", by_alias=True, exclude_unset=True)
        if "source" in changes:
            changes["source"] = _checked_source(self.source or "")
        return changes | ({"mask": None} if self.mask == [] else {})


class CameraEditor:
    """The site's file is the one source: it is changed first, and the watch then reads it."""

    def __init__(self, watcher: Watcher, config: Path | None) -> None:
        self._watcher, self._config, self._lock = watcher, config, threading.Lock()

    def describe(self) -> dict[str, object]:
        try:
            written, problem = self._file.cameras(), None
        except (FedfireError, OSError) as error:
            written, problem = {}, str(error)
        shown = set(CameraChanges.model_fields) - {"source"}
        cameras = {
            name: {
                "source": shown_source(camera),
                "editable": name in written,
                "settings": camera.model_dump(include=shown, by_alias=True),
            }
            for name, camera in self._watcher.cameras.items()
        }
        return {
            "file": self._config and self._config.name,
            "trouble": problem,
            "cameras": cameras,
            "defaults": Camera(source=SecretStr("rtsp://")).model_dump(
                include=shown, by_alias=True
            ),
        }

    def add(self, name: str, changes: CameraChanges) -> None:
        if not (0 < len(name) <= _LONGEST_NAME and name.isprintable()):
            raise FedfireError(f"A camera's name needs 1 to {_LONGEST_NAME} printable characters.")
        with self._lock:
            names = {*self._file.cameras(), *self._watcher.cameras}
            if name in names:
                raise FedfireError(f"There is a camera called {name} already; choose another name.")
            if len(names) >= _MAX_CAMERAS:
                raise FedfireError(f"The console adds no camera beyond {_MAX_CAMERAS}.")
            self._file.put_camera(name, changes.keys())
            self._apply()

    def change(self, name: str, changes: CameraChanges) -> None:
        with self._lock:
            self._file.put_camera(self._written(name), changes.keys())
            self._apply()

    def remove(self, name: str) -> None:
        with self._lock:
            self._file.remove_camera(self._written(name))
            self._apply()

    def to_try(self, name: str | None, source: str) -> Camera:
        """A new source with a camera's other settings, or with the defaults."""
        known = self._watcher.cameras[name].model_dump() if name else {}
        try:
            return Camera.model_validate(known | {"source": _checked_source(source)})
        except ValidationError as error:
            raise FedfireError(f"For this camera, {first_problem(error)}.") from None

    @property
    def _file(self) -> SiteFile:
        if not self._config:
            raise FedfireError("This watch has no site's file to change; start it with --config.")
        return SiteFile(self._config)

    def _written(self, name: str) -> str:
        if name not in self._file.cameras():
            raise FedfireError(f"{name} is not in the site's file, so it cannot be changed here.")
        return name

    def _apply(self) -> None:
        if error := self._watcher.reload():
            raise FedfireError(f"The file is changed, but {error}")


def shown_source(camera: Camera) -> str:
    """Of an address only the host, since cameras also take passwords in the path and the query."""
    if path := camera.path:
        return "a file" if set(str(path)) & set(":@=?") else str(path)
    scheme, _, rest = camera.source.get_secret_value().partition("://")
    authority = re.split(r"[/?#]", rest)[0]
    # With an unescaped / or # in a password, a part of it would pass for the host.
    host = (
        _HOST.fullmatch(authority.rpartition("@")[2]) if "@" not in rest[len(authority) :] else None
    )
    return f"{scheme}://{host[0]}/…" if host else f"{scheme}://…"


def _checked_source(source: str) -> str:
    """Whoever is signed in must reach neither this machine's files nor its environment."""
    source = source.strip()
    if "${" in source:
        raise FedfireError("${NAME} works only in the site's file; type the value, or edit that.")
    is_device = source.startswith("/")
    if not (is_live_address(source) and source.isprintable()) or (is_device and ".." in source):
        raise FedfireError(
            "A source begins with rtsp://, rtsps://, http://, https:// or /dev/video; "
            "folders and videos go in the site's file."
        )
    return source
