import subprocess
import sys

import msgspec
import pytest

from edge_galleries.errors import InputError
from edge_runtime.outputs.opening import open_outputs
from edge_runtime.outputs.settings import FileSettings, MqttSettings, OutputSettings


@pytest.mark.parametrize(
    ("section", "cause"),
    [
        ({"host": "mqtt://line:sesame@broker"}, "`host` is a name"),
        ({"host": "broker:1883"}, "`host` is a name"),
        ({"topic": "line/#"}, "`topic` cannot"),
        ({"results": "result/{colour}"}, "fields in braces"),
        ({"results": "trigger"}, "a word of its own"),
        ({"results": "{label}"}, "a word of its own"),
        ({"password": "sesame"}, "needs a `username`"),
        ({"key_file": "key"}, "needs a `cert_file`"),
    ],
)
def test_a_wrong_mqtt_setting_is_named(section, cause):
    with pytest.raises(msgspec.ValidationError, match=cause) as error:
        msgspec.convert(section, MqttSettings)
    assert "sesame" not in str(error.value)


def test_two_outputs_cannot_share_a_file(line, tmp_path):
    with pytest.raises(InputError, match="cannot share"):
        open_outputs(OutputSettings(FileSettings("r"), FileSettings("./r")), line, tmp_path)


@pytest.mark.parametrize(("name", "module"), [("mqtt", "mqtt.output"), ("modbus", "modbus.server")])
def test_a_missing_library_says_what_to_install(output, monkeypatch, name, module):
    monkeypatch.delitem(sys.modules, f"edge_runtime.outputs.{module}", raising=False)
    for library in ("paho.mqtt.client", "pymodbus.constants"):
        monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(InputError, match=r'needs (paho|pymodbus)\. .* pip install "\.\[line\]"$'):
        output(name)


def test_protocol_libraries_are_loaded_only_when_used():
    program = "import sys, edge_runtime.outputs.opening; assert not {'paho', 'pymodbus'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", program], check=True)
