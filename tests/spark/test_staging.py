import json
import os

import pytest

from urnlda import OutputError
from urnlda.publish.staging import Output
from urnlda.spark.files import Files


def publish(spark, folder, run_id, until=None, *, created="1", replace=False):
    output = Output(spark, str(folder), run_id)
    manifest = {"format_version": 1, "since": None, "until": until, "created": created}
    with output.drafting() as draft:
        output.publish(draft, manifest, replace=replace)
    return output


def latest(folder):
    return json.loads((folder / "latest.json").read_text())["run_id"]


def test_a_backfill_does_not_move_latest_back(spark, tmp_path):
    publish(spark, tmp_path, "march", "2024-04-01T00:00:00+00:00")
    publish(spark, tmp_path, "january", "2024-02-01T00:00:00+00:00")
    assert latest(tmp_path) == "march"


def test_a_finished_run_is_replaced_only_when_that_is_asked_for(spark, tmp_path):
    publish(spark, tmp_path, "a")
    with pytest.raises(OutputError, match="--replace"):
        publish(spark, tmp_path, "a", created="2")
    assert publish(spark, tmp_path, "a", created="3", replace=True).finished()["created"] == "3"
    assert sorted(os.listdir(tmp_path)) == ["a", "latest.json"]


def test_a_failed_swap_keeps_what_was_there(spark, tmp_path):
    (tmp_path / "run").mkdir()
    (tmp_path / "run/table").write_text("old")
    with pytest.raises(Exception, match="absent"):
        Files(spark).swap_in(f"{tmp_path}/absent", f"{tmp_path}/run")
    assert (tmp_path / "run/table").read_text() == "old"
    assert os.listdir(tmp_path) == ["run"]


def test_a_retry_finishes_moving_latest_and_never_moves_it_back(spark, tmp_path):
    older = publish(spark, tmp_path, "older")
    stale = (tmp_path / "latest.json").read_text()
    newer = publish(spark, tmp_path, "newer", created="2")
    (tmp_path / "latest.json").write_text(stale)
    for output in (newer, older):
        output.point_latest(output.finished(), is_retry=True)
        assert latest(tmp_path) == "newer"
