"""Keeps a camera's password off the command line, where every local user can read it."""

import logging
import re
import sys
from getpass import getpass
from urllib.parse import quote

_CREDENTIALS = re.compile(
    r"\w+://(?P<user>[^/:@]+)(?::(?P<password>[^/]*))?@(?P<host>[^/@?]+)", re.IGNORECASE
)

log = logging.getLogger(__name__)


def with_password(source: str) -> str:
    """An address with a user but no password gets the one that is typed at the terminal."""
    found = _CREDENTIALS.match(source)
    if not found:
        return source
    written = found["password"]
    if written is None and sys.stdin and sys.stdin.isatty():
        password = getpass(f"Password of {found['user']} at {found['host']}: ")
        end = found.end("user")
        return f"{source[:end]}:{quote(password, safe='')}{source[end:]}"
    if written and "${" not in written:
        log.warning(
            "Other users of this machine can read a password on a command line. Leave it out to "
            "be asked for it, or write '${NAME}' to take it from the environment."
        )
    return source
