"""Makes a federation: a bundle for its admin, and one for each node."""

import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Literal

from fedfire.core.errors import FedfireError, unknown
from fedfire.core.storage import file_sha256, write_atomically, write_record
from fedfire.federation.admin.client import sign_command
from fedfire.federation.members.bundle import AUTHORITY, AUTHORITY_KEY, DATA, OPENING, Bundle
from fedfire.federation.members.joining import (
    PRIVATE,
    check_seats,
    issue,
    public_text,
)
from fedfire.federation.members.pki import certify_ca, key_to_pem
from fedfire.federation.state.charter import (
    ADMIN,
    SERVER,
    AdminCommand,
    Charter,
    Member,
    ValidatorSet,
)
from fedfire.federation.state.protocol import PROTOCOL
from fedfire.federation.state.signing import PrivateKey, new_key
from fedfire.training.runs.folder import CHARTER
from fedfire.training.settings.experiment import Experiment
from fedfire.training.tasks import create_task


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
    trial = create_task(settings, dataset=dataset)
    if not trial.makes_detector:
        raise trial.only_simulated()
    settings.refuse_what_sites_decide()
    task = trial
    if public_images:
        task = create_task(settings.model_copy(update={"seed_images": public_images}))

    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=out.parent, prefix=".") as scratch:
        admin, authority = Path(scratch, "out", ADMIN), new_key()
        keys: dict[str, PrivateKey | str] = {name: new_key() for name in (ADMIN, *members)}
        keys |= own_keys or {}
        shared = task.write(admin)
        write_atomically(admin / AUTHORITY, certify_ca(authority))
        write_atomically(admin / AUTHORITY_KEY, key_to_pem(authority), PRIVATE)
        seats = {
            n: Member(key=public_text(keys[n]), address=addresses[n]) for n in sorted(addresses)
        }
        charter = Charter(
            protocol=PROTOCOL,
            settings=settings.without_paths(),
            validators=ValidatorSet(members=seats, voters=sorted(seats)),
            admin_key=public_text(keys[ADMIN]),
            files={name: file_sha256(admin / name) for name in (*shared, AUTHORITY)},
            link=link,
            every_seconds=every_seconds,
            server=Member(key=public_text(keys[SERVER]), address=server) if server else None,
        )
        write_record(admin / CHARTER, charter)
        for name, key in keys.items():
            issue(Bundle(admin), name, key, admin.with_name(name))
        for number, name in enumerate(addresses if dataset else ()):
            trial.write_partition(number, admin.with_name(name) / DATA)
        if server:
            trial.write_partition(None, admin.with_name(SERVER) / DATA)
        if start:
            opening = sign_command(Bundle(admin), AdminCommand(serial=1, action="start"))
            for name in members:
                write_atomically(admin.with_name(name) / OPENING, opening.SerializeToString())
        admin.parent.replace(out)
