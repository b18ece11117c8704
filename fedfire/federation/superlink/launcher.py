"""A SuperLink on loopback for one run, with TLS and node authentication."""

import ssl
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import httpx

from fedfire.core.errors import FedfireError
from fedfire.core.storage import write_atomically
from fedfire.federation.members.bundle import AUTHORITY, CERTIFICATE, KEY, Bundle
from fedfire.federation.members.pki import certify, certify_ca, key_to_pem
from fedfire.federation.state.charter import Member
from fedfire.federation.state.signing import new_key, public_key
from fedfire.flower.processes.control import Control
from fedfire.flower.processes.fab import app_files
from fedfire.flower.processes.supervisor import ProcessSupervisor, Program, free_port

_LOOPBACK = "127.0.0.1"
_SECONDS_TO_START = 300
_LIMITS = httpx.Limits(keepalive_expiry=2)  # Well before the SuperLink hangs up.


@dataclass(frozen=True)
class FlowerRun:
    """``has_completed`` raises if the run has failed."""

    origin: str
    has_completed: Callable[[], bool]


class SuperLink:
    """Its certificate is from a throwaway authority, which only this process trusts."""

    def __init__(self, bundle: Bundle) -> None:
        self._bundle, self._supervisor = (
            bundle,
            ProcessSupervisor(home := bundle.fresh_flower_home()),
        )
        authority, key = new_key(), new_key()
        write_atomically(home / AUTHORITY, certify_ca(authority))
        write_atomically(home / KEY, key_to_pem(key), 0o600)
        certificate = certify("superlink", key.public_key(), authority, [_LOOPBACK])
        write_atomically(home / CERTIFICATE, certificate)
        self.trust = ssl.create_default_context(cafile=home / AUTHORITY)

    @contextmanager
    def running(self, members: Mapping[str, Member]) -> Iterator[FlowerRun]:
        """It admits these members, and runs the campaign that is on."""
        home, port = self._supervisor.home, free_port()
        origin = f"https://{_LOOPBACK}:{port}"
        (home / "log").unlink(missing_ok=True)
        program = self._supervisor.start(
            "flower-superlink",
            *("--host", _LOOPBACK, "--port", port, "--enable-supernode-auth"),
            *("--ssl-ca-certfile", home / AUTHORITY),
            *("--ssl-certfile", home / CERTIFICATE, "--ssl-keyfile", home / KEY),
        )
        try:
            with httpx.Client(
                base_url=origin, verify=self.trust, trust_env=False, timeout=120, limits=_LIMITS
            ) as client:
                _await_health(client, program)
                control = Control(client)
                for name, member in members.items():
                    control.register(name, public_key(member.key))
                config = {"bundle": str(self._bundle.path.absolute())}
                run = control.start(app_files(config))
                yield FlowerRun(origin, lambda: control.has_completed(run))
        except httpx.HTTPError:
            raise FedfireError(
                f"The SuperLink has stopped ({self._supervisor.log_tail()}); start the server "
                "again to resume."
            ) from None
        finally:
            self._supervisor.stop()


def _await_health(client: httpx.Client, program: Program) -> None:
    deadline = time.monotonic() + _SECONDS_TO_START
    while program.poll() is None and time.monotonic() < deadline:
        with suppress(httpx.TransportError):
            client.get("/health")
            return
        time.sleep(0.2)
