"""Spark's Python workers."""

import gc

_OBJECTS_WORTH_FREEZING = 10_000


def freeze_libraries() -> None:
    """Hide the loaded libraries from the garbage collector.

    PySpark collects garbage after every task, and would walk all of numba's objects each time.
    Called as a task begins, when the worker holds little but the code that it has loaded.
    """
    if len(gc.get_objects()) > _OBJECTS_WORTH_FREEZING:  # Frozen ones are not counted.
        gc.collect()
        gc.freeze()
