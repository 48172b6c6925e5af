"""From what a user typed to a store."""

import os
import re
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from edge_galleries.errors import InputError
from edge_galleries.sharing.contract import Source
from edge_galleries.sharing.folder import FolderStore
from edge_galleries.sharing.web import WebStore

_FORMS = "A store is a folder, https://host/path or s3://bucket/prefix."


def open_store(address: str) -> Source:
    """Connects to nothing yet. No message quotes an address that it could not parse, as a password may be in it."""
    address = address.strip()
    if address and not re.match(r"(?i)(https?|s3):|[\w+.-]+://|[^/\\]+:[^/\\]*@", address):
        return FolderStore(Path(os.path.expanduser(address)))  # noqa: PTH111 (pathlib raises for an unknown user.)
    try:
        url = urlsplit(address)
        sound = url.port != 0 and not (":" in url.netloc and "@" in url.path + url.query + url.fragment)
    except ValueError:
        sound = False
    if not sound:
        raise InputError("The store's address cannot be read. In a password, write / ? and # as %2F, %3F and %23.")
    if url.scheme == "file" and not url.netloc:
        return FolderStore(Path(url2pathname(url.path)))
    if url.scheme in ("http", "https") and url.hostname:
        return WebStore(url)
    if url.scheme != "s3":
        raise InputError(_FORMS)
    if not re.fullmatch(r"[A-Za-z0-9._-]+", url.netloc) or url.query or url.fragment:
        raise InputError(f"{_FORMS} An S3 server and its keys go in AWS_ENDPOINT_URL and the other AWS_ variables.")
    try:
        from edge_galleries.sharing.s3 import BucketStore
    except ModuleNotFoundError as error:
        raise InputError(f'S3 needs {error.name}. In the project\'s folder, run: pip install ".[line]"') from error
    return BucketStore(url.netloc, url.path.strip("/"))
