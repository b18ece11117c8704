"""Translates between the ClientApp and a fixed server of fedfire 0.1, which sends only bytes."""

import json

import numpy as np
from flwr.app import ArrayRecord, ConfigRecord, Context, Message, RecordDict
from flwr.clientapp import ClientApp

from fedfire.flower.messages import read_signed, request_content


def for_server_0_1(app: ClientApp) -> ClientApp:
    def translate(message: Message, context: Context) -> Message:
        record = message.content.config_records["fedfire"]
        request, weights = record["json"], record["bytes"]
        assert isinstance(request, bytes)
        assert isinstance(weights, bytes)
        numbers, arrays = json.loads(request), ArrayRecord([np.frombuffer(weights, "<f4")])
        message.content = request_content(arrays, numbers["round"], numbers["credited"])
        if not (update := read_signed(answer := app(message, context))):
            return answer
        content = RecordDict({"update": ConfigRecord({"bytes": update.SerializeToString()})})
        return Message(content, reply_to=message)

    translating = ClientApp()
    translating.train()(translate)
    translating.evaluate()(translate)
    return translating
