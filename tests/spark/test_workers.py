"""What tasks leave behind in a Python worker that Spark keeps."""

import gc
import os
import sys
import weakref

import pytest

import urnlda
from helpers import note_loading
from urnlda.engines import rdds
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


@pytest.mark.parametrize("is_one_machine", [False, True])
def test_a_worker_gives_back_memory_after_each_task_and_always_on_a_cluster(
    spark, is_one_machine, tmp_path, monkeypatch
):
    monkeypatch.setattr(rdds, "give_back_memory", lambda always: (tmp_path / str(always)).touch())
    executors = Executors(spark)
    executors.is_one_machine = is_one_machine
    assert executors.blocks([1]).map(str).collect() == ["1"]
    assert os.listdir(tmp_path) == [str(not is_one_machine)]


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
