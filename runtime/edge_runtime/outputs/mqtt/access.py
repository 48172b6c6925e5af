"""What it takes to be let in by a broker: a name, a password and certificates, all checked at start."""

import hashlib
import socket
import ssl
from pathlib import Path
from typing import Any

from paho.mqtt.client import Client, MQTTv5, MQTTv311
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

from edge_galleries.errors import InputError
from edge_runtime.outputs.faults import cause
from edge_runtime.outputs.settings import MqttSettings, locate

KEEPALIVE_S = 5
SESSION_S = 86_400


class Access:
    def __init__(self, settings: MqttSettings, folder: Path, *, keep_session: bool) -> None:
        self._settings, self._keep_session = settings, keep_session
        # The same after a restart, so that the broker knows the session. Every broker takes 23 letters.
        station = hashlib.sha256(f"{socket.gethostname()} {settings.topic}".encode()).hexdigest()
        self._client_id = settings.client_id or f"surfaceedge{station[:12]}"
        self._password = _password(settings, folder)
        self._tls = _tls(settings, folder) if settings.encrypted else None

    def new_client(self) -> Client:
        client = Client(
            CallbackAPIVersion.VERSION2,
            self._client_id,
            clean_session=None if self._settings.version == 5 else not self._keep_session,
            protocol=MQTTv5 if self._settings.version == 5 else MQTTv311,
            reconnect_on_failure=False,
            manual_ack=True,
        )
        client.username_pw_set(self._settings.username, self._password)
        if self._tls:
            client.tls_set_context(self._tls)
        client.on_socket_open = _send_at_once
        return client

    def connect(self, client: Client) -> None:
        host, port = self._settings.address
        if self._settings.version == 5:
            properties = Properties(PacketTypes.CONNECT)
            properties.SessionExpiryInterval = SESSION_S if self._keep_session else 0
            client.connect(host, port, KEEPALIVE_S, clean_start=not self._keep_session, properties=properties)
        else:
            client.connect(host, port, KEEPALIVE_S)


def _send_at_once(client: Client, userdata: object, link: Any) -> None:
    link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)


def _password(settings: MqttSettings, folder: Path) -> str | None:
    if not settings.password_file:
        return settings.password
    try:
        return locate(folder, settings.password_file).read_text("utf-8-sig").rstrip("\r\n")
    except UnicodeError:
        raise InputError(f"The MQTT password file {settings.password_file} is not UTF-8 text.") from None
    except OSError as error:
        raise InputError(f"Cannot read the MQTT password file {settings.password_file}: {cause(error)}.") from None


def _tls(settings: MqttSettings, folder: Path) -> ssl.SSLContext:
    names = settings.ca_file, settings.cert_file, settings.key_file
    authority, certificate, key = (name and locate(folder, name) for name in names)
    files = settings.ca_file
    try:
        context = ssl.create_default_context(cafile=authority)
        if certificate:
            files = " and ".join(filter(None, names[1:]))
            context.load_cert_chain(certificate, key, password="")  # Without one, OpenSSL asks at the terminal.
    except ssl.SSLError:
        raise InputError(
            f"MQTT cannot use {files}: it needs PEM files, and a matching key with no passphrase."
        ) from None
    except OSError as error:
        raise InputError(f"MQTT cannot read {files}: {cause(error)}.") from None
    return context
