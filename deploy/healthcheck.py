"""A container's health check: exits with 0 if the station on this computer is ready. Usage: healthcheck.py [PORT]"""

import http.client
import os
import sys

station = http.client.HTTPConnection("127.0.0.1", int(sys.argv[1]) if sys.argv[1:] else 8080, timeout=4)
try:
    token = os.environ.get("SURFACE_EDGE_TOKEN", "").strip()
    station.request("GET", "/health", headers={"Authorization": f"Bearer {token}"})
    answer = station.getresponse()
except OSError as error:
    sys.exit(f"The station does not answer: {error}.")
print(answer.read().decode(), end="")
sys.exit(answer.status != 200)
