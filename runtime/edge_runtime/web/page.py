"""The live view's page, as one response that may run its own script and load nothing from anywhere else."""

import base64
import hashlib
from importlib import resources

from aiohttp import web


class Page:
    def __init__(self) -> None:
        folder = resources.files("edge_runtime.web") / "static"
        names = "view.html", "view.css", "view.js", "defects.js", "teach.js"
        html, style, *scripts = ((folder / name).read_text("utf-8") for name in names)
        script = "".join(scripts)
        self._html = html.replace("/* view.css */", style).replace("/* view.js */", script)
        self._policy = (
            f"default-src 'none'; script-src {_hash(script)}; style-src {_hash(style)}; img-src data:; "
            "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
        )

    def response(self, status: int = 200) -> web.Response:
        headers = {"Content-Security-Policy": self._policy}
        return web.Response(text=self._html, status=status, content_type="text/html", headers=headers)


def _hash(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
