"""Remembers the certificate that a camera shows first, since few have one that a CA has signed."""

import hashlib
import logging
import socket
import ssl
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

from fedfire.core.errors import FedfireError
from fedfire.core.storage import Record, read_record, write_record
from fedfire.data.media.video import SourceError
from fedfire.watch.pictures.disk_writer import DiskWriter
from fedfire.watch.settings import Camera, tls_context

CERTIFICATES_FILE = "certificates.json"

_HTTPS_PORT = 443
_RTSPS_PORT = 322
_LEGACY_SERVER_CONNECT = 0x4  # OpenSSL's option, which Python names from 3.12 on.

log = logging.getLogger(__name__)


class ChangedCertificateError(SourceError):
    """A camera whose certificate is not the remembered one. It has been sent nothing."""

    def __init__(self, place: str, sha256: str) -> None:
        super().__init__(
            f"no picture: its certificate has changed, to one whose SHA-256 begins {sha256[:16]}; "
            "if the camera was reset or replaced, accept that on its page in the console"
        )
        self.place = place
        self.sha256 = sha256


class StoredCertificates(Record):
    """The file of certificates: the SHA-256 of each, by the HOST:PORT that showed it."""

    sha256: dict[str, str] = {}


class KnownCertificates:
    """The certificates of a site's cameras. Their file is read once, and then only written.

    They are kept by address, so a camera that is renamed, or moved to a new address, is no fault.
    """

    def __init__(self, state: Path | None = None, disk: DiskWriter | None = None) -> None:
        self._file = state / CERTIFICATES_FILE if state else None
        self._disk = disk
        self._lock = threading.Lock()
        self._sha256: dict[str, str] = {}
        try:
            if self._file and self._file.exists():
                self._sha256 = read_record(self._file, StoredCertificates).sha256
        except (FedfireError, OSError):
            log.warning("%s is unreadable, so the certificates are learnt anew.", self._file)

    def is_known(self, place: str, sha256: str) -> bool:
        """The first one of a place is, from now on."""
        with self._lock:
            if place not in self._sha256:
                self._remember(place, sha256)
            return self._sha256[place] == sha256

    def accept(self, place: str, sha256: str) -> None:
        with self._lock:
            self._remember(place, sha256)

    def _remember(self, place: str, sha256: str) -> None:
        self._sha256 = {**self._sha256, place: sha256}
        file = self._file
        stored = StoredCertificates(sha256=self._sha256)
        if file and self._disk:
            self._disk.submit(CERTIFICATES_FILE, lambda: write_record(file, stored))


class _CheckedContext(ssl.SSLContext):
    """A context that hands each new connection to ``check`` before anything is sent over it."""

    check: Callable[[ssl.SSLSocket], None]

    def wrap_socket(self, *arguments: Any, **options: Any) -> ssl.SSLSocket:
        connection = super().wrap_socket(*arguments, **options)
        try:
            self.check(connection)
        except BaseException:
            connection.close()
            raise
        return connection


def camera_tls(camera: Camera, known: KnownCertificates) -> ssl.SSLContext:
    """Trusts the camera's ``authority``, or without one the certificate that it showed first."""
    if camera.authority:
        return tls_context(camera.authority)

    def check(connection: ssl.SSLSocket) -> None:
        if not camera.remember_certificate:
            return
        host = connection.server_hostname or ""
        port = _port_of(host, camera)
        place = f"{host}:{port}"
        sha256 = _sha256_of(connection)
        if known.is_known(place, sha256):
            return
        if _publicly_signed(host, port, camera.timeout) != sha256:
            raise ChangedCertificateError(place, sha256)
        known.accept(place, sha256)

    context = _CheckedContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check = check
    context.check_hostname = False
    context.verify_mode = ssl.CERT_NONE
    # Cameras outlive the versions of TLS that they know.
    context.minimum_version = ssl.TLSVersion.MINIMUM_SUPPORTED
    context.options |= _LEGACY_SERVER_CONNECT
    context.set_ciphers("DEFAULT:@SECLEVEL=0")
    return context


def _port_of(host: str, camera: Camera) -> int:
    """From the address, since the connection's own may be a proxy's."""
    address = camera.address
    if host != address.hostname or address.scheme == "http":
        return _HTTPS_PORT
    return address.port or (_RTSPS_PORT if address.scheme == "rtsps" else _HTTPS_PORT)


def _publicly_signed(host: str, port: int, timeout: float) -> str | None:
    """The certificate there, if the system's CAs vouch for it. Those are often renewed."""
    try:
        with (
            socket.create_connection((host, port), timeout) as plain,
            tls_context(None).wrap_socket(plain, server_hostname=host) as connection,
        ):
            return _sha256_of(connection)
    except OSError:
        return None


def _sha256_of(connection: ssl.SSLSocket) -> str:
    return hashlib.sha256(connection.getpeercert(binary_form=True) or b"").hexdigest()
