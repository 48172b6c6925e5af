"""What each path answers, and what is done for them all. docs/http.md describes them."""

import asyncio
import logging
from concurrent.futures import Executor
from functools import partial

from aiohttp import web
from aiohttp.typedefs import Handler

from edge_galleries.errors import InputError, one_line
from edge_runtime.line.contract import Line, versions_of
from edge_runtime.web.access import admit
from edge_runtime.web.answers import RefusalError, answer
from edge_runtime.web.lessons import Lessons
from edge_runtime.web.metrics import Metrics
from edge_runtime.web.page import Page
from edge_runtime.web.triggers import LARGEST_BODY, swap, trigger
from edge_runtime.web.uploads import Uploads
from edge_runtime.web.view import View

log = logging.getLogger(__name__)

_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'none'; frame-ancestors 'none'",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}


def new_application(
    line: Line, token: str | None, uploads: Uploads, lessons: Lessons, metrics: Metrics, view: View, drawer: Executor
) -> web.Application:
    page = Page()

    async def show_page(request: web.Request) -> web.Response:
        return page.response()

    async def state(request: web.Request) -> web.Response:
        have = set(request.query.get("have", "").split(","))
        return answer(await asyncio.wrap_future(drawer.submit(view.state, have)))

    async def health(request: web.Request) -> web.Response:
        now = line.health()
        fields = {"ready": now.ready, "running": now.running, "cameras": now.cameras, "outputs": now.outputs}
        return answer(fields | versions_of(line, now), 200 if now.ready else 503)

    @web.middleware
    async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            admit(request, token)
            response = await handler(request)
        except Exception as error:
            response = _refuse(request, error, page)
        for name, value in _HEADERS.items():
            response.headers.setdefault(name, value)
        return response

    application = web.Application(middlewares=[guard], client_max_size=LARGEST_BODY)
    application.add_routes(
        [
            web.get("/", show_page),
            web.get("/state", state),
            web.get("/health", health),
            web.get("/metrics", metrics.scrape),
            web.post("/trigger", partial(trigger, line), expect_handler=_not_yet),
            web.post("/inspect", uploads.inspect, expect_handler=_not_yet),
            web.post("/swap", partial(swap, line), expect_handler=_not_yet),
            web.get("/teach", lessons.open),
            web.post("/teach", lessons.teach, expect_handler=_not_yet),
        ]
    )
    return application


async def _not_yet(request: web.Request) -> None:
    """aiohttp would ask for the body before any check. The handlers ask once they want it."""


def _refuse(request: web.Request, error: Exception, page: Page) -> web.Response:
    if isinstance(error, RefusalError):
        # The page holds no data, and asks for the token.
        wants_page = error.status == 401 and request.path == "/"
        response = page.response(401) if wants_page else answer({"error": str(error)}, error.status)
        response.headers.update(error.headers or {})
        return response
    if isinstance(error, InputError):
        return answer({"error": str(error)}, 400)
    if isinstance(error, web.HTTPMethodNotAllowed):
        allowed = error.headers["Allow"]
        return answer({"error": f"This path takes only {allowed}."}, 405, {"Allow": allowed})
    if isinstance(error, web.HTTPNotFound):
        return answer({"error": "The paths are /, /trigger, /inspect, /swap, /health and /metrics."}, 404)
    if isinstance(error, ConnectionError | web.RequestPayloadError):
        return answer({"error": "The request's body is damaged or cut short."}, 400)
    log.error("Answering %s failed: %s", request.path, one_line(repr(error), 200))
    return answer({"error": "The station could not answer; its log says why."}, 500)
