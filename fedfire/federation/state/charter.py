"""What a federation is founded on, and the commands by which its admin changes it."""

from functools import cached_property, lru_cache
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from fedfire.core.errors import FedfireError, first_problem
from fedfire.core.storage import Record
from fedfire.federation.state.encoding import encode_validators
from fedfire.federation.state.protocol import refuse_newer
from fedfire.federation.state.schedule import BY_COMMAND, Schedule
from fedfire.federation.state.signing import sha256
from fedfire.migrations.charters import current_charter
from fedfire.training.settings.experiment import Experiment

ADMIN = "admin"
SERVER = "server"
ADDRESS = r"^([A-Za-z0-9.-]+|\[[0-9a-fA-F:]+\]):\d{1,5}$"

Name = Annotated[str, Field(pattern=r"^[a-z0-9][a-z0-9-]{0,62}$")]
Address = Annotated[str, Field(pattern=ADDRESS)]
Key = Annotated[str, Field(pattern="^0[23][0-9a-f]{64}$")]
Digest = Annotated[str, Field(pattern="^[0-9a-f]{64}$")]
FileName = Annotated[str, Field(pattern=r"^\w[\w.-]*$")]
Action = Literal["start", "join", "revoke", "reinstate", "upgrade", "schedule"]


class Member(BaseModel):
    """A node's or a server's public key, and where the others reach it."""

    model_config = ConfigDict(frozen=True)

    key: Key
    address: Address


class ValidatorSet(Record):
    """All members, and those of them that vote."""

    members: dict[Name, Member]
    voters: list[str]

    def key(self, node: str) -> str | None:
        return self.members[node].key if node in self.members else None

    def digest(self) -> bytes:
        return sha256(encode_validators(self))


class ProtocolNumber(Record):
    """A stored record's protocol. It is read first, as a newer one may bring unknown settings."""

    protocol: int = Field(alias="rules")


class Configuration(Record):
    """All that an upgrade can change, and how the upgrade takes effect."""

    model_config = ConfigDict(serialize_by_alias=True, validate_by_name=True)

    protocol: int = Field(alias="rules")
    settings: Experiment
    # The task's shared files.
    files: dict[FileName, Digest]
    admin_key: Key
    # A file that replaces the model.
    weights: Digest | None = None
    # Without one, the file of the model that private training still decays towards.
    origin: Digest | None = None
    # The limit of each download.
    sizes: dict[Digest, int] = {}
    # Whether the defense, the server's optimizer and the clients forget what they carry.
    resets: bool = False
    # Unless this is "continue", a campaign that is on gives way to a new one. An idle federation
    # may "train", or "publish" its model.
    then: Literal["continue", "wait", "publish", "train"] = "continue"

    @property
    def digests(self) -> list[str]:
        """Of all the files that a member needs."""
        return [*self.files.values(), *filter(None, [self.weights, self.origin])]

    @classmethod
    @lru_cache(16)
    def parse(cls, text: str) -> Self:
        try:
            refuse_newer(ProtocolNumber.model_validate_json(text).protocol)
            return cls.model_validate_json(text)
        except ValidationError as error:
            raise FedfireError(
                f"This fedfire cannot follow the upgrade ({first_problem(error)}); upgrade fedfire."
            ) from None


class Charter(Record):
    """A federation's founding document. The hash of its file names the federation."""

    model_config = ConfigDict(serialize_by_alias=True, validate_by_name=True)

    protocol: int = Field(alias="rules")
    settings: Experiment
    validators: ValidatorSet = Field(alias="electorate")
    admin_key: str
    # The hashes of the task's files, and of the authority's certificate.
    files: dict[str, str]
    link: Literal["peer", "superlink"] = "peer"
    schedule: Schedule = BY_COMMAND
    # With a server the federation is fixed, and its nodes' addresses are the server's.
    server: Member | None = None
    # After a recovery: the hashes of the state from which the federation goes on, of the block
    # that it was taken from, and of the first charter.
    genesis: Digest | None = None
    succeeds: Digest | None = None
    founded_as: Digest | None = None

    @model_validator(mode="before")
    @classmethod
    def _migrate(cls, stored: object) -> object:
        return current_charter(stored)

    @cached_property
    def configuration(self) -> Configuration:
        files = {name: digest for name, digest in self.files.items() if not name.endswith(".crt")}
        return Configuration(
            protocol=self.protocol, settings=self.settings, files=files, admin_key=self.admin_key
        )

    def configured(self, upgrade: str | None) -> Configuration:
        """The configuration in force, given the last upgrade."""
        return Configuration.parse(upgrade) if upgrade else self.configuration


class AdminCommand(Record):
    """One change that the admin asks for.

    Commands apply in the order of their ``serial``, so that none can be replayed. ``join`` also
    gives a member a new address or key. ``upgrade`` is a ``Configuration`` as JSON, which is
    hashed as it was signed. A ``join`` with the ``acceptance`` of an invitation needs no other
    signature. A ``revoke`` ``withdraws`` that node's invitations up to that millisecond.
    """

    serial: int
    action: Action
    node: Name | None = None
    member: Member | None = None
    upgrade: str | None = None
    schedule: Schedule | None = None
    acceptance: str | None = None
    withdraws: int | None = None


class Checkpoint(Record):
    """A block that changed the validators. A node trusts no history that goes around it."""

    federation: Digest
    height: int
    head: Digest
    validators: ValidatorSet
