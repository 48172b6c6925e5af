"""Who may use the server: a holder of the token or else this computer, and never another site's page."""

import hmac
import ipaddress
import os
import re

from aiohttp import web

from edge_galleries.errors import InputError
from edge_runtime.web.answers import RefusalError
from edge_runtime.web.settings import TOKEN_VARIABLE, WebSettings

_TOKEN = re.compile(r"[!-~]{16,256}")
_HOST = re.compile(r"(?:\[([^\]]+)\]|([^:]+))(?::\d+)?")
_MAKE_ONE = "`openssl rand -hex 16` makes one"


def token_for(settings: WebSettings, address: str) -> str | None:
    """InputError if the token is weak, or if there is none and other computers could reach `address`."""
    token = (settings.token or os.environ.get(TOKEN_VARIABLE, "")).strip()
    if token and not _TOKEN.fullmatch(token):
        raise InputError(f"The HTTP token must be 16 to 256 ASCII characters, without spaces; {_MAKE_ONE}.")
    if not token and not _is_loopback(address):
        raise InputError(
            f"Other computers can reach {settings.host}, so serving there needs a token. "
            f"Put it in the environment variable {TOKEN_VARIABLE}; {_MAKE_ONE}."
        )
    return token or None


def admit(request: web.Request, token: str | None) -> None:
    if _from_another_site(request):
        raise RefusalError(403, "A page from another site cannot use this station.")
    if token:
        scheme, _, given = request.headers.get("Authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not hmac.compare_digest(ascii(given.strip()), ascii(token)):
            message = "This station needs its token, in the header `Authorization: Bearer TOKEN`."
            raise RefusalError(401, message, {"WWW-Authenticate": "Bearer"})
    elif not _names_this_computer(request.headers.get("Host", "localhost")):
        # Any site can point a name of its own at 127.0.0.1, and its pages then count as ours: DNS rebinding.
        raise RefusalError(403, "Without a token, this station answers only as localhost or a loopback address.")


def _from_another_site(request: web.Request) -> bool:
    """Browsers set these headers and no script can. Other clients send neither."""
    headers = request.headers
    if "Origin" in headers and headers["Origin"].partition("://")[2].lower() != headers.get("Host", "?").lower():
        return True
    follows_a_link = (request.method, request.path, headers.get("Sec-Fetch-Dest")) == ("GET", "/", "document")
    return headers.get("Sec-Fetch-Site") in ("cross-site", "same-site") and not follows_a_link


def _names_this_computer(header: str) -> bool:
    parts = _HOST.fullmatch(header)
    return parts is not None and ((name := parts[1] or parts[2]).lower() == "localhost" or _is_loopback(name))


def _is_loopback(address: str) -> bool:
    try:
        return ipaddress.ip_address(address).is_loopback
    except ValueError:
        return False
