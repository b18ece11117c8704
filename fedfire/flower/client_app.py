"""The ClientApp. Around its training lie, from the outside in: signing, compression, any mods."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

from flwr.app import Context, Message, RecordDict
from flwr.clientapp import ClientApp
from flwr.clientapp.typing import ClientAppCallable, Mod

from fedfire.core.errors import FedfireError
from fedfire.flower.grid import LocalGrid
from fedfire.flower.messages import (
    ARRAYS,
    NodeCount,
    Readiness,
    SignedReply,
    failure_in,
    from_arrays,
    metadata_content,
    read_reply,
    read_request,
    read_signed,
    reply_content,
    request_content,
    signed_content,
    to_arrays,
)
from fedfire.flower.remote import has_own_data, receive_task
from fedfire.rounds.client import Client
from fedfire.rounds.messages import EvaluateMetadata, TrainReply, TrainRequest


class Signer(Protocol):
    """What vouches for a member's replies, and chooses the requests that it believes."""

    def trusted(self, phase: str, request: TrainRequest) -> TrainRequest:
        """What to work on when asked for this."""

    def sign(self, phase: str, request: TrainRequest, reply: TrainReply) -> SignedReply: ...


@dataclass(frozen=True)
class Participant:
    """A node's client, with a signer if the node is a member of a federation."""

    client: Client
    signer: Signer | None = None


def create_client_app(
    open_participant: Callable[[Context], Participant], mods: Sequence[Mod] = ()
) -> ClientApp:
    """``mods`` see the model that a training round sends, and the weights trained from it."""
    app = ClientApp()

    def signing_mod(message: Message, context: Context, call_next: ClientAppCallable) -> Message:
        participant = open_participant(context)
        signer = participant.signer
        if not signer:
            return call_next(message, context)

        phase = message.metadata.message_type
        received = read_request(message)
        request = signer.trusted(phase, received)
        if request is not received:
            arrays = to_arrays(request.weights, participant.client.task.network.layout)
            message.content = request_content(arrays, request.round, request.credited)

        answer = call_next(message, context)
        if answer.has_error():
            return answer

        reply = read_reply(answer)
        if not isinstance(reply, TrainReply):
            reply = TrainReply()  # An abstention is signed too.
        update = signer.sign(phase, request, reply)
        return Message(signed_content(update), reply_to=message)

    def compression_mod(
        message: Message, context: Context, call_next: ClientAppCallable
    ) -> Message:
        client = open_participant(context).client
        request = read_request(message)
        if not client.has_update():
            return Message(RecordDict(), reply_to=message)

        answer = call_next(message, context)
        if answer.has_error():
            return answer

        payload = client.compress(request, from_arrays(answer.content.array_records[ARRAYS]))
        reply = read_reply(answer)
        if payload is None or not isinstance(reply, TrainReply):
            return Message(RecordDict(), reply_to=message)
        return Message(reply_content(replace(reply, payload=payload)), reply_to=message)

    @app.train(mods=[signing_mod, compression_mod, *mods])
    def train(message: Message, context: Context) -> Message:
        client = open_participant(context).client
        weights, metadata = client.train(read_request(message))
        content = metadata_content(metadata)
        content[ARRAYS] = to_arrays(weights, client.task.network.layout)
        return Message(content, reply_to=message)

    @app.evaluate(mods=[signing_mod])
    def evaluate(message: Message, context: Context) -> Message:
        rates = open_participant(context).client.validate(read_request(message))
        return Message(metadata_content(EvaluateMetadata(validation=rates)), reply_to=message)

    @app.query("count")
    def count(message: Message, context: Context) -> Message:
        config = context.node_config
        nodes = None if has_own_data(config) else int(config["num-partitions"])
        return Message(metadata_content(NodeCount(nodes=nodes)), reply_to=message)

    @app.query("prepare")
    def prepare(message: Message, context: Context) -> Message:
        if has_own_data(context.node_config):
            receive_task(message, context)
        client = open_participant(context).client
        readiness = Readiness(
            name=client.name, examples=client.reported_examples, backbone=client.task.fingerprint
        )
        return Message(metadata_content(readiness), reply_to=message)

    return app


def local_update(participant: Participant, phase: str, request: TrainRequest) -> SignedReply:
    """Runs the app in this process, as a peer does."""
    grid = LocalGrid(create_client_app(lambda _: participant), [{}], {})
    arrays = to_arrays(request.weights, participant.client.task.network.layout)
    content = request_content(arrays, request.round, request.credited)
    message = grid.create_message(content, phase, grid.get_node_ids()[0], "")
    (reply,) = grid.send_and_receive([message])
    update = read_signed(reply)
    if not update:
        raise FedfireError(f"This node has no update ({failure_in(reply)}).")
    return update
