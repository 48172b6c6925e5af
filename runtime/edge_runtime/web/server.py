"""The station's HTTP server, on a thread of its own so that no client can hold up a frame."""

import asyncio
import contextlib
import logging
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

from aiohttp import web

from edge_galleries.errors import InputError
from edge_runtime.line.contract import Line, Outcome
from edge_runtime.web.access import token_for
from edge_runtime.web.history import History
from edge_runtime.web.lessons import Lessons
from edge_runtime.web.metrics import Metrics
from edge_runtime.web.routes import new_application
from edge_runtime.web.settings import WebSettings
from edge_runtime.web.shelf import Shelf
from edge_runtime.web.uploads import Uploads
from edge_runtime.web.view import View

log = logging.getLogger(__name__)

MOST_CONNECTIONS = 256  # Of the usual 1,024 open files, the cameras and outputs need their share.
_IDLE_SECONDS = 75
_CLOSING_SECONDS = 1

# aiohttp logs a malformed request by quoting it, token and all. This logger belongs to no tree, and is off.
_UNHEARD = logging.Logger("aiohttp", logging.CRITICAL + 1)


class WebServer:
    """An output. Raises InputError if its address needs a token that it lacks."""

    name = "web"
    fault: str | None = None

    def __init__(self, settings: WebSettings, line: Line) -> None:
        self._settings, self._line = settings, line
        self._family, self._address = _resolve(settings)
        self._token = token_for(settings, self._address[0])
        self._shelf = Shelf() if settings.teach else None
        self._history, self._metrics = History(line.per_part, self._shelf), Metrics(line)
        self.url = ""

    def send(self, outcome: Outcome) -> None:
        self._metrics.add(outcome)
        self._history.add(outcome)

    def __enter__(self) -> "WebServer":
        with contextlib.ExitStack() as stack:
            listener = stack.enter_context(self._listen())
            inspecting, drawing = ThreadPoolExecutor(1, "upload"), stack.enter_context(ThreadPoolExecutor(1, "view"))
            stack.callback(inspecting.shutdown, wait=False)  # The other outputs' flush must not wait for an upload.
            uploads = Uploads(self._line, inspecting, self._settings.upload_mb)
            view, lessons = View(self._line, self._history), Lessons(self._line, self._shelf)
            application = new_application(self._line, self._token, uploads, lessons, self._metrics, view, drawing)

            loop = stack.enter_context(contextlib.closing(asyncio.new_event_loop()))
            thread = threading.Thread(target=loop.run_forever, name="web", daemon=True)
            thread.start()
            stack.callback(thread.join)
            stack.callback(loop.call_soon_threadsafe, loop.stop)
            serving = asyncio.run_coroutine_threadsafe(_start(application, listener), loop).result()
            stack.callback(lambda: asyncio.run_coroutine_threadsafe(_stop(*serving), loop).result())

            host, port = listener.getsockname()[:2]
            self.url = f"http://{f'[{host}]' if ':' in host else host}:{port}"
            self._close = stack.pop_all().close
        log.info("The live view is at %s/%s", self.url, " and needs the token." if self._token else "")
        return self

    def __exit__(self, *error: object) -> None:
        self._close()

    def _listen(self) -> socket.socket:
        try:
            return socket.create_server(self._address, family=self._family)
        except OSError as error:
            where, cause = f"{self._settings.host}, port {self._settings.port}", str(error.strerror).split(" (")[0]
            raise InputError(f"HTTP cannot be served on {where}: {cause}.") from None


def _resolve(settings: WebSettings) -> tuple[socket.AddressFamily, tuple]:
    """A name with both kinds of address, as localhost is, gets its IPv4 one, which every client tries."""
    try:
        found = socket.getaddrinfo(settings.host.strip("[]"), settings.port, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError):
        raise InputError("The HTTP host must be an address or a name of this computer, without a port.") from None
    family, *_, address = min(found, key=lambda each: each[0] != socket.AF_INET)
    return family, address


async def _start(application: web.Application, listener: socket.socket) -> tuple[web.AppRunner, asyncio.Server]:
    runner = web.AppRunner(
        application,
        access_log=None,
        logger=_UNHEARD,
        auto_decompress=False,
        keepalive_timeout=_IDLE_SECONDS,
        shutdown_timeout=_CLOSING_SECONDS,
    )
    await runner.setup()

    def connect() -> asyncio.Protocol:
        # The oldest gives way, so that a client that leaks connections cannot lock out the next trigger.
        assert runner.server
        for oldest in runner.server.connections[: 1 - MOST_CONNECTIONS]:
            if oldest.transport:
                oldest.transport.abort()
        return runner.server()

    return runner, await asyncio.get_running_loop().create_server(connect, sock=listener)


async def _stop(runner: web.AppRunner, server: asyncio.Server) -> None:
    server.close()
    transports = [each.transport for each in runner.server.connections] if runner.server else []
    await runner.cleanup()
    for transport in filter(None, transports):  # Closing alone would wait for a client that has stopped reading.
        transport.abort()
    left = asyncio.all_tasks() - {asyncio.current_task()}  # Such as one that waits for a refused upload's end.
    for task in left:
        task.cancel()
    await asyncio.gather(*left, return_exceptions=True)
