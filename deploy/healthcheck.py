"""A container's health check: exits with 0 if the station on this computer is ready."""

import argparse
import http.client
import json
import os
import sys

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("port", type=int, nargs="?", default=8080)
parser.add_argument("--running", action="store_true", help="pass with a lost camera too, which no restart would mend")
asked = parser.parse_args()

station = http.client.HTTPConnection("127.0.0.1", asked.port, timeout=4)
try:
    token = os.environ.get("SURFACE_EDGE_TOKEN", "").strip()
    station.request("GET", "/health", headers={"Authorization": f"Bearer {token}"})
    answer = station.getresponse()
except OSError as error:
    sys.exit(f"The station does not answer: {error}.")
print(health := answer.read().decode(), end="")
sys.exit(not json.loads(health).get("running" if asked.running else "ready"))
