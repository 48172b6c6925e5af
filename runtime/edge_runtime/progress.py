"""Progress of long jobs, on standard error: a bar on a terminal, and a log line now and then elsewhere."""

import logging
import sys
import time
from collections.abc import Iterable, Iterator
from typing import TypeVar

log = logging.getLogger(__name__)

Item = TypeVar("Item")
_LINE_SECONDS = 10


def track(items: Iterable[Item], total: int, doing: str) -> Iterator[Item]:
    if sys.stderr.isatty() and log.isEnabledFor(logging.INFO):
        from rich import console, progress

        yield from progress.track(items, doing, total, console=console.Console(stderr=True))
        return
    log.info("%s: 0 of %d", doing, total)
    said = time.monotonic()
    for done, item in enumerate(items, 1):
        yield item
        if time.monotonic() - said > _LINE_SECONDS:
            log.info("%s: %d of %d", doing, done, total)
            said = time.monotonic()
