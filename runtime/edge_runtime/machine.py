"""What this computer is, for thread counts, cache keys and benchmarks."""

import platform
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import cv2
from threadpoolctl import LibController, ThreadpoolController


def usable_cores() -> int:
    """OpenCV's count respects affinity and a container's quota."""
    return cv2.getNumberOfCPUs()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Our matrix products are small, and BLAS threads that spin after each one starve the engine and the search."""
    # threadpoolctl's own `limit` first describes every library, which takes as long as a frame's votes.
    before = [(library, threads) for library in _blas_libraries() if (threads := library.num_threads) != 1]
    for library, _ in before:
        library.set_num_threads(1)
    try:
        yield
    finally:
        for library, threads in before:
            library.set_num_threads(threads)


@cache
def _blas_libraries() -> list[LibController]:
    return ThreadpoolController().select(user_api="blas").lib_controllers


def processor_key() -> str:
    """Tells kinds of processor apart in microseconds. `processor_name` takes a second."""
    return f"{platform.machine()} {cv2.getCPUFeaturesLine()} {usable_cores()}"


def processor_name() -> str:
    import cpuinfo

    facts = cpuinfo.get_cpu_info()
    vnni = ", VNNI" if any("vnni" in flag for flag in facts.get("flags", ())) else ""
    return f"{facts.get('brand_raw') or platform.machine()} ({usable_cores()} cores{vnni})"
