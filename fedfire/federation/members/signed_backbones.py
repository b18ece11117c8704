"""The backbones that a fixed server's site may run: the admin's, and fedfire's own.

A backbone is a program for ONNX Runtime, which sees every image of the site. So the server's word
is not enough: the site checks the admin's signature on each upgrade for itself.
"""

from collections.abc import Callable, Iterable
from pathlib import Path

from fedfire.core.errors import FedfireError
from fedfire.core.storage import Record, read_record, write_record
from fedfire.federation.members.bundle import Bundle
from fedfire.federation.state import wire_pb2 as wire
from fedfire.federation.state.charter import AdminCommand, Configuration, Digest, Key
from fedfire.model.backbones.pins import TWO_STAGE_SHA256
from fedfire.training.tasks.fire_files import BACKBONE_FILE


class SignedBackbones(Record):
    """What a site has verified: the admin's present key, and the hashes of the backbones.

    It is stored, so that a key which the admin has replaced can never sign again.
    """

    admin_key: Key
    backbones: list[Digest]


class BackboneCheck:
    """A site's check of the configurations that its server announces.

    ``upgrades`` fetches the admin's signed upgrade commands, oldest first.
    """

    def __init__(
        self, bundle: Bundle, upgrades: Callable[[], Iterable[wire.SignedCommand]]
    ) -> None:
        self._bundle = bundle
        self._upgrades = upgrades
        self._accepted: set[str] = set()

    def require(self, upgrade: str | None) -> None:
        """Raises unless the site may run that upgrade's backbone."""
        if not upgrade or upgrade in self._accepted:
            return
        allowed = {*self._catch_up().backbones, TWO_STAGE_SHA256}
        if not _backbones_of(Configuration.parse(upgrade)) <= allowed:
            raise FedfireError(
                "The server names a backbone that the admin has not signed, and this site will "
                "not run it; ask the admin to check the server, and to upgrade again."
            )
        self._accepted.add(upgrade)

    def _catch_up(self) -> SignedBackbones:
        before = read_signed_backbones(self._bundle)
        admin_key = before.admin_key
        backbones = set(before.backbones)
        for signed in self._upgrades():
            if self._bundle.domain.is_signed(signed, admin_key):
                upgrade = AdminCommand.model_validate_json(signed.content).upgrade
                if upgrade:
                    configuration = Configuration.parse(upgrade)
                    admin_key = configuration.admin_key
                    backbones |= _backbones_of(configuration)

        after = SignedBackbones(admin_key=admin_key, backbones=sorted(backbones))
        if after != before:
            write_record(signed_backbones_file(self._bundle), after)
        return after


def signed_backbones_file(bundle: Bundle) -> Path:
    return bundle.state_folder / "signed-backbones.json"


def read_signed_backbones(bundle: Bundle) -> SignedBackbones:
    file = signed_backbones_file(bundle)
    if file.exists():
        return read_record(file, SignedBackbones)
    founding = sorted(_backbones_of(bundle.charter.configuration))
    return SignedBackbones(admin_key=bundle.charter.admin_key, backbones=founding)


def _backbones_of(configuration: Configuration) -> set[str]:
    """Some file systems ignore case."""
    files = configuration.files
    return {digest for name, digest in files.items() if name.casefold() == BACKBONE_FILE}
