"""A real S3 server, seaweedfs, on loopback."""

import json
import os
import subprocess
import time
import urllib.request
from pathlib import Path

from mqtt_broker import free_port, listens, program, wait_for

ACCESS_KEY, SECRET_KEY = "station", "not-for-any-log"
_ASSIGN = "dir/assign?collection=bundles"


class S3Server:
    """Runs inside a `with` block, and keeps its objects when it is stopped and started again.

    A command reaches the bucket `url` with the variables `env`.
    """

    url = "s3://bundles"

    def __init__(self, folder):
        self.folder, self.process, self._filled = Path(folder), None, False
        self.folder.mkdir(parents=True, exist_ok=True)
        names = [f"{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")]
        ports = set()
        while len(ports) < len(names):
            ports.add(free_port())
        self._ports = dict(zip(names, ports, strict=True))
        self.endpoint = f"http://127.0.0.1:{self._ports['s3.port']}"
        self.env = {
            "AWS_ENDPOINT_URL": self.endpoint,
            "AWS_ACCESS_KEY_ID": ACCESS_KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET_KEY,
        }
        credentials = [{"accessKey": ACCESS_KEY, "secretKey": SECRET_KEY}]
        identities = [{"name": "station", "credentials": credentials, "actions": ["Admin", "Read", "Write", "List"]}]
        (self.folder / "s3.json").write_text(json.dumps({"identities": identities}))

    def start(self):
        """Returns once it can store objects, which is 15 idle seconds after `launch`."""
        if not self.process:
            self.launch()
        try:
            wait_for(self._ready, 120)
        except BaseException:
            self.stop()
            raise

    def launch(self):
        options = {
            "dir": ".",
            "ip": "127.0.0.1",
            "ip.bind": "127.0.0.1",
            "master.telemetry": "false",
            "master.volumeSizeLimitMB": 512,
            "volume.max": 100,
            "volume.minFreeSpace": 0,
            "volume.preStopSeconds": 0,
            "filer": "true",
            "filer.localSocket": "filer.sock",
            "s3": "true",
            "s3.config": "s3.json",
            "s3.localSocket": "s3.sock",
            "s3.port.iceberg": 0,
            **self._ports,
        }
        arguments = [program("weed"), "-logtostderr", "server", *(f"-{key}={value}" for key, value in options.items())]
        env = {**os.environ, "WEED_MASTER_VOLUME_GROWTH_COPY_1": "1"}  # It waits 15 s before it makes a second volume.
        with (self.folder / "log").open("ab") as log:
            self.process = subprocess.Popen(arguments, cwd=self.folder, env=env, stdout=log, stderr=log)

    def stop(self):
        if self.process:
            self.process.kill()
            self.process.wait(30)
            self.process = None
            for port in self._ports.values():  # No option moves these.
                for path in Path("/tmp").glob(f"seaweedfs-*-grpc-{port}.sock"):
                    path.unlink()

    def _ready(self):
        assert self.process.poll() is None, (self.folder / "log").read_text()
        if not self._filled:  # This makes the bucket and its volume.
            self._filled = self._asks("filer.port", "PUT", "buckets/bundles/ready", b"ready" * 1000)
        return self._filled and listens(self._ports["s3.port"]) and self._asks("master.port", "GET", _ASSIGN)

    def _asks(self, port, method, path, data=None):
        request = urllib.request.Request(f"http://127.0.0.1:{self._ports[port]}/{path}", data, method=method)
        try:
            urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=30).close()
        except OSError:
            time.sleep(0.1)
            return False
        return True

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *error):
        self.stop()
