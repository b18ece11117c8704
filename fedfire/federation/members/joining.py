"""Members' keys and certificates: a site's own request, the admin's issue, and renewal."""

import re
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from fedfire.core.errors import FedfireError
from fedfire.core.storage import write_atomically, write_record
from fedfire.federation.members.bundle import (
    ADDRESS_FILE,
    AUTHORITY,
    AUTHORITY_KEY,
    CERTIFICATE,
    CHECKPOINT,
    KEY,
    AdvertisedAddress,
    Bundle,
)
from fedfire.federation.members.pki import (
    certify,
    hosts_in,
    identity,
    is_issued_by,
    key_from_pem,
    key_to_pem,
    requester,
    signing_request,
)
from fedfire.federation.members.shared_files import GENESIS
from fedfire.federation.state.charter import ADMIN, SERVER, Address, Member, Name
from fedfire.federation.state.signing import PrivateKey, key_text, new_key, public_key
from fedfire.training.runs.folder import CHARTER

PRIVATE = 0o600
_LARGEST_REQUEST = 2**14


def make_request(folder: Path, name: str) -> Path:
    """The key is made only if the folder has none. The request holds nothing secret."""
    check_names([name])
    if not (folder / KEY).exists():
        write_atomically(folder / KEY, key_to_pem(new_key()), PRIVATE)
    write_atomically(path := folder / f"{name}.csr", signing_request(name, Bundle(folder).key))
    return path


def read_requests(paths: Sequence[Path]) -> dict[str, str]:
    """Each site's public key."""
    keys: dict[str, str] = {}
    for path in paths:
        with path.open("rb") as file:
            content = file.read(_LARGEST_REQUEST)
        try:
            name, key = requester(content)
        except ValueError:
            raise FedfireError(
                f"{path} is not a signing request; the site makes one with "
                "`fedfire federation request`."
            ) from None
        if name in keys or key in keys.values():
            raise FedfireError(f"{path} repeats a name or a key; each site needs its own.")
        keys[name] = key
    return keys


def seat_for(admin: Bundle, name: str, address: str, own_key: str | None = None) -> Member:
    """With the key of the bundle of that name beside the admin's, which is made if it is new."""
    check_seats({name: address}, is_fixed=bool(admin.charter.server))
    admin.require_admin()
    folder = admin.path.absolute().with_name(name)
    if own_key and (folder / KEY).exists():
        raise FedfireError(f"{folder} has a key, and keys are never replaced; move it away first.")
    if own_key or not (folder / CERTIFICATE).exists():
        issue(admin, name, own_key or new_key(), folder)
    write_record(folder / ADDRESS_FILE, AdvertisedAddress(address=address))
    return Member(key=identity((folder / CERTIFICATE).read_bytes())[1], address=address)


def issue(admin: Bundle, name: str, key: PrivateKey | str, folder: Path) -> None:
    """Given only a public key, the bundle has no private one: its site has."""
    if not isinstance(key, str):
        write_atomically(folder / KEY, key_to_pem(key), PRIVATE)
    server, authority = admin.charter.server, key_from_pem(admin.read(AUTHORITY_KEY))
    hosts = [server.address.rpartition(":")[0]] if server and name == SERVER else []
    certificate = certify(name, public_key(public_text(key)), authority, hosts)
    write_atomically(folder / CERTIFICATE, certificate)
    for file in (*admin.charter.files, CHARTER, GENESIS, CHECKPOINT):
        if folder != admin.path and (admin.path / file).exists():
            shutil.copyfile(admin.path / file, folder / file)


def public_text(key: PrivateKey | str) -> str:
    return key if isinstance(key, str) else key_text(key.public_key())


def renew(admin: Bundle, path: Path, hosts: Sequence[str] = ()) -> str:
    """A new certificate for the same name and key, in the old one's place. Gives the name.

    Only a fixed server's takes further ``hosts``.
    """
    admin.require_admin()
    for host in hosts:
        if not re.fullmatch(r"[A-Za-z0-9.:-]+", host):
            raise FedfireError(f"{host!r} is not a host name or an IP address; correct it.")
    try:
        name, key = identity(old := path.read_bytes())
        is_ours = is_issued_by(old, admin.read(AUTHORITY)) and old != admin.read(AUTHORITY)
    except ValueError:
        is_ours = False
    if not is_ours:
        raise FedfireError(f"{path} is not of a member of this federation; name its {CERTIFICATE}.")
    hosts = [*hosts_in(old), *(hosts if admin.charter.server and name == SERVER else ())]
    authority = key_from_pem(admin.read(AUTHORITY_KEY))
    write_atomically(path, certify(name, public_key(key), authority, hosts))
    return name


def check_seats(addresses: Mapping[str, str], *, is_fixed: bool = False) -> None:
    """The nodes of a fixed federation all have the server's address."""
    if is_fixed:
        check_names(list(addresses))
    for name, address in addresses.items():
        try:
            TypeAdapter(dict[Name, Address]).validate_python({name: address})
        except ValidationError:
            raise FedfireError(
                f"{address} is not HOST:PORT; write it like 10.0.0.7:7450."
                if is_fixed
                else f"{name}={address} is not NAME=HOST:PORT, with a name of lower-case letters, "
                "digits and hyphens; write it like depot=10.0.0.7:7450."
            ) from None
    if ADMIN in addresses or not (is_fixed or len(set(addresses.values())) == len(addresses)):
        raise FedfireError(f"Each node needs its own address, and a name other than {ADMIN!r}.")


def check_names(names: Sequence[str]) -> None:
    for name in names:
        try:
            is_sound = TypeAdapter(Name).validate_python(name) not in (ADMIN, SERVER)
        except ValidationError:
            is_sound = False
        if not is_sound:
            raise FedfireError(
                f"{name!r} cannot name a site; use lower-case letters, digits and hyphens, and "
                f"neither {ADMIN!r} nor {SERVER!r}."
            )
