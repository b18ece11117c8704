"""The server's state on disk, which its own process and the ServerApp's both change."""

from dataclasses import replace
from pathlib import Path

from filelock import FileLock
from google.protobuf.message import DecodeError

from fedfire.core.errors import FedfireError
from fedfire.core.storage import PRIVATE_FILE, make_private_folder, sync_folder, write_atomically
from fedfire.federation.members.bundle import Bundle
from fedfire.federation.state import wire_pb2 as wire
from fedfire.federation.state.charter import AdminCommand
from fedfire.federation.state.federation_state import FederationState
from fedfire.rounds.record import RoundRecord
from fedfire.rounds.state import State

_ENDING = "ending"


class StateStore:
    """The file that holds a fixed federation's state, and the endings of its campaigns.

    Whoever changes the state holds ``lock`` from before reading it.
    """

    def __init__(self, bundle: Bundle) -> None:
        make_private_folder(bundle.state_folder)
        self.lock = FileLock(bundle.state_folder / ".ledger.lock", mode=PRIVATE_FILE)
        self._bundle = bundle
        self._path = bundle.state_folder / "ledger"
        self._upgrades = bundle.state_folder / "upgrades"
        # One value, so that no thread pairs a file's version with another's contents.
        self._cached: tuple[object, FederationState] = (None, bundle.state_machine.genesis())

    def federation(self) -> FederationState:
        cached_version, federation = self._cached
        if not self._path.exists():
            return federation
        stat = self._path.stat()
        version = (stat.st_ino, stat.st_mtime_ns)
        if version != cached_version:
            try:
                snapshot = wire.Snapshot.FromString(self._path.read_bytes())
            except DecodeError:
                raise FedfireError(f"{self._path} is damaged; restore it.") from None
            federation = restore(self._bundle, snapshot, self._path)
            self._cached = (version, federation)
        return federation

    def save(self, federation: FederationState) -> None:
        write_atomically(self._path, federation.with_voters_settled().snapshot.SerializeToString())
        sync_folder(self._path.parent)

    def conclude(self, federation: FederationState, record: RoundRecord | None) -> None:
        """The state comes last, so a kill costs only this round."""
        control = federation.control
        folder = self._bundle.campaign_folder(control.campaign)
        if record:
            folder.keep_rounds(record.round - control.began_after - 1)
            folder.append(record)
        else:
            rounds = folder.rounds_file.read_bytes() if folder.rounds_file.exists() else b""
            ending = wire.Ending(snapshot=_for_the_sites(federation).snapshot, rounds=rounds)
            write_atomically(folder.path / _ENDING, ending.SerializeToString())
        self.save(federation)

    def keep_signature(self, command: AdminCommand, signed: wire.SignedCommand) -> None:
        """Before the command takes effect. A killed attempt may have left another in its place."""
        file = self._upgrades / f"{command.serial:010}"
        if command.upgrade:
            write_atomically(file, signed.SerializeToString())
            sync_folder(self._upgrades)
        else:
            file.unlink(missing_ok=True)

    def signed_upgrades(self) -> list[bytes]:
        """Those that have taken effect, oldest first, for the sites to verify."""
        last = self.federation().control.commands
        files = sorted(self._upgrades.glob("[0-9]" * 10))
        return [file.read_bytes() for file in files if int(file.name) <= last]

    def last_ended(self, federation: FederationState) -> int:
        """0 if the last campaign that is over gave way to an upgrade, and so has no model."""
        campaign = federation.control.campaign
        if federation.control.is_training:
            campaign -= 1
        return campaign if (self._bundle.campaign_folder(campaign).path / _ENDING).exists() else 0

    def ending(self, campaign: int) -> bytes:
        return (self._bundle.campaign_folder(campaign).path / _ENDING).read_bytes()


def restore(bundle: Bundle, snapshot: wire.Snapshot, origin: Path) -> FederationState:
    """There are no blocks, so the height is the round."""
    federation = FederationState.restore(
        bundle.charter, 0, bundle.domain.federation, snapshot, origin
    )
    return replace(federation, height=federation.state.round)


def unpack_ending(bundle: Bundle, content: bytes) -> FederationState:
    """Writes the campaign's rounds into a site's bundle."""
    ending = wire.Ending.FromString(content)
    federation = restore(bundle, ending.snapshot, Path("the server's answer"))
    write_atomically(bundle.campaign_folder(federation.control.campaign).rounds_file, ending.rounds)
    return federation


def _for_the_sites(federation: FederationState) -> FederationState:
    """Only the selected model. The defense's memory would show each site's updates."""
    state = federation.state
    bare = replace(
        State.initial(state.selected_weights),
        round=state.round,
        evicted=state.evicted,
        selection=state.selection,
    )
    return replace(federation, state=bare)
