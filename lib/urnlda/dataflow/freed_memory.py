"""Memory that a process has freed, and that its allocators still hold."""

import ctypes
import resource

import pyarrow as pa

_LARGE_PROCESS_KIB = 1 << 20


def give_back_memory(*, always: bool = False) -> None:
    """Return the freed memory of a large process to the system, or that of any if `always`.

    Its next work may be in another process, or on another thread, which cannot use it. A small
    process keeps its buffers, which spares the next task their page faults.
    """
    if always or resource.getrusage(resource.RUSAGE_SELF).ru_maxrss > _LARGE_PROCESS_KIB:
        pa.default_memory_pool().release_unused()
        if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):  # Only glibc has it.
            trim(0)
