"""Signatures, each bound to one federation and one purpose."""

import hashlib
from dataclasses import dataclass
from functools import lru_cache
from typing import TypeAlias

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from fedfire.federation.state import wire_pb2 as wire
from fedfire.rounds.messages import TrainRequest

PrivateKey: TypeAlias = ec.EllipticCurvePrivateKey
Signable: TypeAlias = wire.Update | wire.SignedCommand | wire.Proposal | wire.Vote | wire.Call

_SCHEME = ec.ECDSA(hashes.SHA256())
_MAX_SIGNATURE_BYTES = 72


def sha256(content: bytes) -> bytes:
    return hashlib.sha256(content).digest()


def request_digest(phase: str, request: TrainRequest) -> bytes:
    """What the site of a fixed server signs its reply over."""
    numbers = f'{{"format":1,"round":{request.round},"credited":{request.credited}}}'
    parts = (phase.encode(), numbers.encode(), request.weights.astype("<f4").tobytes())
    return sha256(b"".join(map(sha256, parts)))


def new_key() -> PrivateKey:
    return ec.generate_private_key(ec.SECP256R1())


def key_text(key: ec.EllipticCurvePublicKey) -> str:
    """A public key as charters and commands hold it."""
    form = serialization.PublicFormat.CompressedPoint
    return key.public_bytes(serialization.Encoding.X962, form).hex()


@dataclass(frozen=True)
class SigningDomain:
    """The federation, by its charter's hash, for which messages are signed.

    An update's ``parent`` is the hash of the block before, which also fixes its height.
    """

    federation: bytes

    def sign(self, message: Signable, key: PrivateKey, parent: bytes = b"") -> None:
        message.signature = key.sign(self._text(message, parent), _SCHEME)

    def is_signed(self, message: Signable, key: str | None, parent: bytes = b"") -> bool:
        if key is None or len(message.signature) > _MAX_SIGNATURE_BYTES:
            return False
        return _verifies(key, message.signature, self._text(message, parent))

    def _text(self, message: Signable, parent: bytes) -> bytes:
        fields: tuple[bytes | str | int, ...]
        match message:
            case wire.Update():
                claim = int(message.answered_before)
                fields = ("update", parent, message.node, message.statement, message.payload, claim)
            case wire.SignedCommand():
                fields = ("order", message.content)
            case wire.Proposal():
                fields = (
                    "proposal",
                    message.height,
                    message.attempt,
                    message.backed_in,
                    message.value,
                )
            case wire.Vote():
                fields = ("vote", message.height, message.step, message.attempt, message.value)
            case wire.Call():
                fields = ("call", message.caller, message.topic, message.content)
        parts = (field if isinstance(field, bytes) else str(field).encode() for field in fields)
        return self.federation + b"".join(map(sha256, parts))


@lru_cache(4096)  # Gossip repeats itself.
def _verifies(key: str, signature: bytes, text: bytes) -> bool:
    try:
        public_key(key).verify(signature, text, _SCHEME)
    except (InvalidSignature, ValueError):
        return False
    return True


@lru_cache(1024)
def public_key(text: str) -> ec.EllipticCurvePublicKey:
    return ec.EllipticCurvePublicKey.from_encoded_point(ec.SECP256R1(), bytes.fromhex(text))
