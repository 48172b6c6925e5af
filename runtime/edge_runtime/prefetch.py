"""Reading ahead in threads, so that the engine does not wait for a decoder."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from edge_runtime.machine import usable_cores

Item = TypeVar("Item")
Made = TypeVar("Made")
_MOST_THREADS = 4  # Each may hold a frame of hundreds of megabytes.


def prefetch(make: Callable[[Item], Made], items: Iterable[Item]) -> Iterator[Made]:
    """`map` in order, never more than a few items ahead. `Executor.map` would start on them all."""
    threads = min(usable_cores(), _MOST_THREADS)
    with ThreadPoolExecutor(threads) as pool:
        waiting: deque[Future[Made]] = deque()
        for item in items:
            waiting.append(pool.submit(make, item))
            if len(waiting) > threads:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
