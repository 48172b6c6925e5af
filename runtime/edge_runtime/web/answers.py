"""Answers as JSON, and the error that refuses a request."""

from collections.abc import Mapping

import msgspec
from aiohttp import web


class RefusalError(Exception):
    """A request that will not be served. The message is a whole sentence that names the cause."""

    def __init__(self, status: int, message: str, headers: Mapping[str, str] | None = None) -> None:
        super().__init__(message)
        self.status, self.headers = status, headers


def answer(value: object, status: int = 200, headers: Mapping[str, str] | None = None) -> web.Response:
    body = msgspec.json.encode(value) + b"\n"
    return web.Response(body=body, status=status, headers=headers, content_type="application/json")
