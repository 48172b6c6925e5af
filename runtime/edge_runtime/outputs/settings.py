"""The `outputs` section of line.yaml. docs/outputs.md describes each key."""

import os
import re
from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta, Struct

MB = 1_000_000
TOPIC_FIELDS = ("camera", "defect", "label", "part", "recipe", "status", "verdict")

Text = Annotated[str, Meta(min_length=1, max_length=1000, pattern=r"\A[^\x00]*\Z")]
Port = Annotated[int, Meta(ge=1, le=65535)]
Megabytes = Annotated[float, Meta(gt=0, le=1e9)]
PlcNumber = Annotated[int, Meta(ge=1, le=32767)]  # It fits a signed register too.


class _Section(Struct, frozen=True, forbid_unknown_fields=True):
    pass


class FileSettings(_Section, frozen=True):
    path: Text
    rotate_mb: Megabytes = 100
    keep: Annotated[int, Meta(ge=1)] | None = None  # Rotated files. They are records, so all stay unless asked.


class MqttSettings(_Section, frozen=True):
    host: Text = "127.0.0.1"
    port: Port | None = None  # 1883, or 8883 with TLS.
    topic: Text = "surface-edge"
    results: Text = "result/{camera}"
    version: Literal[3, 5] = 5
    client_id: Text | None = None
    username: Text | None = None
    password: Text | None = None
    password_file: Text | None = None
    tls: bool = False
    ca_file: Text | None = None
    cert_file: Text | None = None
    key_file: Text | None = None
    backlog_mb: Annotated[float, Meta(gt=0, le=1000)] = 50
    backlog_file: Text = "mqtt-backlog.sqlite"
    triggers: bool = True
    max_trigger_age_ms: Annotated[float, Meta(ge=50, le=3_600_000)] = 500
    settle_s: Annotated[float, Meta(ge=0, le=3600)] = 3

    def __post_init__(self) -> None:
        if re.search(r"[/@\s]", self.host) or self.host.count(":") == 1:
            raise ValueError("`host` is a name or an address alone; the port, user and TLS have keys of their own")
        if re.search(r"\A[$/]|/\Z|[+#{}\x00-\x1f\x7f-\x9f]", self.topic):
            raise ValueError("`topic` cannot hold + # { or }, start with $ or /, or end with /")
        fixed = re.sub(rf"\{{({'|'.join(TOPIC_FIELDS)})\}}", "", self.results)
        if re.search(r"[+#{}\x00-\x1f\x7f-\x9f]", fixed):
            raise ValueError(f"`results` cannot hold + or #, and its fields in braces are {', '.join(TOPIC_FIELDS)}")
        if self.results.split("/")[0] in ("", "echo", "status", "swap", "trigger") or self.results.startswith("{"):
            raise ValueError("`results` must start with a word of its own, as result/{camera} does")
        if self.password and self.password_file:
            raise ValueError("give `password` or `password_file`, not both")
        if (self.password or self.password_file) and not self.username:
            raise ValueError("a password needs a `username`")
        if self.key_file and not self.cert_file:
            raise ValueError("`key_file` needs a `cert_file`")

    @property
    def encrypted(self) -> bool:
        return self.tls or bool(self.ca_file or self.cert_file)

    @property
    def address(self) -> tuple[str, int]:
        return self.host, self.port or (8883 if self.encrypted else 1883)

    def __repr__(self) -> str:
        return f"MqttSettings(host={self.host!r}, topic={self.topic!r})"  # Never the password.


class Numbers(_Section, frozen=True):
    """What a PLC reads in place of each name."""

    labels: dict[str, PlcNumber] = {}
    grades: dict[str, PlcNumber] = {}

    def __post_init__(self) -> None:
        for numbers in (self.labels, self.grades):
            owners: dict[int, str] = {}
            for name, number in numbers.items():
                if owners.setdefault(number, name) != name:
                    raise ValueError(f"{owners[number]} and {name} both have the number {number}")


class ModbusSettings(_Section, frozen=True):
    host: Text = "127.0.0.1"
    port: Port = 5020  # The standard 502 needs privileges.
    hold_ms: Annotated[float, Meta(gt=0, le=86_400_000)] = 1000
    max_age_ms: Annotated[float, Meta(gt=0, le=86_400_000)] = 2000
    triggers: bool = True
    numbers: Numbers | None = None  # With these, the file is not used.
    numbers_file: Text = "plc-numbers.yaml"


class RejectSettings(_Section, frozen=True):
    folder: Text = "rejects"
    quota_mb: Megabytes = 1000
    min_free_mb: Annotated[float, Meta(ge=0, le=1e9)] = 500
    format: Literal["jpg", "png"] = "jpg"
    cpu_percent: Annotated[float, Meta(ge=1, le=100)] = 5


class OutputSettings(_Section, frozen=True):
    jsonl: FileSettings | None = None
    csv: FileSettings | None = None
    mqtt: MqttSettings | None = None
    modbus: ModbusSettings | None = None
    rejects: RejectSettings | None = None


def locate(folder: Path, name: str) -> Path:
    """A path as line.yaml gives it, which may start with ~."""
    return (folder / os.path.expanduser(name)).resolve()  # noqa: PTH111 (Path.expanduser raises for an unknown user.)
