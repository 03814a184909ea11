"""What tasks leave behind in a Python worker that Spark keeps."""

import gc
import os
import sys
import weakref

import numpy as np
import psutil
import pytest

import urnlda
from helpers import note_loading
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


@pytest.mark.skipif(sys.platform != "linux", reason="Only glibc is told to keep freed memory.")
@pytest.mark.parametrize(("is_one_machine", "mib"), [(False, 250), (True, 1250)])
def test_a_worker_that_is_large_or_on_a_cluster_gives_back_what_its_task_has_freed(
    spark, is_one_machine, mib
):
    def task(_):
        buffers = [np.ones(1 << 13) for _ in range(16 * mib)]
        vars(sys)["pinned_by_test"] = buffers[-1]  # It stays, at the top of the heap.
        return os.getpid(), psutil.Process().memory_info().rss

    executors = Executors(spark)
    executors.is_one_machine = is_one_machine
    ((worker, at_its_peak),) = executors.blocks([0]).map(task).collect()
    assert at_its_peak - psutil.Process(worker).memory_info().rss > 0.8 * (mib << 20)


def test_a_worker_loads_phi_once_a_sweep_however_many_blocks_it_has(
    spark, shop, tmp_path, monkeypatch
):
    class Noted:
        """A table that notes each time that it is unpickled."""

        def __init__(self, table):
            self.table = table

        def __reduce__(self):
            return note_loading, (str(tmp_path / "loads"), self.table.step.number, self.table)

    def share(self, value, share=Executors.share):
        return share(self, Noted(value) if hasattr(value, "packed") else value)

    (tmp_path / "loads").mkdir()
    monkeypatch.setattr(Executors, "share", share)
    settings = {"model.topics": 4, "training.sweeps": 2, "training.blocks": 40}
    settings |= {"training.engine": "spark", "recommend.count": 0}
    urnlda.train(shop.folder / "events.parquet", output=tmp_path / "out", settings=settings)
    loads = [file.read_text() for file in (tmp_path / "loads").iterdir()]
    assert set(loads) == {"."}
