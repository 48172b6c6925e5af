"""Telling systemd how a Type=notify service is doing. See sd_notify(3)."""

import contextlib
import os
import socket


def notify(state: str) -> None:
    """Does nothing outside such a service, and never waits."""
    if address := os.environ.get("NOTIFY_SOCKET"):
        with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel:
            channel.setblocking(False)
            channel.sendto(state.encode(), "\0" + address[1:] if address.startswith("@") else address)
