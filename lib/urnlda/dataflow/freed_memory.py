"""A process's memory: giving back what it has freed, and sparing the collector what is loaded."""

import ctypes
import gc
import resource

import pyarrow as pa

_LARGE_PROCESS_KIB = 1 << 20

_OBJECTS_WORTH_FREEZING = 10_000


def freeze_libraries() -> None:
    """Hide the loaded libraries from the garbage collector.

    PySpark collects garbage after every task, and would walk all of numba's objects each time.
    Called as a task begins, when the worker holds little but the code that it has loaded.
    """
    if len(gc.get_objects()) > _OBJECTS_WORTH_FREEZING:  # Frozen ones are not counted.
        gc.collect()
        gc.freeze()


def give_back_memory(*, always: bool = False) -> None:
    """Return the freed memory of a large process to the system, or that of any if `always`.

    Its next work may be in another process, or on another thread, which cannot use it. A small
    process keeps its buffers, which spares the next task their page faults.
    """
    if always or resource.getrusage(resource.RUSAGE_SELF).ru_maxrss > _LARGE_PROCESS_KIB:
        pa.default_memory_pool().release_unused()
        if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):  # Only glibc has it.
            trim(0)
