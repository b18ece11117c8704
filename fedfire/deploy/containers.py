"""A staged federation as a Compose project."""

import os
import re
import shlex
import subprocess
import tarfile
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path

import yaml

from fedfire.deploy.packaging import ROOT
from fedfire.deploy.staging import StagedMember, admin_bundle
from fedfire.errors import FedfireError
from fedfire.federation.bundle import Bundle
from fedfire.runs.folder import CAMPAIGNS
from fedfire.storage import write_atomically

BUNDLE = "/bundle"
_SERVICES = ROOT / "docker" / "services.yaml"
_LAST_WORDS = re.compile(r"^(\S+) +\| (?:Error: (.*)|Traceback )", re.MULTILINE)
_RUN_FILE = re.compile(rf"{CAMPAIGNS}/\d{{6}}/\w[\w.-]*")


@dataclass(frozen=True)
class ComposeProject:
    folder: Path

    @property
    def file(self) -> Path:
        return self.folder / "compose.yaml"

    def write(self, name: str, everyone: list[StagedMember], image: str | None) -> None:
        """Each container gets its own bundle, read-only, and no port is published."""
        services = {
            member.name: _service("member", member.bundle, image, _volumes(member))
            | {"command": [_literal(word) for word in member.arguments(BUNDLE)]}
            for member in everyone
        }
        admin = _service("admin", admin_bundle(self.folder), image, {}) | {"profiles": ["admin"]}
        if not image:
            build = {"context": _literal(ROOT), "dockerfile": "docker/Dockerfile", "target": "edge"}
            admin["build"] = build
        project = {
            "name": name,
            "services": services | {"admin": admin},
            "networks": {"default": {"internal": True}},
            "volumes": {volume: None for member in everyone for volume in _volumes(member)},
        }
        for member in everyone:
            Bundle(member.bundle).state_folder.mkdir(exist_ok=True)
        # The containers' user must read them. On this machine, the private folder guards them.
        self.folder.chmod(0o700)
        for path in admin_bundle(self.folder).parent.rglob("*"):
            path.chmod(0o755 if path.is_dir() else 0o644)
        write_atomically(self.file, yaml.safe_dump(project, sort_keys=False).encode())

    def compose(self, *arguments: str, capture: bool = False) -> subprocess.CompletedProcess[bytes]:
        program = shlex.split(os.environ.get("FEDFIRE_COMPOSE") or "docker compose")
        command = [*program, "--file", str(self.file), *arguments]
        try:
            return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=capture)
        except FileNotFoundError:
            raise FedfireError(
                f"{program[0]} is not installed; install Docker, or name another Compose command "
                "in FEDFIRE_COMPOSE."
            ) from None

    def do(self, *arguments: str) -> None:
        if self.compose(*arguments).returncode:
            raise FedfireError(f"Compose's `{arguments[0]}` failed; mend what it says, and retry.")

    def status(self, *options: str, capture: bool = False) -> subprocess.CompletedProcess[bytes]:
        asked = ("admin", "status", BUNDLE, *options)
        return self.compose("run", "--rm", "-T", *asked, capture=capture)

    def crash_since(self, began: float) -> str | None:
        """From the logs, as a member that its engine keeps restarting looks like a slow one."""
        logs = self.compose("logs", "--no-color", "--since", f"{began:.3f}", capture=True)
        if said := _LAST_WORDS.search((logs.stdout + logs.stderr).decode(errors="replace")):
            return f"The container {said[1]} has stopped: {said[2] or '`logs` says why.'}"
        return None

    def copy_campaigns(self, member: StagedMember, out: Path) -> None:
        """From its volume, so the member need not be running."""
        tar = ("--entrypoint", "tar", member.name, "-c", "-C", BUNDLE, CAMPAIGNS)
        if not (packed := self.compose("run", "--rm", "-T", *tar, capture=True)).returncode:
            with tarfile.open(fileobj=BytesIO(packed.stdout)) as archive:
                for entry in archive:
                    if _RUN_FILE.fullmatch(entry.name) and (file := archive.extractfile(entry)):
                        write_atomically(out / entry.name, file.read())


def _service(
    kind: str, bundle: Path, image: str | None, volumes: dict[str, str]
) -> dict[str, object]:
    own = {"type": "bind", "source": _literal(bundle), "target": BUNDLE, "read_only": True}
    return {
        "extends": {"file": _literal(_SERVICES), "service": kind},
        **({"image": _literal(image)} if image else {}),
        "volumes": [own, *(f"{volume}:{target}" for volume, target in volumes.items())],
    }


def _volumes(member: StagedMember) -> dict[str, str]:
    return {f"{member.name}-state": f"{BUNDLE}/state", f"{member.name}-cache": "/cache"}


def _literal(text: object) -> str:
    """Compose would fill in variables."""
    return str(text).replace("$", "$$")
