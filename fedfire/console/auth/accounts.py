"""Who may use a console: people with a password, and programs with a token."""

import hashlib
import secrets
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from filelock import FileLock
from pydantic import BaseModel

from fedfire.core.errors import FedfireError, unknown
from fedfire.core.storage import Record, read_record, write_atomically

MIN_PASSWORD_LENGTH, _LONGEST_NAME = 10, 40


class Account(BaseModel):
    kind: Literal["password", "token"]
    digest: str
    salt: str = ""


class AccountList(Record):
    accounts: dict[str, Account] = {}


def console_folder(state: Path) -> Path:
    return state / "console"


def write_private(path: Path, record: Record) -> None:
    write_atomically(path, record.model_dump_json(indent=1).encode() + b"\n", 0o600)


def plain_name(name: str) -> str:
    """A phone's keyboard adds a capital and a space."""
    return unicodedata.normalize("NFKC", name).strip().casefold()


def password_digest(password: str, salt: str) -> str:
    """scrypt, at the one of OWASP's settings that needs 16 MiB."""
    typed = unicodedata.normalize("NFKC", password).encode(errors="surrogatepass")
    return hashlib.scrypt(typed, salt=salt.encode(), n=2**14, r=8, p=5, dklen=32).hex()


def token_digest(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()


@dataclass(frozen=True)
class Accounts:
    """Any process may change them. A running watch follows within a second."""

    folder: Path

    def read(self) -> dict[str, Account]:
        try:
            return read_record(self._file, AccountList).accounts
        except (FileNotFoundError, NotADirectoryError):
            return {}

    def set_password(self, name: str, password: str) -> str:
        """Gives the name as it is stored. Whoever was signed in under it is signed out."""
        if len(password) < MIN_PASSWORD_LENGTH:
            raise FedfireError(f"A password needs at least {MIN_PASSWORD_LENGTH} characters.")
        salt = secrets.token_hex(16)
        return self._put(
            name, Account(kind="password", salt=salt, digest=password_digest(password, salt))
        )

    def new_token(self, name: str) -> str:
        self._put(name, Account(kind="token", digest=token_digest(token := secrets.token_hex(32))))
        return token

    def remove(self, name: str) -> None:
        with self._changing() as accounts:
            if not accounts.pop(plain_name(name), None):
                raise unknown("account", name, accounts)

    def _put(self, name: str, account: Account) -> str:
        if not (0 < len(name := plain_name(name)) <= _LONGEST_NAME and name.isprintable()):
            raise FedfireError(f"A name needs 1 to {_LONGEST_NAME} printable characters.")
        with self._changing() as accounts:
            if (kind := accounts.get(name, account).kind) != account.kind:
                raise FedfireError(f"{name} already has a {kind}; choose another name.")
            accounts[name] = account
        return name

    @contextmanager
    def _changing(self) -> Iterator[dict[str, Account]]:
        self.folder.mkdir(parents=True, exist_ok=True)
        with FileLock(self.folder / ".lock"):
            yield (accounts := self.read())
            write_private(self._file, AccountList(accounts=accounts))

    @property
    def _file(self) -> Path:
        return self.folder / "accounts.json"
