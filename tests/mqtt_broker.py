"""A real mosquitto on loopback, and a client that collects what a station publishes."""

import getpass
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
import uuid
from pathlib import Path

from paho.mqtt.client import CallbackAPIVersion, Client


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_for(condition, seconds=30):
    """The first true value of `condition()`."""
    limit = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < limit, "It never happened."
        time.sleep(0.005)
    return value


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def program(name):
    """Debian puts mosquitto in sbin, which is not on every user's PATH."""
    found = shutil.which(
        name, path=os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path(), "/usr/sbin"])
    )
    assert found, f"{name} is not installed; see .ci/run"
    return found


class Broker:
    """Runs inside a `with` block, and keeps its sessions when it is stopped and started again.

    `lines` are added to its configuration. With `users`, a dict of passwords, it lets in nobody else.
    """

    def __init__(self, folder, *lines, users=None):
        self.folder, self.port, self.process = Path(folder), free_port(), None
        self.folder.mkdir(parents=True, exist_ok=True)
        settings = [
            f"user {getpass.getuser()}",  # Started by root, it would become a user who cannot read the folder.
            "persistence true",
            f"persistence_location {self.folder}/",
            "max_queued_messages 100000",
            "set_tcp_nodelay true",
            f"allow_anonymous {str(not users).lower()}",
            f"listener {self.port} 127.0.0.1",
            *lines,
        ]
        if users:
            passwords = self.folder / "passwords"
            passwords.write_text("".join(f"{name}:{password}\n" for name, password in users.items()))
            subprocess.run([program("mosquitto_passwd"), "-U", passwords], check=True, capture_output=True)
            settings.append(f"password_file {passwords}")
        (self.folder / "mosquitto.conf").write_text("\n".join(settings) + "\n")

    def start(self):
        with (self.folder / "log").open("ab") as log:
            self.process = subprocess.Popen([program("mosquitto"), "-c", self.folder / "mosquitto.conf"], stderr=log)
        wait_for(self._listening)

    def stop(self):
        if self.process:
            self.thaw()
            self.process.terminate()
            self.process.wait(30)
            self.process = None

    def restart(self):
        self.stop()
        self.start()

    def freeze(self):
        self.process.send_signal(signal.SIGSTOP)

    def thaw(self):
        self.process.send_signal(signal.SIGCONT)

    def _listening(self):
        assert self.process.poll() is None, (self.folder / "log").read_text()
        return listens(self.port)

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *error):
        self.stop()


class Peer:
    """The factory's end. It reconnects, and the broker keeps its messages while it is away."""

    def __init__(self, broker, topic="surface-edge"):
        self.topic, self.messages, self.statuses, self.topics = topic, [], [], []
        self._port, self._subscribed = broker.port, False
        self.client = Client(CallbackAPIVersion.VERSION2, uuid.uuid4().hex, clean_session=False)
        self.client.reconnect_delay_set(0.05, 0.05)
        self.client.on_socket_open = lambda _, __, sock: sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.client.on_subscribe = lambda *_: setattr(self, "_subscribed", True)
        self.client.on_message = self._receive

    @property
    def results(self):
        """In order of arrival, without the repeats that QoS 1 allows."""
        return list({(each["run"], each["sequence"]): each for each in list(self.messages)}.values())

    @property
    def status(self):
        return self.statuses[-1] if self.statuses else {}

    def trigger(self, payload=None, retain=False, **fields):
        payload = json.dumps(fields) if payload is None else payload
        return self.client.publish(f"{self.topic}/trigger", payload, qos=1, retain=retain)

    def _receive(self, client, userdata, message):
        if message.topic == f"{self.topic}/status":
            self.statuses.append(json.loads(message.payload))
        else:
            self.topics.append(message.topic)
            self.messages.append(json.loads(message.payload))

    def __enter__(self):
        self.client.connect("127.0.0.1", self._port)
        self.client.subscribe([(f"{self.topic}/result/#", 1), (f"{self.topic}/status", 1)])
        self.client.loop_start()
        wait_for(lambda: self._subscribed)
        return self

    def __exit__(self, *error):
        self.client.disconnect()
        self.client.loop_stop()
