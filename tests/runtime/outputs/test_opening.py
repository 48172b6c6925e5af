import json
import subprocess
import sys

import msgspec
import numpy as np
import pytest

from edge_galleries.errors import InputError
from edge_runtime.outputs.mqtt.messages import result_topic
from edge_runtime.outputs.opening import open_outputs
from edge_runtime.outputs.settings import FileSettings, MqttSettings, OutputSettings
from edge_runtime.results import Defect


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


def test_a_defect_names_its_topic_and_its_saved_image(line, output, tmp_path):
    defects, settings = [Defect((1, 2, 3, 4), 9, [(1, 2)], "a/b")], MqttSettings(results="result/{defect}")
    topics = [result_topic(settings, line.result(defects=each)) for each in (defects, [])]
    assert topics == ["surface-edge/result/a%2Fb", "surface-edge/result/-"]
    with output("rejects", min_free_mb=0):
        line.emit(np.zeros((16, 16), np.uint8), verdict="fail", defects=defects)
    (saved,) = tmp_path.glob("rejects/*_steel_a-b_*.json")
    assert json.loads(saved.read_text())["defects"][0]["outline"] == [[1, 2]]
