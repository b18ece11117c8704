"""Network addresses, written ``HOST:PORT``."""

import ipaddress
import re
from dataclasses import dataclass, replace
from typing import Self

from fedfire.core.errors import FedfireError

MAX_PORT = 65535

_HOST_AND_PORT = re.compile(r"(?:\[([\w:.%]+)\]|([\w.-]*)):(\d{1,5})", re.ASCII)
_LOOPBACK_FOR = {"0.0.0.0": "127.0.0.1", "::": "::1"}


@dataclass(frozen=True)
class Address:
    """A host and a port. An IPv6 host has brackets in text, and none in ``host``."""

    host: str
    port: int

    @classmethod
    def parse(cls, text: str) -> Self:
        """Without a host, as in ``:8080``, it is this machine's loopback."""
        match = _HOST_AND_PORT.fullmatch(text.strip())
        if not match or int(match[3]) > MAX_PORT:
            raise FedfireError(
                f"{text!r} is no address; write HOST:PORT, such as 192.168.1.20:8080 or [::1]:8080."
            )
        return cls(match[1] or match[2] or "127.0.0.1", int(match[3]))

    def __str__(self) -> str:
        if self.is_ipv6:
            return f"[{self.host}]:{self.port}"
        return f"{self.host}:{self.port}"

    @property
    def is_ipv6(self) -> bool:
        return ":" in self.host

    @property
    def is_loopback(self) -> bool:
        """No name is looked up, so of names only ``localhost`` counts."""
        try:
            return ipaddress.ip_address(self.host).is_loopback
        except ValueError:
            return self.host.lower() == "localhost"

    def with_port(self, port: int) -> Self:
        return replace(self, port=port)

    def for_listening(self) -> Self:
        """Where to listen so as to be reached at this address, which may be a router's."""
        if self.is_loopback:
            return self
        return replace(self, host="::" if self.is_ipv6 else "0.0.0.0")

    def from_this_machine(self) -> Self:
        """How a program on the same machine reaches a server that listens here."""
        return replace(self, host=_LOOPBACK_FOR.get(self.host, self.host))
