"""What an operator writes down about a site's cameras and where its events go."""

import hashlib
import os
import re
import socket
from collections.abc import Sequence
from ipaddress import ip_network
from pathlib import Path
from typing import Annotated, Literal, NamedTuple, Self
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    IPvAnyNetwork,
    SecretStr,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)

from fedfire.core.errors import FedfireError, first_problem
from fedfire.core.toml_config import (
    Location,
    Table,
    beside_the_file,
    plain_key,
    read_table,
    read_toml,
)
from fedfire.watch.certificates import tls_context

DEFAULT_LISTEN = "127.0.0.1:9477"
_MIN_TIMEOUT_SECONDS, _MAX_TIMEOUT_SECONDS = 5, 3600
_DEVICE = re.compile(r"/dev/(video\d|v4l/)")
_STREAM = re.compile(r"(rtsps?|https?)://", re.IGNORECASE)


def _from_environment(text: object) -> object:
    def value(match: re.Match[str]) -> str:
        if match[1] not in os.environ:
            raise ValueError(f"the environment has no {match[1]}; set it")
        return os.environ[match[1]]

    return re.sub(r"\$\{(\w+)\}", value, text) if isinstance(text, str) else text


def _host_name(written: str) -> str:
    """Also from a whole address."""
    if not (name := urlsplit("//" + written.strip().rpartition("://")[2]).hostname):
        raise ValueError("it is no host name")
    return name.removesuffix(".")


Secret = Annotated[SecretStr, BeforeValidator(_from_environment)]
Share = Annotated[float, Field(ge=0, le=1)]
Polygon = Annotated[list[tuple[Share, Share]], Field(min_length=3)]


class Camera(Table):
    source: Secret
    follow: bool = False
    mask: list[Polygon] = []
    rate: float = Field(2, gt=0, le=30)
    threshold: float | None = Field(None, gt=0, lt=1)
    smoke: bool = True
    smoke_threshold: float | None = Field(None, gt=0, lt=1)
    alarm_frames: int = Field(3, ge=1)
    window_frames: int = Field(4, ge=1, le=1000)
    clear_frames: int = Field(20, ge=1)
    repeat_seconds: float = Field(300, ge=0)
    close_up: bool = True
    dead_seconds: float = Field(10, gt=0)
    frozen_seconds: float = Field(120, ge=0)
    dark_is_fault: bool = True
    authority: Location | None = None
    input_format: str | None = Field(None, pattern=r"^\w+$")
    video_size: str | None = Field(None, pattern=r"^\d+x\d+$")
    frame_rate: float | None = Field(None, gt=0)

    @property
    def patience(self) -> float:
        """The seconds for which trouble may last before it is a fault."""
        return max(self.dead_seconds, 2 / self.rate)

    @property
    def timeout(self) -> float:
        return min(max(self.patience, _MIN_TIMEOUT_SECONDS), _MAX_TIMEOUT_SECONDS)

    @property
    def path(self) -> Path | None:
        """None for a stream, whose address is never shown."""
        source = self.source.get_secret_value()
        return None if _STREAM.match(source) else Path(source)

    @property
    def is_live(self) -> bool:
        """A device counts even while it is unplugged."""
        return self.path is None or self.follow or bool(_DEVICE.match(str(self.path)))

    @field_validator("source")
    @classmethod
    def _locate(cls, given: SecretStr, info: ValidationInfo) -> SecretStr:
        source = given.get_secret_value().strip()
        if scheme := _STREAM.match(source):
            return SecretStr(scheme[0].lower() + source[scheme.end() :])
        if not source:
            raise ValueError("it is empty; name a stream, a device, a video or a folder")
        return SecretStr(str(beside_the_file(Path(source), info)))

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.alarm_frames > self.window_frames:
            raise ValueError("alarm-frames cannot be more than window-frames")
        if self.follow and not self.path:
            raise ValueError("follow is for folders")
        source = self.source.get_secret_value()
        if self.authority and not source.startswith(("https:", "rtsps:")):
            raise ValueError("authority is for https:// and rtsps:// addresses")
        if (self.input_format or self.video_size or self.frame_rate) and not _DEVICE.match(source):
            raise ValueError("input-format, video-size and frame-rate are for USB devices")
        return self


class Broker(Table):
    host: str = Field(pattern=r"^[\w.:-]+$")
    port: int | None = Field(None, ge=1, le=65535)
    username: str | None = None
    password: Secret | None = None
    tls: bool = False
    authority: Location | None = None
    discovery: str = Field("homeassistant", pattern=r"^[^+#\x00]*$")
    commands: bool = False
    snapshots: bool = True

    @field_validator("host")
    @classmethod
    def _check(cls, host: str) -> str:
        if host.count(":") == 1:
            raise ValueError("it has a port; give that as `port`")
        try:
            host.encode("idna")
        except UnicodeError:
            raise ValueError("a part of the name is empty or too long; mend it") from None
        return host


class Webhook(Table):
    url: Secret
    headers: dict[str, Secret] = {}
    authority: Location | None = None
    snapshots: bool = True

    @field_validator("url")
    @classmethod
    def _check(cls, url: SecretStr) -> SecretStr:
        if not re.fullmatch(r"https?://\S+", url.get_secret_value(), re.IGNORECASE):
            raise ValueError("it must begin with http:// or https://, and have no spaces")
        return url


class Pictures(Table):
    folder: Location | None = None
    megabytes: float = Field(200, gt=0)


class Ordinary(Table):
    frames: int = Field(200, ge=1, le=1000)
    days: float = Field(90, gt=0)


class Check(Table):
    held_out: Location | None = None
    tolerance: Share = 0.05
    least_recall: Share = 0.85
    most_false_alarms: Share = 0.15


class ConsoleSettings(Table):
    enabled: bool = True
    listen: str | None = None
    certificate: Location | None = None
    key: Location | None = None
    hosts: list[Annotated[str, AfterValidator(_host_name)]] = []
    proxies: list[IPvAnyNetwork] = [ip_network("127.0.0.1"), ip_network("::1")]

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.certificate and not self.listen:
            raise ValueError("a certificate needs a listen of the console's own; add one")
        if self.key and not self.certificate:
            raise ValueError("a key needs its certificate; add it")
        return self


class Retention(Table):
    days: float = Field(90, gt=0)
    megabytes: float = Field(1000, gt=0)


class Watch(Table):
    format: Literal[1] = 1
    site: str = Field(default_factory=socket.gethostname)
    state: Location | None = None
    listen: str | None = None
    cameras: dict[str, Camera] = {}
    log: Location | None = None
    mqtt: Broker | None = None
    webhook: Webhook | None = None
    snapshots: Pictures = Pictures()
    doubtful: Pictures | None = None
    ordinary: Ordinary | None = None
    check: Check = Check()
    console: ConsoleSettings = ConsoleSettings()
    history: Retention = Retention()
    examples: Pictures = Pictures()

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.mqtt and self.mqtt.commands and not self.console.enabled:
            raise ValueError("MQTT commands need the console; enable it, or switch them off")
        return self

    def adding(self, sources: Sequence[str], threshold: float | None = None) -> Self:
        """A file's camera has the file's name. Any other has a number, never its address."""
        cameras = dict(self.cameras)
        for source in sources:
            number, is_file = len(cameras) + 1, os.path.exists(source)
            if source.lower().endswith(".toml") and is_file:
                raise FedfireError(f"{source} is no camera; pass it with --config.")
            try:
                camera = Camera.model_validate({"source": source, "threshold": threshold})
            except ValidationError as error:
                raise FedfireError(f"For camera-{number}, {first_problem(error)}.") from None
            name = Path(source).absolute().name if is_file else f"camera-{number}"
            cameras[name + f"-{number}" * (name in cameras)] = camera
        return self.model_copy(update={"cameras": cameras})


def check_cameras(watch: Watch) -> None:
    """What only the disk can tell."""
    if not watch.cameras:
        raise FedfireError("There is nothing to watch; name a source, or a --config with cameras.")
    for name, camera in watch.cameras.items():
        if camera.authority:
            tls_context(camera.authority)
        if camera.path and not camera.is_live and not camera.path.exists():
            # A mistyped address looks like a path, and may hold a password.
            shown = "" if set(str(camera.path)) & set(":@=?") else f", {camera.path},"
            raise FedfireError(
                f"The source of {name}{shown} is no file, folder or device, and no rtsp:// or "
                "http:// address; mend it."
            )


def is_live_address(source: str) -> bool:
    return bool(_STREAM.match(source.strip()) or _DEVICE.match(source))


def read_watch(path: Path) -> Watch:
    watch = read_table(path, Watch)
    return watch.model_copy(update={"state": watch.state or _usual_state(path)})


def state_of(path: Path) -> Path:
    """It needs none of the passwords that the rest of the file takes from the environment."""
    named = [str(own) for key, own in read_toml(path).items() if plain_key(key) == "state"]
    return (path.parent / Path(named[0]).expanduser()).absolute() if named else _usual_state(path)


def examples_of(path: Path) -> Path:
    """Like ``state_of``, it needs no password."""
    return _only(path, "examples").examples.folder or state_of(path) / "examples"


class SiteFolders(NamedTuple):
    """Where a site's pictures may lie: the folders that its file names, and the usual ones."""

    state: Path
    snapshots: list[Path]
    doubtful: list[Path]
    examples: list[Path]
    held_out: Path | None
    cameras: list[str]
    has_console: bool
    has_broker: bool


def folders_of(path: Path) -> SiteFolders:
    """Like ``state_of``, it needs no password."""
    site, state = (
        _only(path, "snapshots", "doubtful", "examples", "check", "console"),
        state_of(path),
    )
    tables = {plain_key(key): own for key, own in read_toml(path).items()}

    def both(pictures: Pictures | None, usual: str) -> list[Path]:
        return sorted({(pictures and pictures.folder) or state / usual, state / usual})

    return SiteFolders(
        state=state,
        snapshots=both(site.snapshots, "snapshots"),
        doubtful=both(site.doubtful, "doubtful"),
        examples=both(site.examples, "examples"),
        held_out=site.check.held_out,
        cameras=[*cameras] if isinstance(cameras := tables.get("cameras"), dict) else [],
        has_console=site.console.enabled,
        has_broker="mqtt" in tables,
    )


def _only(path: Path, *keys: str) -> Watch:
    tables = {key: own for key, own in read_toml(path).items() if plain_key(key) in keys}
    try:
        return Watch.model_validate(tables, context=path.parent)
    except ValidationError as error:
        raise FedfireError(f"In {path}, {first_problem(error)}.") from None


def _usual_state(path: Path) -> Path:
    return path.absolute().with_name(f"{path.stem}-state")


def slug(name: str) -> str:
    """A name that is safe in a topic or a file's name, and differs for different names."""
    safe = re.sub(r"[^A-Za-z0-9_-]", "_", name)[:48]
    if name and safe == name:
        return safe
    return f"{safe}-{hashlib.sha256(os.fsencode(name)).hexdigest()[:6]}"
