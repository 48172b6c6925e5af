"""A line whose cameras and verdicts the test decides, with a real inspector and a real server."""

import contextlib
import http.client
import json
import threading
from concurrent.futures import Future
from dataclasses import dataclass, replace
from datetime import datetime, timezone
from email.message import Message

import numpy as np

from edge_galleries.errors import InputError
from edge_runtime.line.contract import Health, Outcome, Shot
from edge_runtime.results import Defect, SimilarDefect

TOKEN = "0123456789abcdef-secret"
MATCH = SimilarDefect(
    "old.png", "crack", 1.5, "a1", (0, 0, 4, 4), {"shift": "B", "cause": "worn die"}, ["dark", "thin"]
)
CRACK = Defect((40, 60, 30, 20), 300, [(40, 60), (69, 60), (69, 79)], "crack", 0.8, 1.4, [MATCH])


def past_picture(_):
    return stripes(), np.pad(np.ones((8, 8), np.uint8), 12)


def stripes(height=32, width=32):
    row = 128 + 100 * np.sin((np.arange(width) + 1.5) * 2 * np.pi / (7 * width / 32))
    return np.repeat(np.tile(row, (height, 1)).astype(np.uint8)[..., None], 3, axis=2)


@dataclass
class Answer:
    status: int
    headers: Message
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


class SmallLine:
    recipes = ("strict",)
    takes_requests = True
    per_part = False

    def __init__(self, inspector, cameras=("top",)):
        self.inspector, self.server = inspector, None
        self.running, self.cameras, self.outputs = True, dict.fromkeys(cameras), {}
        self.frames, self.dropped, self.shots = dict.fromkeys(cameras, 0), {}, {}
        self.requests, self.files, self.searches = [], [], 0
        self.stack = contextlib.ExitStack()  # Closing it stops the server.
        self.may_inspect = threading.Event()
        self.may_inspect.set()

    def shoot(self, camera="top", pixels=None, heats=(), **fields):
        pixels = stripes() if pixels is None else pixels
        result, insight = self.inspector.examine(pixels, camera)

        def search():
            self.searches += 1
            return insight.nearest()

        now = datetime.now(timezone.utc).isoformat(timespec="milliseconds")
        fields = {"camera": camera, "time": now, "status": "ok", "verdict": "pass", "age_ms": 40} | fields
        self.shots[camera] = Shot(replace(result, **fields), pixels, replace(insight, nearest=search, heats=heats))
        self.frames[camera] += 1
        return self.shots[camera]

    def send(self, *shots, request=None):
        outcome = Outcome(shots, request)
        self.server.send(outcome)
        return outcome

    def request(self, request):
        self.requests.append(request)
        verdict = "fail" if request.recipe == "strict" else "pass"
        shots = [self.shoot(name, part=request.part, recipe=request.recipe, verdict=verdict) for name in self.cameras]
        future = Future()
        future.set_result(self.send(*shots, request=request))
        return future

    def inspect_file(self, data, name, recipe=None, mask=None):
        if recipe not in (None, *self.recipes):
            raise InputError(f"There is no recipe {recipe!r}.")
        self.files.append(data)
        assert self.may_inspect.wait(30)
        return replace(self.inspector.inspect(data, name), recipe=recipe)

    def latest(self):
        return dict(self.shots)

    def health(self):
        return Health(self.running, dict(self.cameras), dict(self.outputs), dict(self.frames), dict(self.dropped))

    @property
    def address(self):
        return "127.0.0.1", int(self.server.url.rpartition(":")[2])

    def ask(self, path, body=None, method=None, **headers):
        connection = http.client.HTTPConnection(*self.address, timeout=30)
        try:
            headers = {name.replace("_", "-"): value for name, value in headers.items()}
            connection.request(method or ("GET" if body is None else "POST"), path, body, headers)
            response = connection.getresponse()
            return Answer(response.status, response.headers, response.read())
        finally:
            connection.close()
