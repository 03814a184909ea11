"""What a release stored, every later one must open. Never write tests/format-1 again."""

import shutil

import numpy as np
import pandas as pd
import pytest

import urnlda
from helpers import ROOT, table
from urnlda.cli import main
from urnlda.ml import LDAModel
from urnlda.publish.folder import Folder

STORED = ROOT / "tests/format-1"


def test_its_model_gives_its_own_profiles_and_recommendations():
    model, events = urnlda.load(STORED / "runs"), pd.read_csv(STORED / "events.csv", dtype=str)
    profiles, offers = (table(STORED / "runs/one", n) for n in ("user_topics", "recommendations"))
    for user, items in events.groupby("user_id").item_id:
        expected = profiles[profiles.user_id == user].set_index("topic_id").weight.to_dict()
        assert model.profile(items) == pytest.approx(expected, rel=1e-4)
        best = offers[(offers.user_id == user) & (offers["rank"] == 1)].item_id
        assert [model.recommend(items)[0].item_id] == list(best)


def test_its_folder_takes_a_warm_start_and_a_new_report(spark, tmp_path):
    output = shutil.copytree(STORED / "runs", tmp_path / "runs")
    assert main(["report", f"--model={output}"]) == 0
    assert "3 topics" in (output / "one/report.html").read_text()
    flags = [f"--events={STORED}/events.csv", f"--output={output}", "--topics=3", "--engine=local"]
    assert main(["train", *flags, "--run-id=two", "--warm-start=latest"]) == 0
    assert list(table(output / "two", "topic_lineage").change) == ["kept"] * 3


def test_its_ml_model_loads(spark):
    matrix = LDAModel.load(str(STORED / "ml")).topicsMatrix().toArray()
    np.testing.assert_allclose(np.sort(matrix.max(axis=0)), [0.5, 1], atol=0.02)


def test_a_replacement_that_is_cut_short_still_keeps_its_topic_ids(spark, tmp_path, monkeypatch):
    output = shutil.copytree(STORED / "runs", tmp_path / "runs")
    flags = [f"--events={STORED}/events.csv", f"--output={output}", "--topics=3", "--engine=local"]
    command, empty = ["train", *flags, "--run-id=one", "--replace"], Folder.empty

    def dying(*arguments):
        empty(*arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Folder, "empty", dying)
        assert main(command) == 130
    assert urnlda.load(output).run_id == "one"
    assert main(command) == 0
    assert list(table(output / "one", "topics").topic_id) == [0, 1, 2]
