"""A relay on loopback, through which FFmpeg reaches an RTSP camera that it cannot reach itself.

FFmpeg cannot compare a certificate with a remembered one, sends TLS through any ``http_proxy``,
and before PyAV 19 answers no SHA-256 digest. So the relay speaks TLS, and signs the requests.
"""

import base64
import hashlib
import re
import secrets
import select
import socket
import ssl
import threading
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import SplitResult, unquote
from urllib.request import parse_http_list

from fedfire.data.media.video import SourceError

_PORTS = {"rtsp": 554, "rtsps": 322}
_HASHES = {"SHA-256": "sha256", "SHA-512-256": "sha512_256", "MD5": "md5"}  # The best first.
_ECHOED_FIELDS = ("realm", "nonce", "opaque")
_CHUNK_BYTES = 2**16
_MAX_MESSAGE_BYTES = 2**20
_REFUSAL = b"RTSP/1.0 401"
_CHALLENGE = re.compile(rb"^WWW-Authenticate: *(\w+) *([^\r\n]*)", re.IGNORECASE | re.MULTILINE)
_LENGTH = re.compile(rb"^Content-Length: *(\d+)", re.IGNORECASE | re.MULTILINE)
_END_OF_HEAD = re.compile(rb"\r?\n\r?\n")


class _Challenge(NamedTuple):
    """One way in which a camera offers to check a password."""

    scheme: str
    fields: dict[str, str]

    @property
    def algorithm(self) -> str:
        return self.fields.get("algorithm", "MD5").upper()


class Signer:
    """The maker of Authorization headers for one connection, as in RFC 7616 and RFC 7617.

    With ``only_sha``, it leaves unanswered what FFmpeg has tried: a camera counts wrong attempts.
    """

    def __init__(self, user: str, password: str, *, only_sha: bool = False) -> None:
        self._user = user
        self._password = password
        self._only_sha = only_sha
        self._challenge: _Challenge | None = None
        self._count = 0

    def learn(self, refusal: bytes) -> bool:
        """Whether it can answer one of that reply's challenges."""
        challenges = [_challenge_of(*found) for found in _CHALLENGE.findall(refusal)]
        usable = [
            challenge
            for algorithm in _HASHES
            for challenge in challenges
            if challenge.scheme == "digest" and challenge.algorithm == algorithm
        ]
        usable += [challenge for challenge in challenges if challenge.scheme == "basic"]
        if not usable or not self._user or (self._only_sha and usable[0].algorithm == "MD5"):
            return False
        self._challenge = usable[0]
        self._count = 0
        return True

    def authorization(self, method: str, uri: str) -> str | None:
        challenge = self._challenge
        if not challenge:
            return None
        if challenge.scheme == "basic":
            return "Basic " + base64.b64encode(f"{self._user}:{self._password}".encode()).decode()

        def digest(*parts: str) -> str:
            return hashlib.new(_HASHES[challenge.algorithm], ":".join(parts).encode()).hexdigest()

        fields = challenge.fields
        quoted = {name: value for name, value in fields.items() if name in _ECHOED_FIELDS}
        bare = {"algorithm": fields["algorithm"]} if "algorithm" in fields else {}
        salt = [fields.get("nonce", "")]
        if "auth" in re.split(r"[, ]+", fields.get("qop", "")):
            self._count += 1
            quoted["cnonce"] = secrets.token_hex(8)
            bare |= {"qop": "auth", "nc": f"{self._count:08x}"}
            salt += [bare["nc"], quoted["cnonce"], "auth"]
        secret = digest(self._user, fields.get("realm", ""), self._password)
        response = digest(secret, *salt, digest(method, uri))

        quoted = {"username": self._user, **quoted, "uri": uri, "response": response}
        parts = [f'{name}="{value}"' for name, value in quoted.items()]
        parts += [f"{name}={value}" for name, value in bare.items()]
        return "Digest " + ", ".join(parts)


class _Messages:
    """The messages that come over a socket: RTSP's own, and the packets between them."""

    def __init__(self, connection: socket.socket) -> None:
        self.connection = connection
        self.buffer = b""

    def read(self) -> bytes:
        length = self._length()
        while not length or len(self.buffer) < length:
            chunk = self.connection.recv(_CHUNK_BYTES)
            if not chunk or len(self.buffer) > _MAX_MESSAGE_BYTES:
                raise ConnectionError
            self.buffer += chunk
            length = self._length()
        message = self.buffer[:length]
        self.buffer = self.buffer[length:]
        return message

    def _length(self) -> int | None:
        if self.buffer.startswith(b"$"):
            return 4 + int.from_bytes(self.buffer[2:4]) if len(self.buffer) >= 4 else None
        end = _END_OF_HEAD.search(self.buffer)
        if not end:
            return None
        length = _LENGTH.search(self.buffer, 0, end.end())
        return end.end() + (int(length[1]) if length else 0)


class _Relay:
    """The thread's work: one connection of FFmpeg's, joined to one with the camera."""

    def __init__(self, camera: socket.socket, address: SplitResult, signer: Signer) -> None:
        self._camera = _Messages(camera)
        self._signer = signer
        self._origin = f"{address.scheme}://{address.netloc.rpartition('@')[2]}"
        self.listener = socket.create_server(("127.0.0.1", 0))
        # Only FFmpeg is told this path, so no other program gets its requests signed.
        self.local_origin = (
            f"rtsp://127.0.0.1:{self.listener.getsockname()[1]}/{secrets.token_hex(16)}"
        )

    def run(self) -> None:
        with suppress(OSError, ValueError), self.listener, self._camera.connection:
            connection, _ = self.listener.accept()
            self.listener.close()
            with connection:
                connection.settimeout(None)
                player = _Messages(connection)
                self._set_up(player)
                self._pass_on(player)

    def _set_up(self, player: _Messages) -> None:
        """Up to PLAY, each request has its reply before the next is made."""
        request = player.read()
        if self.local_origin.encode() not in request:
            raise ConnectionError
        while True:
            reply = self._exchange(request)
            if reply.startswith(_REFUSAL) and self._signer.learn(reply):
                reply = self._exchange(request)
                if reply.startswith(_REFUSAL):  # FFmpeg will ask again, and a camera counts.
                    self._signer = Signer("", "")
            player.connection.sendall(reply)
            if request.startswith(b"PLAY "):
                return
            request = player.read()

    def _exchange(self, request: bytes) -> bytes:
        self._camera.connection.sendall(self._signed(request))
        reply = self._camera.read()
        while reply.startswith(b"$"):
            reply = self._camera.read()
        return reply

    def _pass_on(self, player: _Messages) -> None:
        camera = self._camera.connection
        player.connection.sendall(self._camera.buffer)
        while True:
            ready = [player.connection]
            if not player.buffer:
                ready, _, _ = select.select([camera, player.connection], [], [])
            if player.connection in ready:
                camera.sendall(self._signed(player.read()))
            if camera in ready:
                chunk = camera.recv(_CHUNK_BYTES)  # More than a TLS record, so none is left over.
                if not chunk:
                    return
                if _REFUSAL in chunk:  # The nonce has expired.
                    self._signer.learn(chunk)
                player.connection.sendall(chunk)

    def _signed(self, message: bytes) -> bytes:
        if message.startswith(b"$"):
            return message
        first_line, _, rest = message.partition(b"\r\n")
        method, uri, version = first_line.decode().split(" ")
        uri = uri.replace(self.local_origin, self._origin)
        lines = [f"{method} {uri} {version}"]
        authorization = self._signer.authorization(method, uri)
        if authorization:
            lines.append(f"Authorization: {authorization}")
        return "\r\n".join([*lines, ""]).encode() + rest


def relay_to(address: SplitResult, tls: ssl.SSLContext | None, timeout: float) -> str:
    """Gives the address to play instead. It takes one connection, and ends with it."""
    signer = Signer(
        unquote(address.username or ""), unquote(address.password or ""), only_sha=not tls
    )
    relay = _Relay(_connected(address, tls, timeout), address, signer)
    relay.listener.settimeout(timeout)
    threading.Thread(target=relay.run, name="relay", daemon=True).start()
    query = f"?{address.query}" if address.query else ""
    return f"{relay.local_origin}{address.path}{query}"


def _connected(address: SplitResult, tls: ssl.SSLContext | None, timeout: float) -> socket.socket:
    try:
        port = address.port or _PORTS[address.scheme]
        connection = socket.create_connection((address.hostname, port), timeout)
        return tls.wrap_socket(connection, server_hostname=address.hostname) if tls else connection
    except TimeoutError:
        raise SourceError("it does not answer") from None
    except OSError as error:
        reason = getattr(error, "verify_message", None) or error.strerror
        raise SourceError(str(reason or "the connection broke").lower()) from None


def _challenge_of(scheme: bytes, rest: bytes) -> _Challenge:
    fields = {}
    for field in parse_http_list(rest.decode("latin-1")):
        name, _, value = field.partition("=")
        fields[name.strip().lower()] = value.strip().strip('"')
    return _Challenge(scheme.decode().lower(), fields)
