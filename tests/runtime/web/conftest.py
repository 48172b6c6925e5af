import contextlib

import pytest

from edge_runtime import Inspector
from edge_runtime.web.server import WebServer
from edge_runtime.web.settings import TOKEN_VARIABLE, WebSettings
from runtime.web.small_line import SmallLine
from support import ROOT


@pytest.fixture(scope="session")
def tiny_inspector(shared_cache):
    return Inspector(ROOT / "tests/stored/format-1/bundle", engine="onnxruntime")


@pytest.fixture
def serve(tiny_inspector, monkeypatch):
    monkeypatch.delenv(TOKEN_VARIABLE, raising=False)
    with contextlib.ExitStack() as stack:

        def start(cameras=("top",), per_part=False, **settings):
            line = SmallLine(tiny_inspector, cameras)
            line.per_part = per_part
            line.server = line.stack.enter_context(WebServer(WebSettings(**{"port": 0} | settings), line))
            stack.enter_context(line.stack)
            stack.callback(line.may_inspect.set)
            return line

        yield start


@pytest.fixture
def line(serve):
    return serve()
