"""The server's end of members' calls: check-ins, surveys, orders and finished campaigns."""

import time

from google.protobuf.message import DecodeError
from pydantic import ValidationError

from fedfire.consensus import wire_pb2 as wire
from fedfire.consensus.charter import SERVER
from fedfire.errors import FedfireError
from fedfire.federation.bundle import Bundle
from fedfire.federation.status import Presence, Status, facts_of
from fedfire.hub.client import CHECK_IN, ENDING, ORDER, SURVEY, Overview
from fedfire.hub.state_store import StateStore

_LARGEST_CALL = 4096
_SILENCE_SECONDS = 20


class HubHandler:
    def __init__(self, bundle: Bundle, store: StateStore) -> None:
        self._bundle, self._store = bundle, store
        self._heard: dict[str, tuple[float, Presence]] = {}
        self.failure: str | None = None

    def answer(self, request: bytes) -> bytes:
        try:
            call = wire.Call.FromString(request if len(request) <= _LARGEST_CALL else b"")
            if not self._bundle.domain.is_signed(
                call, self._store.federation().key_of(call.caller)
            ):
                raise FedfireError("this key is not a member's; ask the admin to join the site.")
            return self._answer(call)
        except (DecodeError, ValidationError, ValueError, FileNotFoundError):
            raise FedfireError("the call makes no sense; install the server's release.") from None

    def obey(self, signed: wire.Order) -> None:
        with self._store.lock:
            federation, order = self._store.federation(), self._bundle.rules.read_command(signed)
            if not order or order.serial != federation.control.orders + 1:
                raise FedfireError("the order is not the admin's, or is out of turn.")
            self._store.save(federation.executing(order, int(time.time())))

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
            self.obey(wire.Order.FromString(call.content))
            return b""
        raise ValueError(call.topic)

    def _status(self) -> Status:
        federation = self._store.federation()
        own = {
            **dict(Presence.of(self._bundle, federation.control.campaign, ready=True)),
            "node": SERVER,
            "abstaining": None,
            "coordinator": SERVER,
            "objections": [],
            "failure": self.failure,
        }
        return Status.model_validate(own | facts_of(federation))
