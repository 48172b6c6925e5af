"""POST /trigger and /swap"""

import asyncio
from typing import TypeVar
from urllib.parse import parse_qsl

import msgspec
from aiohttp import web

from edge_galleries.errors import InputError, one_line
from edge_runtime.line.contract import Line, Request, versions_of
from edge_runtime.web.answers import RefusalError, answer
from edge_runtime.web.uploads import ask_for_body

Fields = TypeVar("Fields", bound=msgspec.Struct)

LARGEST_BODY = 4096
ARRIVAL_SECONDS = 1.0  # The deadline starts once it has arrived, and by then a later part may be at the camera.
_LONGEST_PART = 200


class _Fields(msgspec.Struct, forbid_unknown_fields=True):
    part: str | int | None = None
    recipe: str | int | None = None


async def trigger(line: Line, request: web.Request) -> web.Response:
    if not line.takes_requests:
        raise RefusalError(409, "This line does not take requests; see `trigger` in line.yaml.")
    fields = await read_fields(request, _Fields, "trigger", '{"part": "A17", "recipe": "oak"}')
    part, recipe = ("" if each is None else str(each) for each in (fields.part, fields.recipe))
    if len(part) > _LONGEST_PART:
        raise InputError(f"A part id may have {_LONGEST_PART} characters, and this has {len(part)}.")
    # Shielded, because the outputs must get their outcome even if the server stops waiting for it.
    outcome = await asyncio.shield(asyncio.wrap_future(line.request(Request(part or None, recipe or None))))
    results = [shot.result.to_dict() for shot in outcome.shots]
    return answer({"part": part or None, "verdict": "pass" if outcome.passed else "fail", "results": results})


async def swap(line: Line, request: web.Request) -> web.Response:
    line.swap()
    return answer(versions_of(line, line.health()))


async def read_fields(request: web.Request, kind: type[Fields], what: str, example: str) -> Fields:
    """From the query, and a body of JSON or form fields. `curl -d` calls both a form, so the content decides."""
    if request.content_type == "multipart/form-data":
        raise RefusalError(415, f"Send a {what} as JSON, or as with `curl -d`. An image goes to /inspect.")
    await ask_for_body(request)
    try:
        body = (await asyncio.wait_for(request.read(), ARRIVAL_SECONDS)).decode("utf-8-sig").strip()
        given = msgspec.json.decode(body, type=dict) if body.startswith(("{", "[")) else _form(body)
        return msgspec.convert(_form(request.rel_url.raw_query_string) | given, kind)
    except asyncio.TimeoutError:
        raise RefusalError(408, f"The {what}'s body did not arrive within {ARRIVAL_SECONDS:g} s.") from None
    except web.HTTPRequestEntityTooLarge:
        raise RefusalError(413, f"A {what} may have {LARGEST_BODY} bytes. An image goes to /inspect.") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"The {what} is not like {example}: {one_line(error, 120)}.") from None


def _form(text: str) -> dict[str, str]:
    """Strict, because a letter that is not UTF-8 would be replaced, and two parts could get one id."""
    return dict(parse_qsl(text, keep_blank_values=True, errors="strict"))
