from flwr.app import Message, RecordDict
from flwr.clientapp import ClientApp

from fedfire.flower.grid import LocalGrid


def replies_with(contents):
    grid = LocalGrid(ClientApp(), [], {})
    return [
        Message(content, reply_to=grid.create_message(RecordDict(), "train", id, ""))
        for id, content in enumerate(contents, start=100)
    ]
