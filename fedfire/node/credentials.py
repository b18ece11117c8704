"""The federation's certificate authority, and the certificates that it issues."""

from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from fedfire.chain.signing import PrivateKey, key_text
from fedfire.errors import FedfireError

_AUTHORITY = "fedfire authority"
_LIFETIME = timedelta(days=3650)


def certify_authority(key: PrivateKey) -> bytes:
    builder = _builder(_AUTHORITY, key.public_key())
    return _signed(builder.add_extension(x509.BasicConstraints(ca=True, path_length=0), True), key)


def certify(name: str, key: ec.EllipticCurvePublicKey, authority: PrivateKey) -> bytes:
    """It names the node and no address, so that addresses can change."""
    both_ends = [ExtendedKeyUsageOID.SERVER_AUTH, ExtendedKeyUsageOID.CLIENT_AUTH]
    builder = (
        _builder(name, key)
        .add_extension(x509.BasicConstraints(ca=False, path_length=None), True)
        .add_extension(x509.SubjectAlternativeName([x509.DNSName(host_name(name))]), False)
        .add_extension(x509.ExtendedKeyUsage(both_ends), False)
    )
    return _signed(builder, authority)


def host_name(node: str) -> str:
    return f"{node}.fedfire.invalid"


def identity(certificate: bytes) -> tuple[str, str]:
    """The name and the public key."""
    parsed = x509.load_pem_x509_certificate(certificate)
    if not isinstance(key := parsed.public_key(), ec.EllipticCurvePublicKey):
        raise FedfireError("The certificate is not one of fedfire's; restore the bundle.")
    return str(parsed.subject.get_attributes_for_oid(NameOID.COMMON_NAME)[0].value), key_text(key)


def key_to_pem(key: PrivateKey) -> bytes:
    form = serialization.PrivateFormat.PKCS8
    return key.private_bytes(serialization.Encoding.PEM, form, serialization.NoEncryption())


def key_from_pem(content: bytes) -> PrivateKey:
    if not isinstance(key := serialization.load_pem_private_key(content, None), PrivateKey):
        raise FedfireError("The key is not one of fedfire's; restore the bundle.")
    return key


def _builder(name: str, key: ec.EllipticCurvePublicKey) -> x509.CertificateBuilder:
    now = datetime.now(UTC)
    subject, issuer = (
        x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, n)]) for n in (name, _AUTHORITY)
    )
    return x509.CertificateBuilder(
        issuer,
        subject,
        key,
        x509.random_serial_number(),
        (now - timedelta(days=1)).replace(tzinfo=None),
        (now + _LIFETIME).replace(tzinfo=None),
    )


def _signed(builder: x509.CertificateBuilder, authority: PrivateKey) -> bytes:
    return builder.sign(authority, hashes.SHA256()).public_bytes(serialization.Encoding.PEM)
