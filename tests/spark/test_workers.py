"""What tasks leave behind in a Python worker that Spark keeps."""

import gc
import sys
import weakref

from urnlda.engines.rdds import Executors


def test_the_collector_is_spared_libraries_but_still_frees_a_tasks_cycles(spark):
    def task(_):
        class Knot:
            pass

        kept = vars(sys).setdefault("kept_by_test", {})
        kept.setdefault("library", [[] for _ in range(50_000)])
        earlier, knot = kept.get("knot"), Knot()
        knot.own, kept["knot"] = knot, weakref.ref(knot)
        return earlier and (earlier() is None, len(gc.get_objects()))

    tasks = Executors(spark).blocks(range(24)).map(task).collect()
    in_used_workers = [each for each in tasks if each]
    assert in_used_workers
    assert all(is_freed and watched < 20_000 for is_freed, watched in in_used_workers)
