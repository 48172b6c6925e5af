"""What this computer is, for thread counts, cache keys and benchmarks."""

import platform
from contextlib import AbstractContextManager
from functools import cache

import cv2
from threadpoolctl import ThreadpoolController

_thread_pools = cache(ThreadpoolController)


def usable_cores() -> int:
    """OpenCV's count respects affinity and a container's quota."""
    return cv2.getNumberOfCPUs()


def one_blas_thread() -> AbstractContextManager[object]:
    """Our matrix products are small, and BLAS threads that spin after each one starve the engine and the search."""
    return _thread_pools().limit(limits=1, user_api="blas")


def processor_key() -> str:
    """Tells kinds of processor apart in microseconds. `processor_name` takes a second."""
    return f"{platform.machine()} {cv2.getCPUFeaturesLine()} {usable_cores()}"


def processor_name() -> str:
    import cpuinfo

    facts = cpuinfo.get_cpu_info()
    vnni = ", VNNI" if any("vnni" in flag for flag in facts.get("flags", ())) else ""
    return f"{facts.get('brand_raw') or platform.machine()} ({usable_cores()} cores{vnni})"
