"""Goes on from a rotating federation's last commit, under a new charter with the same keys."""

import logging
import tempfile
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

import grpc
from google.protobuf.message import DecodeError

from fedfire.core.errors import FedfireError, unknown
from fedfire.core.storage import write_atomically, write_record
from fedfire.federation.members.bundle import Bundle
from fedfire.federation.members.shared_files import GENESIS
from fedfire.federation.rotation.admin import PeerAdminClient
from fedfire.federation.rotation.client import LARGEST_PIECE, PeerClient
from fedfire.federation.state.block_store import BlockStore
from fedfire.federation.rotation.consensus.block_sync import serve_history
from fedfire.federation.state.commits import advance, sync_state
from fedfire.federation.state import wire_pb2 as wire
from fedfire.federation.state.chain import FederationState
from fedfire.federation.state.charter import Charter
from fedfire.federation.state.protocol import PROTOCOL
from fedfire.federation.state.signing import sha256
from fedfire.federation.state.state_machine import StateMachine
from fedfire.rounds.state import State
from fedfire.training.runs.folder import CHARTER

_FETCH_SECONDS = 600

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class LastCommit:
    """``intact`` is the last training state that was finite, if the history holds one."""

    federation: FederationState
    intact: State | None


def recover(
    admin: Bundle,
    out: Path,
    lost: Collection[str],
    copies: Sequence[Path],
    routes: Mapping[str, str],
) -> FederationState:
    """Writes the files that every remaining bundle needs. ``copies`` are nodes' bundles."""
    admin.require_admin()
    if admin.charter.server:
        raise FedfireError("A fixed server needs no quorum; revoke the lost sites instead.")
    if out.exists() and any(out.iterdir()):
        raise FedfireError(f"{out} is not empty; use a new folder.")
    histories = map(_stored, copies) if copies else _served(admin, routes)
    commits = [last for history in histories if (last := last_commit(admin.state_machine, history))]
    checkpoint = admin.checkpoint()
    if not commits or (
        checkpoint and all(c.federation.height < checkpoint.height for c in commits)
    ):
        raise FedfireError(
            "No node has given its history; start one, or name a copy of its bundle with --from."
        )
    newest = max(commits, key=lambda last: (last.federation.height, bool(last.intact)))
    charter, genesis = refound(newest, lost)
    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=out.parent, prefix=".") as scratch:
        write_atomically(Path(scratch, "out", GENESIS), genesis)
        write_record(Path(scratch, "out", CHARTER), charter)
        Path(scratch, "out").replace(out)
    return FederationState.restore(charter, 0, b"", wire.Snapshot.FromString(genesis), out)


def refound(last: LastCommit, lost: Collection[str]) -> tuple[Charter, bytes]:
    """A new charter names a new federation, so no vote of the old one counts in it."""
    federation = last.federation
    if strangers := sorted(set(lost) - set(federation.validators.members)):
        raise unknown("node", strangers[0], federation.validators.members)
    if not federation.validators.members.keys() - set(lost):
        raise FedfireError("At least one member must remain.")
    if not last.intact:
        raise FedfireError(
            "No stored state has a finite model; found a new federation, and give it a finished "
            "campaign with `fedfire federation upgrade --model`."
        )
    state = replace(last.intact, evicted=federation.state.evicted, round=federation.state.round)
    charter = federation.charter.model_copy(update={"protocol": PROTOCOL})
    charter = Charter.model_validate(dict(charter) | {"genesis": None})
    federation = replace(federation, charter=charter, state=state)
    federation = federation.changing(learners={}, accountable_from={})
    for name in lost:
        federation = federation.revoking(name)
    federation = federation.with_voters_settled()
    genesis = federation.snapshot.SerializeToString()
    changes = {
        "validators": federation.validators,
        "admin_key": federation.configuration.admin_key,
        "genesis": sha256(genesis).hex(),
        "succeeds": federation.head.hex(),
    }
    return Charter.model_validate(dict(charter) | changes), genesis


def last_commit(state_machine: StateMachine, pieces: Iterable[wire.Piece]) -> LastCommit | None:
    """As far as the history can be verified, if it has anything."""
    federation, light_blocks, snapshot = state_machine.genesis(), list[wire.Commit](), bytearray()
    intact: State | None = federation.state
    try:
        for piece in pieces:
            part = piece.WhichOneof("part")
            if part == "commit":
                federation = advance(state_machine, federation, piece.commit).federation
            elif part == "light_block":
                light_blocks.append(piece.light_block)
            elif part == "snapshot" and len(snapshot) < LARGEST_PIECE:
                snapshot += piece.snapshot
            else:
                content, intact = wire.Snapshot.FromString(bytes(snapshot)), None
                federation = sync_state(state_machine.domain, federation, light_blocks, content)
            if part in ("commit", None):
                intact = _intact(federation.state) or intact
    except (grpc.RpcError, FedfireError, DecodeError, OSError) as error:
        log.warning("A history ends after block %d: %.200s", federation.height, error)
        if not federation.height:
            return None
    return LastCommit(federation, intact)


def _intact(state: State) -> State | None:
    if state.is_finite:
        return state
    selected = replace(State.initial(state.selected_weights), rotation=state.rotation)
    return selected if state.best is not None and selected.is_finite else None


def _stored(copy: Path) -> Iterator[wire.Piece]:
    store: BlockStore = Bundle(copy).block_store
    return serve_history(store, 0)


def _served(admin: Bundle, routes: Mapping[str, str]) -> Iterator[Iterator[wire.Piece]]:
    client = PeerAdminClient(admin, routes)
    for name, status in client.survey().items():
        if status:
            with closing(PeerClient(admin, name, client.addresses[name], LARGEST_PIECE)) as peer:
                yield peer.fetch(0, _FETCH_SECONDS)
