"""The one number for all that members must agree on: their messages, and a round's arithmetic."""

from fedfire.core.errors import FedfireError

PROTOCOL = 4


class OtherProtocolError(FedfireError):
    """A bundle or a message that this fedfire cannot use until a person acts. It is not damaged."""


def refuse_newer(protocol: int) -> None:
    if protocol > PROTOCOL:
        raise OtherProtocolError(
            f"This federation speaks protocol {protocol}, and this fedfire speaks {PROTOCOL}; "
            "upgrade fedfire, and keep the bundle as it is."
        )
