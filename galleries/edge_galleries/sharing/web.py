"""A published folder, read through any static web server."""

import base64
import http.client
import urllib.error
import urllib.request
import uuid
from urllib.parse import SplitResult, quote, unquote_to_bytes

from edge_galleries.sharing.contract import LATEST, Source

_TIMEOUT_S = 30


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """A station connects only where it was told to."""

    def redirect_request(self, *_: object) -> None:
        return None


class WebStore(Source):
    def __init__(self, url: SplitResult) -> None:
        self.name = f"{url.scheme}://{url.netloc.rpartition('@')[2]}{quote(url.path.rstrip('/'), safe='/%')}"
        self._query = quote(url.query, safe="%&=/:+,;")  # It may be a token, so it is not part of the name.
        self._headers = {}
        if url.username is not None:
            secret = base64.b64encode(unquote_to_bytes(f"{url.username}:{url.password or ''}"))
            self._headers["Authorization"] = f"Basic {secret.decode()}"
        self._opener = urllib.request.build_opener(_NoRedirects)

    def get(self, name: str, limit: int) -> bytes | None:
        query, headers = self._query, self._headers
        if name == LATEST:  # Nothing else ever changes. Some caches heed the header, and some only the address.
            query, headers = f"{query}&fresh={uuid.uuid4().hex}".lstrip("&"), {**headers, "Cache-Control": "no-cache"}
        request = urllib.request.Request(f"{self.name}/{name}?{query}".removesuffix("?"), headers=headers)
        try:
            with self._opener.open(request, timeout=_TIMEOUT_S) as response:
                data = response.read(limit + 1)
                if len(data) <= limit and response.length:
                    raise http.client.IncompleteRead(data)
                return data
        except urllib.error.HTTPError as error:
            error.close()
            if error.code == http.HTTPStatus.NOT_FOUND:
                return None
            advice = ". Redirects are not followed, so give the address that it leads to" if error.code < 400 else ""
            answer = f"{error.code} {http.client.responses.get(error.code, '')}".strip()
            raise self.failure("read", f"the server answered {answer}{advice}") from None
        except (http.client.HTTPException, ValueError):  # Their messages may quote the address.
            raise self.failure("read", "the answer broke off, or was not HTTP") from None
        except OSError as error:
            cause = error.reason if isinstance(error, urllib.error.URLError) else error
            raise self.failure("read", getattr(cause, "strerror", None) or cause) from None
