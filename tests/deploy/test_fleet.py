"""The Kubernetes manifests and the alert rules, as far as they can be checked without a cluster."""

import re
import subprocess
from pathlib import Path

import kubernetes_validate
import pytest
import yaml

from edge_runtime.line.config import read_config
from mqtt_broker import program
from support import ROOT

DEPLOY = ROOT / "deploy"
OBJECTS = [each for path in sorted(DEPLOY.glob("kubernetes/*.yaml")) for each in yaml.safe_load_all(path.read_text())]
NAMED = {(each["kind"], each["metadata"]["name"]): each for each in OBJECTS}
PODS = {name: each["spec"]["template"] for (kind, name), each in NAMED.items() if kind == "Deployment"}


def under(key, value):
    """Every value of that key, at any depth."""
    if isinstance(value, dict) and key in value:
        yield value[key]
    for child in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from under(key, child)


def promtool(*arguments):
    done = subprocess.run([program("promtool"), *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_every_object_fits_the_strict_schema():
    for each in OBJECTS:
        kubernetes_validate.validate(each, "1.33", strict=True)
    misspelt = yaml.safe_load(yaml.safe_dump(NAMED["Deployment", "line-1"]).replace("livenessProbe", "liveProbe"))
    with pytest.raises(kubernetes_validate.ValidationError, match="liveProbe"):
        kubernetes_validate.validate(misspelt, "1.33", strict=True)


@pytest.mark.parametrize("name", ["line-1", "mqtt", "prometheus", "s3"])
def test_a_pod_is_confined_probed_and_found_by_its_service(name):
    pod, labels = PODS[name]["spec"], PODS[name]["metadata"]["labels"]
    assert pod["securityContext"]["runAsNonRoot"]
    assert {"livenessProbe", "readinessProbe"} <= pod["containers"][0].keys()
    assert NAMED["Service", name]["spec"]["selector"].items() <= labels.items()
    for container in (*pod["containers"], *pod.get("initContainers", ())):
        confined = {
            "allowPrivilegeEscalation": False,
            "readOnlyRootFilesystem": True,
            "capabilities": {"drop": ["ALL"]},
        }
        assert container["securityContext"] == confined
        assert {each["name"] for each in container["volumeMounts"]} <= {each["name"] for each in pod["volumes"]}
        assert not re.match(r"[^/]*[.:][^/]*/", container["image"])
        assert all(
            "valueFrom" in each for each in container.get("env", ()) if re.search("SECRET|PASSW|TOKEN", str(each))
        )


def test_what_the_pods_need_is_in_the_manifests_or_made_by_the_manual():
    manual = (ROOT / "docs/fleet.md").read_text()
    for secret in under("secretKeyRef", OBJECTS):
        assert re.search(rf"secret generic {secret['name']}\b(.|\\\n)*--from-\w+={secret['key']}=", manual), secret
    for each in under("configMap", OBJECTS):
        assert ("ConfigMap", each["name"]) in NAMED or f"configmap {each['name']} " in manual
    assert all(("PersistentVolumeClaim", name) in NAMED for name in under("claimName", OBJECTS))


def test_the_stations_line_file_needs_only_what_its_pod_gives(tmp_path, monkeypatch):
    station = PODS["line-1"]["spec"]["containers"][0]
    for each in station["env"]:
        monkeypatch.setenv(each["name"], "0123456789abcdef")
    (tmp_path / "line.yaml").write_text(NAMED["ConfigMap", "line-1"]["data"]["line.yaml"])
    line = read_config(tmp_path / "line.yaml")
    host, port = line.outputs.mqtt.address
    assert NAMED["Service", host]["spec"]["ports"] == [{"port": port}]
    assert line.serve.port == station["ports"][0]["containerPort"]


def test_prometheus_accepts_its_settings(tmp_path):
    (tmp_path / "prometheus.yml").write_text(NAMED["ConfigMap", "prometheus"]["data"]["prometheus.yml"])
    promtool("check", "config", "--syntax-only", tmp_path / "prometheus.yml")
    ((target,),) = under("targets", yaml.safe_load((tmp_path / "prometheus.yml").read_text()))
    service = NAMED["Service", target.split(":")[0]]["spec"]
    assert (service["ports"][0]["port"], service["publishNotReadyAddresses"]) == (int(target.split(":")[1]), True)


def test_each_alert_fires_when_it_should_and_only_then():
    promtool("test", "rules", Path(__file__).with_name("alert_cases.yaml"))
