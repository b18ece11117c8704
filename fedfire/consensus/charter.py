"""What a federation is founded on, and the orders by which its admin changes it."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

from fedfire.config import Experiment
from fedfire.consensus.encoding import encode_validators
from fedfire.consensus.signing import sha256
from fedfire.storage import Record

ADMIN, SERVER = "admin", "server"

Name = Annotated[str, Field(pattern=r"^[a-z0-9][a-z0-9-]{0,62}$")]
Address = Annotated[str, Field(pattern=r"^([A-Za-z0-9.-]+|\[[0-9a-fA-F:]+\]):\d{1,5}$")]


class Member(BaseModel):
    model_config = ConfigDict(frozen=True)

    key: str = Field(pattern="^0[23][0-9a-f]{64}$")
    address: Address


class ValidatorSet(Record):
    members: dict[Name, Member]
    voters: list[str]

    def key(self, node: str) -> str | None:
        return self.members[node].key if node in self.members else None

    def digest(self) -> bytes:
        return sha256(encode_validators(self))


class Charter(Record):
    """The hash of its file names the federation. ``files`` pins the task and the authority.

    With a ``server`` the federation is fixed, and its nodes' addresses are the server's.
    """

    model_config = ConfigDict(serialize_by_alias=True, validate_by_name=True)

    rules: int
    settings: Experiment
    validators: ValidatorSet = Field(alias="electorate")
    admin_key: str
    files: dict[str, str]
    link: Literal["peer", "superlink"] = "peer"
    every_seconds: float | None = None
    server: Member | None = None


class AdminCommand(Record):
    """Orders apply in the order of their ``serial``, so that none can be replayed.

    ``join`` also gives a member a new address or key.
    """

    serial: int
    action: Literal["start", "join", "revoke", "reinstate"]
    node: Name | None = None
    member: Member | None = None
