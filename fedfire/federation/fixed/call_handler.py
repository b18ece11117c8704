"""The server's end of members' calls: check-ins, surveys, commands, files and ended campaigns."""

import json
import time

from google.protobuf.message import DecodeError
from pydantic import ValidationError

from fedfire.core.errors import FedfireError
from fedfire.federation.fixed.client import (
    CHECK_IN,
    ENDING,
    LARGEST_CALL,
    ORDER,
    READ,
    STAGE,
    SURVEY,
    Overview,
)
from fedfire.federation.fixed.state_store import StateStore
from fedfire.federation.members.bundle import Bundle
from fedfire.federation.members.status import Presence, Status, status_of
from fedfire.federation.rotation.consensus.node import RECENT_ROUNDS
from fedfire.federation.state import wire_pb2 as wire
from fedfire.federation.state.charter import ADMIN, SERVER
from fedfire.rounds.record import RoundRecord

_LARGEST_MEMBERS_CALL = 2**14
_SILENCE_SECONDS = 20


class HubHandler:
    def __init__(self, bundle: Bundle, store: StateStore) -> None:
        self._bundle, self._store = bundle, store
        self._heard: dict[str, tuple[float, Presence]] = {}
        self._recent: tuple[int, list[RoundRecord]] = (0, [])
        self.failure: str | None = None

    def answer(self, request: bytes) -> bytes:
        try:
            call = wire.Call.FromString(request if len(request) <= LARGEST_CALL else b"")
            is_small = call.caller == ADMIN or len(request) <= _LARGEST_MEMBERS_CALL
            key = self._store.federation().key_of(call.caller)
            if not is_small or not self._bundle.domain.is_signed(call, key):
                raise FedfireError("this key is not a member's; ask the admin to join the site.")
            return self._answer(call)
        except (DecodeError, ValidationError, ValueError, FileNotFoundError):
            raise FedfireError("the call makes no sense; install the server's release.") from None

    def obey(self, signed: wire.SignedCommand) -> None:
        state_machine = self._bundle.state_machine
        with self._store.lock:
            command = state_machine.read_command(before := self._store.federation(), signed)
            if not command or command.serial != before.control.orders + 1:
                raise FedfireError("the command is not the admin's, or is out of turn.")
            after = state_machine.execute(before, command, int(time.time()))
            if after.control.campaign > before.control.campaign and not after.control.is_training:
                self._store.conclude(after, None)  # An upgrade publishes its model.
            else:
                self._store.save(after)
        if command.upgrade:
            self._bundle.files.keep_only([before.configuration, after.configuration])

    def present(self) -> dict[str, Presence]:
        """Each node's last word, with its clock moved on to now."""
        now, campaign = time.monotonic(), self._store.federation().control.campaign
        return {
            name: own.model_copy(
                update={
                    "clock": (own.clock or 0) + now - at,
                    "campaign": campaign,
                    "model": own.model if own.campaign == campaign else None,
                }
            )
            for name, (at, own) in list(self._heard.items())
            if now - at < _SILENCE_SECONDS
        }

    def _answer(self, call: wire.Call) -> bytes:
        if call.topic == CHECK_IN:
            self._heard[call.caller] = time.monotonic(), Presence.model_validate_json(call.content)
            return self._status().model_dump_json().encode()
        if call.topic == SURVEY:
            return Overview(server=self._status(), nodes=self.present()).model_dump_json().encode()
        if call.topic == ENDING:
            return self._store.ending(int(call.content[:9]))
        if call.topic == ORDER:
            self.obey(wire.SignedCommand.FromString(call.content))
            return b""
        if call.topic == READ:
            return self._bundle.files.chunk(wire.Chunk.FromString(call.content)).SerializeToString()
        if call.topic == STAGE and call.caller == ADMIN:
            return json.dumps(
                self._bundle.files.stage(wire.Chunk.FromString(call.content))
            ).encode()
        raise ValueError(call.topic)

    def _status(self) -> Status:
        federation = self._store.federation()
        campaign, backbone = (
            federation.control.campaign,
            self._bundle.task(federation.control.upgrade).fingerprint,
        )
        if self._recent[0] != federation.state.round:
            records = self._bundle.campaign_folder(campaign).records()[-RECENT_ROUNDS:]
            self._recent = federation.state.round, records
        status = status_of(
            federation,
            Presence.of(self._bundle, campaign, ready=True, backbone=backbone),
            self._recent[1],
            node=SERVER,
            coordinator=SERVER,
            failure=self.failure,
            ended=self._store.last_ended(federation),
        )
        for name, (at, own) in list(self._heard.items()):
            if standing := status.standings.get(name):
                standing.last_contact, standing.version = time.monotonic() - at, own.versions
        return status
