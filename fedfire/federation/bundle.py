"""A node's or the admin's folder: its key, and what the federation shares."""

import shutil
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from fedfire.consensus import wire_pb2 as wire
from fedfire.consensus.charter import ADMIN, Charter, ValidatorSet
from fedfire.consensus.signing import PrivateKey, SigningDomain, sha256
from fedfire.consensus.state_machine import StateMachine
from fedfire.errors import FedfireError
from fedfire.federation.pki import identity, key_from_pem
from fedfire.rules import rules_of
from fedfire.runs.folder import CAMPAIGNS, CHARTER, RunFolder
from fedfire.storage import Record, file_sha256, read_record
from fedfire.tasks import create_task

AUTHORITY, AUTHORITY_KEY = "authority.crt", "authority.key"
KEY, CERTIFICATE, SEAT, DATA = "node.key", "node.crt", "seat.json", "data"
OPENING = "opening.order"


class Seat(Record):
    """Where a node that joined later was first advertised. The charter does not know it."""

    address: str


class _RulesVersion(Record):
    rules: int


@dataclass(frozen=True)
class Bundle:
    path: Path

    @cached_property
    def charter(self) -> Charter:
        if not (self.path / CHARTER).is_file():
            raise FedfireError(
                f"{self.path} is not a bundle; `fedfire federation init` makes them."
            )
        try:
            return read_record(self.path / CHARTER, Charter)
        except FedfireError:  # Newer rules may come with settings that this release lacks.
            rules_of(read_record(self.path / CHARTER, _RulesVersion).rules)
            raise

    @cached_property
    def domain(self) -> SigningDomain:
        return SigningDomain(sha256(self.read(CHARTER)))

    @cached_property
    def name(self) -> str:
        try:
            return identity(self.read(CERTIFICATE))[0]
        except ValueError:
            raise FedfireError(f"{self.path / CERTIFICATE} is damaged; restore it.") from None

    @cached_property
    def key(self) -> PrivateKey:
        try:
            return key_from_pem(self.read(KEY))
        except ValueError:
            raise FedfireError(f"{self.path / KEY} is damaged; restore it.") from None

    @cached_property
    def rules(self) -> StateMachine:
        rules_of(self.charter.rules)
        for name, digest in self.charter.files.items():
            if file_sha256(self.path / name) != digest:
                raise FedfireError(f"{self.path / name} is not the federation's; restore it.")
        return StateMachine(
            self.charter, self.domain, create_task(self.charter.settings, folder=self.path)
        )

    @cached_property
    def start_command(self) -> wire.Order | None:
        """The admin's order to start, given at the founding for when all are ready."""
        return wire.Order.FromString(self.read(OPENING)) if (self.path / OPENING).exists() else None

    def listening_address(self, validators: ValidatorSet) -> str:
        """The advertised port on every interface, unless the federation is all on this machine."""
        founders = self.charter.validators.members
        seat = self.charter.server or validators.members.get(self.name) or founders.get(self.name)
        host, _, port = (seat or read_record(self.path / SEAT, Seat)).address.rpartition(":")
        is_local = host in {"localhost", "[::1]"} or host.startswith("127.")
        return f"{host if is_local else '[::]' if '[' in host else '0.0.0.0'}:{port}"

    @property
    def state_folder(self) -> Path:
        return self.path / "state"

    def campaign_folder(self, campaign: int) -> RunFolder:
        return RunFolder(self.path / CAMPAIGNS / f"{campaign:06}")

    def fresh_flower_home(self) -> Path:
        shutil.rmtree(home := self.state_folder.absolute() / "flower", ignore_errors=True)
        home.mkdir(0o700)
        return home

    def require_admin(self) -> None:
        if self.name != ADMIN:
            raise FedfireError(f"{self.path} is a node's bundle; orders need the admin's.")

    def read(self, name: str) -> bytes:
        return (self.path / name).read_bytes()
