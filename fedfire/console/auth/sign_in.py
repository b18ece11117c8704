"""Signing in to a running console: the first account, sessions, and a limit on guessing."""

import math
import secrets
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from pydantic import BaseModel

from fedfire.console.auth.accounts import (
    Account,
    Accounts,
    password_digest,
    plain_name,
    token_digest,
    write_private,
)
from fedfire.console.history.records import Activity
from fedfire.core.errors import FedfireError
from fedfire.core.storage import Record, read_record, write_atomically
from fedfire.watch.health.worker import Worker
from fedfire.watch.pictures.disk_writer import DiskWriter

SESSION_SECONDS = 180 * 86400  # From its last use. Nobody should look for a password in a fire.
SETUP_CODE_FILE = "setup-code"
_MAX_SESSIONS = 200
_ATTEMPT_SECONDS, _ATTEMPTS_OF_ONE, _ATTEMPTS_OF_ALL = 300, 5, 50


class SignInError(FedfireError):
    """The name, password or code is wrong."""


class TooManyAttemptsError(FedfireError):
    def __init__(self, seconds: float) -> None:
        super().__init__(f"Too many attempts; try again in {math.ceil(seconds / 60)} min.")
        self.seconds = math.ceil(seconds)


class Identity(NamedTuple):
    """A program may deal with alarms. Only a person may change cameras and models."""

    name: str
    is_person: bool


class Session(BaseModel):
    """``salt`` ties it to the password that opened it."""

    name: str
    salt: str
    expires: float


class SessionList(Record):
    sessions: dict[str, Session] = {}


class AttemptLimit:
    """An attempt counts from its start, so that many at once gain nothing."""

    def __init__(self) -> None:
        self._attempts: deque[tuple[float, str]] = deque()

    def begin(self, address: str, now: float) -> None:
        while self._attempts and self._attempts[0][0] <= now - _ATTEMPT_SECONDS:
            self._attempts.popleft()
        own = [attempt for attempt in self._attempts if attempt[1] == address]
        for attempts, most in ((own, _ATTEMPTS_OF_ONE), (self._attempts, _ATTEMPTS_OF_ALL)):
            if len(attempts) >= most:
                raise TooManyAttemptsError(attempts[0][0] + _ATTEMPT_SECONDS - now)
        self._attempts.append((now, address))

    def forgive(self, address: str) -> None:
        self._attempts = deque(attempt for attempt in self._attempts if attempt[1] != address)


class SignIn:
    """``identify`` needs no disk. Accounts that become unreadable stay as they were."""

    def __init__(self, folder: Path, disk: DiskWriter) -> None:
        self._store, self._disk, self._file = Accounts(folder), disk, folder / "sessions.json"
        self.setup_file, self.setup_code = folder / SETUP_CODE_FILE, ""
        self.local_token = secrets.token_hex(32)
        self.attempts, self._one_at_a_time = AttemptLimit(), threading.RLock()
        self._accounts: dict[str, Account] = {}
        self._sessions: dict[str, Session] = {}
        self.error: str | None = None
        self.record: Callable[[Activity], None] = lambda _: None
        with suppress(FedfireError, OSError):  # People then sign in again.
            self._sessions = read_record(self._file, SessionList).sessions
        self.refresh()
        self.worker = Worker("accounts", self.refresh)

    def refresh(self) -> float:
        with self._one_at_a_time:
            try:
                before, self._accounts, self.error = self._accounts, self._store.read(), None
            except (FedfireError, OSError) as error:
                self.error = f"its accounts cannot be read: {error}"
                return 1
            for name in sorted(before.keys() | self._accounts.keys()):
                if (account := self._accounts.get(name)) != before.get(name):
                    what = f"new {account.kind}" if account else "revoked"
                    self.record(Activity(what=what, subject=name))
            has_people = any(own.kind == "password" for own in self._accounts.values())
            if has_people == bool(self.setup_code):
                self.setup_code = "" if has_people else secrets.token_hex(8)
                self._disk.submit(self.setup_file, self._write_setup_code)
        return 1

    def identify(self, cookie: str, token: str) -> Identity | None:
        if token:
            known = {own.digest: name for name, own in self._accounts.items() if not own.salt}
            known[token_digest(self.local_token)] = "command line"
            name = known.get(token_digest(token))
            return Identity(name, is_person=False) if name else None
        session = self._sessions.get(token_digest(cookie))
        account = session and self._accounts.get(session.name)
        if session and account and account.salt == session.salt and time.time() < session.expires:
            return Identity(session.name, is_person=True)
        return None

    def set_up(self, code: str, name: str, password: str) -> str:
        """Makes the first account, and gives its name."""
        with self._one_at_a_time:
            self.refresh()
            if not self.setup_code:
                raise SignInError("This console has been set up already; sign in.")
            if token_digest(code.strip().lower()) != token_digest(self.setup_code):
                raise SignInError("That is not the setup code.")
            name = self._store.set_password(name, password)
            self.refresh()
            return name

    def check(self, name: str, password: str) -> str:
        """Gives the account's name. An unknown one takes as long as a wrong password."""
        with self._one_at_a_time:
            self.refresh()
            nobody = Account(kind="password", digest="")
            account = self._accounts.get(name := plain_name(name), nobody)
            if not secrets.compare_digest(password_digest(password, account.salt), account.digest):
                raise SignInError("The name or the password is wrong.")
            return name

    def open_session(self, name: str, cookie: str | None = None) -> str:
        """Or, given its cookie, renews one."""
        cookie, expires = cookie or secrets.token_hex(32), time.time() + SESSION_SECONDS
        self._sessions.pop(key := token_digest(cookie), None)
        self._sessions[key] = Session(name=name, salt=self._accounts[name].salt, expires=expires)
        self._sessions = dict([*self._sessions.items()][-_MAX_SESSIONS:])
        self._save()
        return cookie

    def close_session(self, cookie: str) -> None:
        self._sessions.pop(token_digest(cookie), None)
        self._save()

    def _save(self) -> None:
        sessions = SessionList(sessions=self._sessions)
        self._disk.submit(self._file, partial(write_private, self._file, sessions))

    def _write_setup_code(self) -> None:
        if self.setup_code:
            write_atomically(self.setup_file, f"{self.setup_code}\n".encode(), 0o600)
        else:
            self.setup_file.unlink(missing_ok=True)
