"""Tells systemd that the watch is ready, and feeds its watchdog."""

import os
import socket
from contextlib import suppress


def notify(message: str) -> None:
    """It never waits, and does nothing outside a unit. See sd_notify(3)."""
    if address := os.environ.get("NOTIFY_SOCKET"):
        with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel:
            channel.setblocking(False)
            channel.sendto(message.encode(), "\0" + address[1:] if address[0] == "@" else address)
