"""One connection to the broker. The next one starts afresh from the backlog, which keeps results in order."""

import contextlib
import math
import socket
import threading
import time
from collections import deque
from collections.abc import Callable
from typing import Any

from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.reasoncodes import ReasonCode

from edge_runtime.outputs.mqtt.access import KEEPALIVE_S, Access
from edge_runtime.outputs.mqtt.backlog import Backlog

_WINDOW = 10  # Results on their way at once. Fewer than paho allows, so that an echo never waits behind them.
_HEADER_BYTES = 10


class Link:
    """One thread calls it. paho's own thread calls `receive`, which says whether to acknowledge the message."""

    def __init__(self, backlog: Backlog, receive: Callable[[MQTTMessage], bool], woken: threading.Event) -> None:
        self._backlog, self._receive, self._woken = backlog, receive, woken
        self._accepted, self._closed = threading.Event(), threading.Event()
        self._trouble: str | None = None
        self._flying: deque[tuple[int, int | None, float]] = deque()  # Packet id, backlog number, time sent.
        self._answers: dict[int, ReasonCode] = {}
        self._next, self._largest = backlog.span.start, math.inf
        self.denied: str | None = None  # Why the broker refused the subscription.

    @property
    def idle(self) -> bool:
        return not self._flying

    @property
    def waited(self) -> float:
        """How long the oldest message has gone unacknowledged."""
        return time.monotonic() - self._flying[0][2] if self._flying else 0.0

    def open(self, access: Access, will: tuple[str, bytes], topics: list[str]) -> None:
        client = self._client = access.new_client()
        client.will_set(*will, qos=1, retain=True)
        client.on_connect, client.on_disconnect = self._on_connect, self._on_disconnect
        client.on_publish, client.on_subscribe, client.on_message = (
            self._on_publish,
            self._on_subscribe,
            self._on_message,
        )
        access.connect(client)
        client.loop_start()
        if not self._accepted.wait(KEEPALIVE_S - 1):
            raise ConnectionError("it does not answer")
        self._check()
        if topics:
            client.subscribe([(topic, 1) for topic in topics])

    def publish(self, topic: str, payload: bytes, *, retain: bool = False, number: int | None = None) -> None:
        self._flying.append((self._client.publish(topic, payload, qos=1, retain=retain).mid, number, time.monotonic()))

    def pump(self) -> str | None:
        """Releases what was acknowledged and sends more. It gives the reason if the broker refused a message."""
        refusal = None
        while self._flying and (answer := self._answers.pop(self._flying[0][0], None)) is not None:
            if (number := self._flying.popleft()[1]) is not None:
                self._backlog.release(number, refused=answer.is_failure)
            refusal = str(answer) if answer.is_failure else refusal
        self._check()
        start = max(self._next, self._backlog.span.start)
        for message in self._backlog.take(range(start, start + _WINDOW - len(self._flying))):
            if len(message.topic.encode()) + len(message.payload) + _HEADER_BYTES <= self._largest:
                self.publish(message.topic, message.payload, number=message.number)
            elif self._flying:  # The backlog is released in order.
                break
            else:  # The broker would hang up at every try, and no later result would get past it.
                self._backlog.release(message.number, refused=True)
                refusal = "Packet too large"
            self._next = message.number + 1
        return refusal

    def take_leave(self) -> None:
        self._client.disconnect()
        self._closed.wait(0.5)

    def close(self) -> None:
        """Unless it has taken leave, the broker publishes the will."""
        if isinstance(link := self._client.socket(), socket.socket):
            with contextlib.suppress(OSError):
                link.shutdown(socket.SHUT_RDWR)  # paho's thread sees it, and ends.
        del self._client  # It points back here, and holds sockets until it is collected.

    def _check(self) -> None:
        if self._trouble:
            raise ConnectionError(self._trouble)
        if self.waited > 3 * KEEPALIVE_S:
            raise ConnectionError("it does not answer")

    def _on_connect(self, client: Client, userdata: Any, flags: Any, reason: ReasonCode, properties: Any) -> None:
        if reason.is_failure:
            self._trouble = f'it says "{reason}"'
        self._largest = getattr(properties, "MaximumPacketSize", math.inf)
        self._accepted.set()

    def _on_disconnect(self, client: Client, userdata: Any, flags: Any, reason: ReasonCode, properties: Any) -> None:
        if flags.is_disconnect_packet_from_server and reason.is_failure:
            self._trouble = f'it says "{reason}"'
        early = "it hung up without an answer; check `port`, `tls`, `version` and the certificates"
        self._trouble = self._trouble or ("the connection was lost" if self._accepted.is_set() else early)
        for event in (self._accepted, self._closed, self._woken):
            event.set()

    def _on_publish(self, client: Client, userdata: Any, packet: int, reason: ReasonCode, properties: Any) -> None:
        self._answers[packet] = reason
        self._woken.set()

    def _on_subscribe(self, client: Client, userdata: Any, packet: int, reasons: list[Any], properties: Any) -> None:
        self.denied = next((str(reason) for reason in reasons if reason.is_failure), None)

    def _on_message(self, client: Client, userdata: Any, message: MQTTMessage) -> None:
        if self._receive(message):
            client.ack(message.mid, message.qos)
