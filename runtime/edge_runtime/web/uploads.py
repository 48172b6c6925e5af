"""POST /inspect"""

import asyncio
import re
import warnings
from concurrent.futures import Executor

from aiohttp import BodyPartReader, HttpVersion11, StreamReader, web
from aiohttp.http import HttpProcessingError

from edge_galleries.errors import InputError
from edge_runtime.inputs.names import as_text
from edge_runtime.line.contract import Line
from edge_runtime.web.answers import RefusalError, answer

MOST_AT_ONCE = 4  # Being received or waiting their turn. With the size limit, this bounds their memory.
ARRIVAL_SECONDS = 30.0
_FIELDS = ("recipe", "name")
_MOST_PARTS = 8
_LONGEST_FIELD = 1024
_FORM_BYTES = 16_384  # Allowed for a form's own lines, so that the limit is on the image however it is sent.
_CHUNK = 1 << 18


class Uploads:
    """`worker` has one thread, so that uploads take turns with the line's frames and cannot crowd them out."""

    def __init__(self, line: Line, worker: Executor, limit_mb: float) -> None:
        self._line, self._worker, self._limit = line, worker, round(limit_mb * 1e6)
        self._under_way = 0
        # Each damaged header would be printed as it came, and remembered for ever.
        warnings.filterwarnings("ignore", category=RuntimeWarning, module="aiohttp.multipart")

    async def inspect(self, request: web.Request) -> web.Response:
        self._check_size((request.content_length or 0) - _FORM_BYTES)
        if request.headers.get("Content-Encoding", "identity").lower() != "identity":
            raise RefusalError(415, "Send the image as it is, without a Content-Encoding.")
        if self._under_way >= MOST_AT_ONCE:
            raise RefusalError(503, f"{MOST_AT_ONCE} uploads are under way; try again.", {"Retry-After": "1"})
        self._under_way += 1
        try:
            data, mask, fields = await asyncio.wait_for(self._receive(request), ARRIVAL_SECONDS)
            name = as_text(re.split(r"[/\\]", fields.get("name", ""))[-1])[-200:] or "upload"
            inspecting = self._worker.submit(self._line.inspect_file, data, name, fields.get("recipe") or None, mask)
            result = await asyncio.wrap_future(inspecting)
        except asyncio.TimeoutError:
            raise RefusalError(408, f"The image did not arrive within {ARRIVAL_SECONDS:g} s.") from None
        finally:
            self._under_way -= 1
        return answer(result.to_dict(), 422 if result.status == "not_inspected" else 200)

    async def _receive(self, request: web.Request) -> tuple[bytes, bytes | None, dict[str, str]]:
        await ask_for_body(request)
        if request.content_type != "multipart/form-data":
            data, mask, fields = await self._read(request.content), None, dict(request.query)
        else:
            try:
                data, mask, form = await self._read_form(request)
            except (ValueError, RuntimeError, AssertionError, HttpProcessingError):  # aiohttp raises each of them.
                raise InputError("The multipart form is damaged or cut short.") from None
            fields = form | dict(request.query)
        if strangers := fields.keys() - set(_FIELDS):  # A misspelt recipe would otherwise get the default's verdict.
            advice = "The fields are recipe and name, and curl sends a file as -F image=@part.png."
            raise InputError(f"There is no field {as_text(min(strangers))[:40]!r}. {advice}")
        if not data:
            raise InputError("There is no image: send it as the body, or as a file in a multipart form.")
        return data, mask, fields

    async def _read_form(self, request: web.Request) -> tuple[bytes, bytes | None, dict[str, str]]:
        images: list[bytes] = []
        fields: dict[str, str] = {}
        mask, form = None, await request.multipart()
        for _ in range(_MOST_PARTS):
            part = await form.next()
            if part is None:
                return b"".join(images), mask, fields
            if not isinstance(part, BodyPartReader):
                raise ValueError
            data = await self._read(part)
            self._check_size(len(data) + len(mask or b"") + sum(map(len, images)) - _FORM_BYTES)
            if part.name == "mask" and mask is None and (part.filename or len(data) > _LONGEST_FIELD):
                mask = data
            elif part.name in _FIELDS and len(data) <= _LONGEST_FIELD:
                fields[part.name] = data.decode(errors="replace")
            elif part.filename is None and len(data) <= _LONGEST_FIELD:
                fields[part.name or ""] = ""
            elif images or part.name == "mask":
                raise InputError("The form has several files; send one image in each request, and perhaps a mask.")
            else:
                images.append(data)
                fields.setdefault("name", part.filename or "")
        raise InputError("The form has too many fields; send one image, and perhaps a recipe and a name.")

    async def _read(self, source: StreamReader | BodyPartReader) -> bytes:
        read = source.read if isinstance(source, StreamReader) else source.read_chunk
        chunks, size = [], 0
        while not source.at_eof():
            chunks.append(await read(_CHUNK))
            size += len(chunks[-1])
            self._check_size(size)
        return b"".join(chunks)

    def _check_size(self, size: int) -> None:
        if size > self._limit:
            raise RefusalError(413, f"The upload is larger than the limit of {self._limit / 1e6:g} MB (upload_mb).")


async def ask_for_body(request: web.Request) -> None:
    """curl waits for this before it sends a large body, so one that has been refused is never sent."""
    if request.version >= HttpVersion11 and request.headers.get("Expect", "").lower() == "100-continue":
        await request.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        request.writer.output_size = 0  # The response itself has not begun.
