"""The processor, and the cores and memory that this process may use."""

import ctypes
import gc
import os
import platform
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

LIBRARY_SUFFIX = {"win32": ".dll", "darwin": ".dylib"}.get(sys.platform, ".so")


@cache
def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@cache
def memory_limit() -> int:
    """The machine's memory, or its container's if that is less."""
    if sys.platform == "win32":
        status = (ctypes.c_uint64 * 8)(64)  # A MEMORYSTATUSEX: its own size, and then ullTotalPhys.
        ctypes.windll.kernel32.GlobalMemoryStatusEx(status)
        return status[1]
    limit = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    for name in ("memory.max", "memory/memory.limit_in_bytes"):
        path = Path("/sys/fs/cgroup", name)
        if os.access(path, os.R_OK) and (text := path.read_text().strip()).isdigit():
            limit = min(limit, int(text))
    return limit


@contextmanager
def lasting_objects() -> Iterator[None]:
    """What is made meanwhile goes straight to the collector's oldest generation, as suits an import.

    Getting there by collections takes a tenth of the import's time. A program that has frozen objects of its
    own, or switched the collector off, is left alone.
    """
    if not gc.isenabled() or gc.get_freeze_count():
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.unfreeze()
        gc.enable()


def this_machine() -> str:
    from llvmlite.binding import get_host_cpu_name

    return f"{sys.platform}, {platform.machine()}, {get_host_cpu_name()}, {os.cpu_count()} cores"
