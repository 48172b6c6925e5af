"""A store in an S3 bucket, through obstore."""

import contextlib
import os
import re
from collections.abc import Iterable, Iterator
from datetime import timedelta
from typing import Any

from obstore.exceptions import AlreadyExistsError, BaseError, PreconditionError
from obstore.store import S3Store

from edge_galleries.errors import InputError
from edge_galleries.sharing.contract import MOST_LATEST_BYTES, PIECE_NAME, Target

_ENDPOINT = r"https?://([\w.-]+|\[[0-9a-fA-F:]+\])(:(?P<port>\d{1,5}))?(/[\w./-]*)?"
_VARIABLES = {
    "access_key_id": "AWS_ACCESS_KEY_ID",
    "secret_access_key": "AWS_SECRET_ACCESS_KEY",
    "session_token": "AWS_SESSION_TOKEN",
    "endpoint": "AWS_ENDPOINT_URL",
    "region": "AWS_REGION",
}


def _settings() -> dict[str, Any]:
    """A secret that was made from a file often ends in a newline."""
    settings: dict[str, Any] = {}
    for key, variable in _VARIABLES.items():
        if value := os.environ.get(variable, "").strip():
            if not re.fullmatch(r"[ -~]+", value):
                raise InputError(f"{variable} holds a character that cannot be sent.")
            settings[key] = value
    if ("access_key_id" in settings) != ("secret_access_key" in settings):
        raise InputError("Set both AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or neither for a public bucket.")
    if "endpoint" in settings:  # obstore panics on an address that it cannot parse.
        url = re.fullmatch(_ENDPOINT, settings["endpoint"])
        if not url or int(url["port"] or 0) >= 1 << 16:
            raise InputError("AWS_ENDPOINT_URL must be like https://host:port, with no password in it.")
    # With no key, obstore would ask the cloud's metadata address for one.
    return {**settings, "skip_signature": "access_key_id" not in settings}


class BucketStore(Target):
    def __init__(self, bucket: str, prefix: str) -> None:
        self.name = f"s3://{bucket}/{prefix}".rstrip("/")
        if prefix and {"", ".", ".."} & set(prefix.split("/")):
            raise self.failure("opened", "its prefix has a part that is empty, or only dots")
        with self._reporting("opened"):
            self._store = S3Store(
                bucket,
                prefix=prefix or None,
                client_options={"allow_http": True, "timeout": timedelta(minutes=2)},
                retry_config={"max_retries": 3, "retry_timeout": timedelta(seconds=10)},
                **_settings(),
            )

    def get(self, name: str, limit: int) -> bytes | None:
        return self._get(name, limit)[0]

    def put(self, name: str, data: bytes) -> None:
        with self._reporting("written"):
            self._store.put(name, data, use_multipart=False)

    def swap(self, name: str, old: bytes | None, new: bytes) -> bool:
        found, tag = self._get(name, MOST_LATEST_BYTES)
        if found != old:
            return False
        with self._reporting("written"):
            try:
                self._store.put(name, new, mode="create" if old is None else {"e_tag": tag})
            except (AlreadyExistsError, PreconditionError):
                return self.get(name, MOST_LATEST_BYTES) == new  # A request that is tried again meets its own work.
        return True

    def pieces(self) -> dict[str, int]:
        with self._reporting("listed"):
            found = self._store.list("pieces").collect()
        return {each["path"]: each["size"] for each in found if PIECE_NAME.fullmatch(each["path"])}

    def delete(self, names: Iterable[str]) -> None:
        with self._reporting("pruned"):
            self._store.delete(list(names))

    def _get(self, name: str, limit: int) -> tuple[bytes | None, str | None]:
        with self._reporting("read"):
            try:
                answer = self._store.get(name)
            except FileNotFoundError as error:
                if "NoSuchBucket" in str(error):
                    raise
                return None, None
            tag, data = answer.meta["e_tag"], bytearray()
            for chunk in answer.stream(min_chunk_size=65_536):
                data += chunk
                if len(data) > limit:
                    break
            return bytes(data[: limit + 1]), tag

    @contextlib.contextmanager
    def _reporting(self, verb: str) -> Iterator[None]:
        """A server's answer may quote the request with its token, so only its code is passed on."""
        try:
            yield
        except (BaseError, OSError, ValueError) as error:
            text = str(error)
            if code := re.search(r"<Code>(\w+)</Code>", text) or re.search(r"status code: (\d+[A-Za-z ]*)", text):
                keyless = " Is AWS_ACCESS_KEY_ID set?" if self._store.config.get("skip_signature") == "true" else ""
                raise InputError(f"{self.failure(verb, f'the server answered {code[1]}')}{keyless}") from None
            cause = re.search(r"Connection refused|InvalidCertificate|TimedOut|dns error|redirect", text)
            raise self.failure(verb, f"the request failed ({cause[0] if cause else type(error).__name__})") from None
