"""The one number for all that members must agree on: their messages, and a round's arithmetic."""

from fedfire.core.errors import FedfireError

PROTOCOL = 4


class OtherProtocolError(FedfireError):
    """A federation that speaks another protocol than this fedfire. Nothing is damaged."""

    def __init__(self, protocol: int) -> None:
        super().__init__(
            f"This federation speaks protocol {protocol}, and this fedfire speaks {PROTOCOL}; "
            "install the same release at every member, and keep the bundle as it is."
        )


def refuse_newer(protocol: int) -> None:
    if protocol > PROTOCOL:
        raise OtherProtocolError(protocol)
