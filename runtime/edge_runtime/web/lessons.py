"""GET and POST /teach: an operator adds a rejected frame to the gallery."""

import asyncio
import contextlib
import io
import json
import logging
import sys
from pathlib import Path, PureWindowsPath
from typing import Annotated, Any

import msgspec
import numpy as np
from aiohttp import web

from edge_galleries.errors import InputError, one_line
from edge_runtime.escaping import name_hint
from edge_runtime.line.contract import Line
from edge_runtime.web.answers import RefusalError, answer
from edge_runtime.web.pictures import Picture
from edge_runtime.web.shelf import Kept, Shelf
from edge_runtime.web.triggers import read_fields

log = logging.getLogger(__name__)

_PICTURE_AREA = 800 * 600
_LONGEST_S = 600  # It may have to wait for a sync or an export that holds the bundle.
# A process of its own takes no turns at Python's lock with the line, and gives its memory back.
# It gives way before its imports: they take a while, and the threads that they start would keep their priority.
_PROGRAM = """
import sys
sys.path[:] = sys.argv[1:]
import os
if hasattr(os, "nice"):
    os.nice(10)
from edge_runtime.web.teacher import main
main()
"""


class _Lesson(msgspec.Struct, forbid_unknown_fields=True):
    frame: str
    label: Annotated[str, msgspec.Meta(min_length=1, max_length=200)]


class Lessons:
    """Without a `shelf`, the line does not allow it."""

    def __init__(self, line: Line, shelf: Shelf | None) -> None:
        self._line, self._shelf = line, shelf
        self._busy = False

    async def open(self, request: web.Request) -> web.Response:
        kept = self._allowed().open(request.query.get("frame", ""))
        picture = await asyncio.to_thread(lambda: Picture(kept.pixels, _PICTURE_AREA, kept.result.bit_depth).url)
        inspector = self._line.inspector
        good = inspector.surfaces.gallery.good if inspector.surfaces else ()
        return answer({"picture": picture, "labels": inspector.labels, "good": good})

    async def teach(self, request: web.Request) -> web.Response:
        shelf = self._allowed()
        lesson = await read_fields(request, _Lesson, "lesson", '{"frame": "3fa85f645717", "label": "oak"}')
        if self._busy:
            raise RefusalError(503, "Another frame is being taught; try again.", {"Retry-After": "5"})
        kept, self._busy = shelf.open(lesson.frame), True
        try:
            taught = await _run(self._line.inspector.bundle.root, kept, lesson.label)
        finally:
            self._busy = False
        log.info("Taught from the live view as %r. The bundle is at version %s.", lesson.label, taught["version"])
        return answer(taught)

    def _allowed(self) -> Shelf:
        if not self._shelf:
            raise RefusalError(403, "This line does not allow teaching; see `teach` under `serve` in line.yaml.")
        return self._shelf


async def _run(root: Path, kept: Kept, label: str) -> dict[str, Any]:
    result, pipe, data = kept.result, asyncio.subprocess.PIPE, io.BytesIO()
    camera = PureWindowsPath(result.camera or "frame").name  # A folder's path must not get into the bundle.
    name = f"{name_hint(camera)}-{name_hint(result.time or '')}.png".lstrip("-")
    data.write(json.dumps([str(root), label, name, result.bit_depth]).encode() + b"\n")
    await asyncio.to_thread(np.save, data, kept.pixels)
    command = (sys.executable, "-c", _PROGRAM, *map(str, sys.path))
    process = await asyncio.create_subprocess_exec(*command, stdin=pipe, stdout=pipe, stderr=pipe)
    try:
        said, complaints = await asyncio.wait_for(process.communicate(data.getvalue()), _LONGEST_S)
    except asyncio.TimeoutError:
        raise RefusalError(503, f"Teaching was given up after {_LONGEST_S} s.") from None
    finally:
        with contextlib.suppress(ProcessLookupError):  # A bundle is whole wherever its writer is stopped.
            process.kill()
        await process.wait()
    if process.returncode:
        last = complaints.decode(errors="replace").strip().rpartition("\n")[2]
        raise RuntimeError(f"Teaching ended with status {process.returncode}: {one_line(last, 150)}")
    taught = json.loads(said.splitlines()[-1])  # Python's start-up files may print.
    if "error" in taught:
        raise InputError(taught["error"])
    return taught
