"""The gate's samples are the same on Spark, even where the previous run stays on the executors."""

import shutil

import pytest

import urnlda
from helpers import manifest_of
from urnlda.gate import earlier_content, input_figures
from urnlda.stored import reader


def test_spark_refuses_a_night_with_the_local_engines_figures(spark, timed, tmp_path, monkeypatch):
    monkeypatch.setattr(input_figures, "_SAMPLED_PAIRS", 5000)
    for module in (reader, earlier_content):
        monkeypatch.setattr(module, "_DRIVER_BYTES", 0)
    timed.events.assign(user_id=(timed.events.user_id + 1) % 700).to_parquet(tmp_path / "events")
    found = []
    for engine in ("local", "spark"):
        output = shutil.copytree(timed.folder / "out", tmp_path / engine)
        settings = timed.settings | {"training.engine": engine}
        with pytest.raises(urnlda.GateError, match="min_profiles_kept"):
            urnlda.train(
                tmp_path / "events", None, timed.items, output=output, settings=settings, run_id="b"
            )
        manifest = manifest_of(output / "_refused/b")
        found.append((manifest["figures"], manifest["gate"]))
    assert found[0] == found[1]
