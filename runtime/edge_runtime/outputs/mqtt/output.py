"""The MQTT output: results, a retained status, and triggers."""

import contextlib
import itertools
import json
import logging
import math
import sqlite3
import threading
import time
import uuid
from collections.abc import Callable
from pathlib import Path

from paho.mqtt.client import MQTTMessage

from edge_runtime.line.contract import Line, Outcome, versions_of
from edge_runtime.outputs.faults import LOSS_SHOWS_S, Faults, cause
from edge_runtime.outputs.mqtt.access import Access
from edge_runtime.outputs.mqtt.backlog import Backlog, BacklogFile
from edge_runtime.outputs.mqtt.link import Link
from edge_runtime.outputs.mqtt.messages import result_payload, result_topic
from edge_runtime.outputs.mqtt.triggers import Echo, Triggers
from edge_runtime.outputs.settings import MB, MqttSettings, locate
from edge_runtime.outputs.worker import FLUSH_S, Worker

log = logging.getLogger(__name__)

_OFFLINE = json.dumps({"online": False, "ready": False}).encode()
_RETRY_S = (0.05, 2.0)  # At first, and at most.
_STATUS_S = 0.1
_SLOW_S = 2.0


class Mqtt:
    name = "mqtt"

    def __init__(self, settings: MqttSettings, line: Line, folder: Path) -> None:
        self._settings, self._line = settings, line
        self._status, self._trigger, self._echoes = (f"{settings.topic}/{end}" for end in ("status", "trigger", "echo"))
        self._listens = settings.triggers and line.takes_requests
        self._swap = f"{settings.topic}/swap"
        self._topics = [self._trigger, self._echoes] * self._listens + [self._swap] * line.swaps_when_told
        self._access = Access(settings, folder, keep_session=self._listens)
        self._max_age = settings.max_trigger_age_ms / 1000
        self._echo, self._triggers = Echo(self._max_age, settings.settle_s), Triggers(self._max_age)
        self._backlog = Backlog(settings.backlog_mb * MB)
        self._file = BacklogFile(locate(folder, settings.backlog_file), self._backlog)
        self._run, self._sequence, self._sending = uuid.uuid4().hex[:12], itertools.count(1), threading.Lock()
        self._faults = Faults(self.name)
        self._keeper = Worker(self._keep, self._faults, f"Cannot keep the backlog in {settings.backlog_file}", 0.5)
        self._woken, self._leaving = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._stay_connected, name="mqtt", daemon=True)

    @property
    def fault(self) -> str | None:
        self._keeper.check()
        return self._faults.current

    @property
    def given_up(self) -> int:
        return self._backlog.given_up

    def send(self, outcome: Outcome) -> None:
        with self._sending:  # So that messages go in the order of their numbers.
            for shot in outcome.shots:
                payload = result_payload(shot.result, outcome.passed, self._run, next(self._sequence))
                if not self._backlog.add(result_topic(self._settings, shot.result), payload):
                    self._faults.report(
                        "loss", "The backlog is full, so the oldest results are given up.", LOSS_SHOWS_S
                    )
        self._woken.set()

    def __enter__(self) -> "Mqtt":
        with contextlib.suppress(OSError, sqlite3.OperationalError):  # The keeper meets it too, and reports it.
            self._file.load()
        self._keeper.start()
        self._thread.start()
        return self

    def __exit__(self, *error: object) -> None:
        self._leaving.set()
        self._woken.set()
        self._thread.join(FLUSH_S)
        self._keeper.stop()
        if self._backlog:
            fate = "wait for the next start" if self._file.whole else "could not all be saved"
            log.warning("Output %s: %d results did not reach the broker, and %s.", self.name, len(self._backlog), fate)

    def _keep(self) -> None:
        last = self._keeper.stopping.is_set()
        try:
            self._file.update(everything=last)
        finally:
            if last:
                self._file.close()

    def _stay_connected(self) -> None:
        pause, after_outage = _RETRY_S[0], False
        while True:
            last, began = self._leaving.is_set(), time.monotonic()
            self._echo.restart(after_outage=after_outage)
            try:
                with contextlib.closing(Link(self._backlog, self._receive, self._woken)) as link:
                    link.open(self._access, (self._status, _OFFLINE), self._topics)
                    self._serve(link)
                    self._finish(link)
                return
            except Exception as error:  # Whatever it was, a new connection is the cure.
                host, port = self._settings.address
                self._faults.report("broker", f"No connection to the broker at {host}:{port}: {cause(error)}.")
            if last:
                return
            after_outage = True
            pause = _RETRY_S[0] if time.monotonic() - began > _RETRY_S[1] else min(1.5 * pause, _RETRY_S[1])
            self._leaving.wait(pause)

    def _serve(self, link: Link) -> None:
        """Until the output is left. ConnectionError if the connection ends first."""
        status, looked = b"", -math.inf
        while not self._leaving.is_set():
            self._pump(link)
            now = time.monotonic()
            if self._listens and (echo := self._echo.due(now)):
                link.publish(self._echoes, echo)
            if now - looked >= _STATUS_S:
                looked = now
                self._judge(link, now)
                if link.waited < _SLOW_S and status != (status := self._describe(now)):
                    link.publish(self._status, status, retain=True)
            self._woken.wait(min(_STATUS_S, self._max_age / 10))

    def _finish(self, link: Link) -> None:
        self._drain(link, lambda: not self._backlog, FLUSH_S - 1.5)
        link.publish(self._status, _OFFLINE, retain=True)
        if self._drain(link, lambda: link.idle, 0.5):
            link.take_leave()

    def _drain(self, link: Link, done: Callable[[], bool], seconds: float) -> bool:
        limit = time.monotonic() + seconds
        self._pump(link)
        while not done() and self._woken.wait(limit - time.monotonic()) and time.monotonic() < limit:
            self._pump(link)
        return done()

    def _pump(self, link: Link) -> None:
        self._woken.clear()
        if refusal := link.pump():
            self._faults.report("refused", f'The broker refuses messages: "{refusal}".', LOSS_SHOWS_S)

    def _judge(self, link: Link, now: float) -> None:
        if link.waited > _SLOW_S:
            self._faults.report("broker", "The broker is not acknowledging messages.")
        elif link.denied and not self._listens:
            self._faults.report("broker", f"Switching versions needs the right to read {self._swap}.")
        elif link.denied or now - self._echo.missing_since > 2 * _SLOW_S:
            read = " and ".join(topic for topic in self._topics if topic != self._echoes)
            self._faults.report(
                "broker", f"Triggers need the right to read {read}, and to read and write {self._echoes}."
            )
        else:
            self._faults.clear("broker")

    def _describe(self, now: float) -> bytes:
        health = self._line.health()
        status = {
            "online": True,
            "ready": health.ready and (not self._listens or self._echo.vouches(now)),
            "cameras": health.cameras,
            "outputs": health.outputs,
            **versions_of(self._line, health),
            "run": self._run,
            "given_up": self.given_up,
            "repeated_triggers": self._triggers.repeats,
        }
        return json.dumps(status).encode()

    def _receive(self, message: MQTTMessage) -> bool:
        if self._leaving.is_set():
            return False  # The broker keeps it, and the next start answers it.
        now, payload = time.monotonic(), bytes(message.payload)
        if message.topic == self._echoes:
            self._echo.receive(payload, now)
        elif message.topic in self._topics and message.retain:
            log.warning("A retained message on %s is ignored. Send it without the retain flag.", message.topic)
        elif message.topic == self._swap:
            self._line.swap()
        elif message.topic == self._trigger:
            vouched = self._echo.vouches(now) and not message.dup
            if request := self._triggers.request(payload, vouched=vouched, now=time.time()):
                self._line.request(request)
        return True
