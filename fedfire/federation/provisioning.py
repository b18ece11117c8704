"""Makes a federation: a bundle for its admin, and one for each node."""

import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Literal

from fedfire.config import Experiment
from fedfire.consensus.charter import RULES_VERSION, AdminCommand, Charter, Member, ValidatorSet
from fedfire.consensus.signing import PrivateKey, new_key
from fedfire.data.manifest import MANIFEST_FILE, Entry, Manifest, read_manifest
from fedfire.data.prepare import catalogue
from fedfire.data.research_sets import FIRE_TASK
from fedfire.determinism import stream
from fedfire.errors import FedfireError, unknown
from fedfire.federation.admin import sign_command
from fedfire.federation.bundle import ADMIN, AUTHORITY, AUTHORITY_KEY, DATA, OPENING, SERVER, Bundle
from fedfire.federation.enrolment import (
    PRIVATE,
    SHARED_FILES,
    check_seats,
    issue,
    public_text,
)
from fedfire.federation.pki import certify_ca, key_to_pem
from fedfire.rounds.client import examples_of
from fedfire.runs.folder import CHARTER
from fedfire.storage import file_sha256, write_atomically, write_record
from fedfire.tasks.fire import Kit
from fedfire.tasks.fire_division import Division, set_aside
from fedfire.vision.catalogue import obtain_backbone


def provision(
    out: Path,
    addresses: Mapping[str, str],
    settings: Experiment,
    *,
    public_images: Path | None = None,
    dataset: Path | None = None,
    link: Literal["peer", "superlink"] = "peer",
    every_seconds: float | None = None,
    server: str | None = None,
    own_keys: Mapping[str, str] | None = None,
    start: bool = False,
) -> None:
    """With a ``dataset``, each bundle gets its share of it, as in a simulation.

    A ``server``'s address makes the federation fixed. ``own_keys`` are the public keys of sites
    that made theirs. With ``start``, the first campaign begins once all are ready.
    """
    check_seats(addresses, is_fixed=bool(server))
    members = [*addresses, *[SERVER] * bool(server)]
    if strangers := sorted(set(own_keys or ()) - set(addresses)):
        raise unknown("node", strangers[0], addresses)
    if out.exists() and any(out.iterdir()):
        raise FedfireError(f"{out} is not empty, and keys are never replaced; use a new folder.")
    if settings.task != FIRE_TASK:
        raise FedfireError(f"Real nodes train only on fire; simulate {settings.task} instead.")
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
        keys: dict[str, PrivateKey | str] = {name: new_key() for name in (ADMIN, *members)}
        keys |= own_keys or {}
        kit.write(admin)
        write_atomically(admin / AUTHORITY, certify_ca(authority))
        write_atomically(admin / AUTHORITY_KEY, key_to_pem(authority), PRIVATE)
        seats = {
            n: Member(key=public_text(keys[n]), address=addresses[n]) for n in sorted(addresses)
        }
        charter = Charter(
            rules=RULES_VERSION,
            settings=kit.settings,
            validators=ValidatorSet(members=seats, voters=sorted(seats)),
            admin_key=public_text(keys[ADMIN]),
            files={name: file_sha256(admin / name) for name in SHARED_FILES},
            link=link,
            every_seconds=every_seconds,
            server=Member(key=public_text(keys[SERVER]), address=server) if server else None,
        )
        write_record(admin / CHARTER, charter)
        for name, key in keys.items():
            issue(Bundle(admin), name, key, admin.with_name(name))
        if manifest and division:
            for number, name in enumerate(addresses):
                own = [*division.training[number], *division.validation[number]]
                _write_share(admin.with_name(name), own + manifest.split("test"), manifest)
        if server:
            _write_share(admin.with_name(SERVER), [], manifest)
        if start:
            opening = sign_command(Bundle(admin), AdminCommand(serial=1, action="start"))
            for name in members:
                write_atomically(admin.with_name(name) / OPENING, opening.SerializeToString())
        admin.parent.replace(out)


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


def _write_share(bundle: Path, images: list[Entry], whole: Manifest | None) -> None:
    synthetic = bool(whole and whole.synthetic)
    share = Manifest(images=images, skipped=[], warnings=[], near_duplicates=0, synthetic=synthetic)
    write_record(bundle / DATA / MANIFEST_FILE, share)
