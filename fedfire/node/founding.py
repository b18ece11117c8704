"""Makes a federation: a bundle for its admin, and one for each node."""

import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Literal

from pydantic import TypeAdapter, ValidationError

from fedfire.chain.charter import RULES_VERSION, Address, Charter, Electorate, Member, Name
from fedfire.chain.signing import PrivateKey, key_text, new_key
from fedfire.config import Experiment
from fedfire.data.manifest import MANIFEST_FILE, Manifest, read_manifest
from fedfire.data.prepare import catalogue
from fedfire.determinism import stream
from fedfire.errors import FedfireError
from fedfire.experiments.division import Division, set_aside
from fedfire.node.bundle import (
    ADMIN,
    AUTHORITY,
    AUTHORITY_KEY,
    CERTIFICATE,
    DATA,
    KEY,
    SEAT,
    Bundle,
    Seat,
)
from fedfire.node.credentials import certify, certify_authority, identity, key_from_pem, key_to_pem
from fedfire.rounds.kit import KIT_FILES, Kit
from fedfire.rounds.run_folder import CHARTER
from fedfire.rounds.site import examples_of
from fedfire.storage import file_sha256, write_atomically, write_record
from fedfire.vision.catalogue import obtain_backbone

_PRIVATE = 0o600
_SHARED_FILES = (*KIT_FILES, AUTHORITY)


def found(
    out: Path,
    addresses: Mapping[str, str],
    settings: Experiment,
    *,
    public_images: Path | None = None,
    dataset: Path | None = None,
    link: Literal["peer", "superlink"] = "peer",
    every_seconds: float | None = None,
) -> None:
    """With a ``dataset``, each bundle gets its share of it, as in a simulation."""
    check_seats(addresses)
    if out.exists() and any(out.iterdir()):
        raise FedfireError(f"{out} is not empty, and keys are never replaced; use a new folder.")
    if settings.attack:
        raise FedfireError(
            "A federation's settings hold no attack; give one node --attack instead."
        )
    manifest = read_manifest(dataset) if dataset else None
    division = Division.of(manifest, settings) if manifest else None
    kit = _kit(
        settings.model_copy(update={"weights": None, "seed_images": None}),
        settings.weights,
        public_images,
        division,
    )

    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=out.parent, prefix=".") as scratch:
        admin, authority = Path(scratch, "out", ADMIN), new_key()
        keys = {name: new_key() for name in (ADMIN, *addresses)}
        kit.write(admin)
        write_atomically(admin / AUTHORITY, certify_authority(authority))
        write_atomically(admin / AUTHORITY_KEY, key_to_pem(authority), _PRIVATE)
        members = {
            n: Member(key=key_text(keys[n].public_key()), address=addresses[n])
            for n in sorted(addresses)
        }
        charter = Charter(
            rules=RULES_VERSION,
            settings=kit.settings,
            electorate=Electorate(members=members, voters=sorted(members)),
            admin_key=key_text(keys[ADMIN].public_key()),
            files={name: file_sha256(admin / name) for name in _SHARED_FILES},
            link=link,
            every_seconds=every_seconds,
        )
        write_record(admin / CHARTER, charter)
        for name, key in keys.items():
            issue(Bundle(admin), name, key, admin.with_name(name))
        if manifest and division:
            for number, name in enumerate(addresses):
                write_record(
                    admin.with_name(name) / DATA / MANIFEST_FILE, _share(manifest, division, number)
                )
        admin.parent.replace(out)


def seat_for(admin: Bundle, name: str, address: str) -> Member:
    """With the key of the bundle of that name beside the admin's, which is made if it is new."""
    check_seats({name: address})
    admin.require_admin()
    folder = admin.path.absolute().with_name(name)
    if not (folder / CERTIFICATE).exists():
        issue(admin, name, new_key(), folder)
    write_record(folder / SEAT, Seat(address=address))
    return Member(key=identity((folder / CERTIFICATE).read_bytes())[1], address=address)


def issue(admin: Bundle, name: str, key: PrivateKey, folder: Path) -> None:
    authority = key_from_pem(admin.read(AUTHORITY_KEY))
    write_atomically(folder / KEY, key_to_pem(key), _PRIVATE)
    write_atomically(folder / CERTIFICATE, certify(name, key.public_key(), authority))
    for file in (*_SHARED_FILES, CHARTER) if folder != admin.path else ():
        shutil.copyfile(admin.path / file, folder / file)


def check_seats(addresses: Mapping[str, str]) -> None:
    for name, address in addresses.items():
        try:
            TypeAdapter(dict[Name, Address]).validate_python({name: address})
        except ValidationError:
            raise FedfireError(
                f"{name}={address} is not NAME=HOST:PORT, with a name of lower-case letters, "
                "digits and hyphens; write it like depot=10.0.0.7:7450."
            ) from None
    if ADMIN in addresses or len(set(addresses.values())) < len(addresses):
        raise FedfireError(f"Each node needs its own address, and a name other than {ADMIN!r}.")


def _kit(
    settings: Experiment, weights: Path | None, public: Path | None, division: Division | None
) -> Kit:
    if public:
        images = catalogue([public]).images
        reference, seeds = set_aside(
            images, settings.reference_size, stream(settings.seed, "reference")
        )
        if settings.reference_size and not reference:
            raise FedfireError(f"{public} needs at least two images of each class; add some.")
    else:
        reference, seeds = (division.reference, division.seeds) if division else ([], [])
    backbone = obtain_backbone(settings.backbone, settings.pooling, weights)
    altered = bool(settings.altered_views)
    return Kit(
        settings,
        backbone,
        examples_of(reference, backbone),
        examples_of(seeds, backbone, altered=altered),
    )


def _share(manifest: Manifest, division: Division, number: int) -> Manifest:
    images = [*division.training[number], *division.validation[number], *manifest.split("test")]
    return Manifest(
        images=images, skipped=[], warnings=[], near_duplicates=0, synthetic=manifest.synthetic
    )
