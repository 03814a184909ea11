"""Spark's Python workers."""

import ctypes
import gc
import resource

import pyarrow as pa

_OBJECTS_WORTH_FREEZING = 10_000
_LARGE_WORKER_KIB = 1 << 20


def freeze_libraries() -> None:
    """Hide the loaded libraries from the garbage collector.

    PySpark collects garbage after every task, and would walk all of numba's objects each time.
    Called as a task begins, when the worker holds little but the code that it has loaded.
    """
    if len(gc.get_objects()) > _OBJECTS_WORTH_FREEZING:  # Frozen ones are not counted.
        gc.collect()
        gc.freeze()


def give_back_memory() -> None:
    """Return the freed memory of a large worker to the system, as a task ends.

    A task has a worker for each uncached set of blocks that it joins, and Spark keeps them all. So
    one core can have ten, and each would hold on to the most that it ever used. A small worker
    keeps its buffers, which spares the next task their page faults.
    """
    if resource.getrusage(resource.RUSAGE_SELF).ru_maxrss > _LARGE_WORKER_KIB:
        pa.default_memory_pool().release_unused()
        if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):  # Only glibc has it.
            trim(0)
