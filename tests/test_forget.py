"""Removing users from a folder of runs, and removing nothing that was not asked for."""

import json
import shutil
from pathlib import Path

import pandas as pd
import polars as pl
import pyarrow.parquet as pq
import pytest

import urnlda
from helpers import ROOT, manifest_of, table
from supermarket import job
from urnlda.cli import main
from urnlda.pipelines import train
from urnlda.publishing import erasure

pytestmark = pytest.mark.usefixtures("in_supermarket")
LEAVERS = ["member100", "member101"]


def forget(users=LEAVERS, output="out"):
    pd.DataFrame({"user_id": users}).to_csv("leavers.csv", index=False)
    return main(["forget", "--users=leavers.csv", f"--output={output}"])


def users_tables(run):
    return {name: table(run, name) for name in manifest_of(run)["user_data"]}


def rewrite_by_hand(run):
    for name in manifest_of(run)["user_data"]:
        rows = pq.read_table(f"{run}/{name}")
        shutil.rmtree(f"{run}/{name}")
        pq.write_to_dataset(rows, f"{run}/{name}")


def kept_runs():
    return sorted(path.parent.name for path in Path("out").glob("*/manifest.json"))


def test_only_their_rows_go_from_every_run_and_the_next_night_follows(capsys):
    assert job("train", run_id="two") == 0
    rewrite_by_hand("out/two")
    before = {run: users_tables(f"out/{run}") for run in ("one", "two")}
    assert forget() == 0
    removed = 0
    for run, tables in before.items():
        for name, rows in tables.items():
            kept = rows[~rows.user_id.isin(LEAVERS)]
            assert sorted(map(repr, table(f"out/{run}", name).values)) == sorted(
                map(repr, kept.values)
            )
            removed += len(rows) - len(kept)
    assert removed > 100
    assert f"Removed {removed} rows." in capsys.readouterr().out
    assert urnlda.forget(pd.DataFrame({"user_id": LEAVERS}), output="out") == {}
    assert job("train", warm_start="latest") == 0


def test_what_failed_runs_and_killed_tasks_left_goes_too(monkeypatch):
    def die(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(train, "write_report", die)
        patch.setattr("urnlda.publishing.staging.Staging.discard", lambda *_, **__: None)
        assert job("train", run_id="dead") == 130
    assert list(Path("out/_staging").rglob("user_topics/*.parquet"))
    draft = Path(f"out/one/user_topics/.part-00000.parquet.{'0' * 32}")
    draft.write_text("member100")
    shutil.copytree("out/one/user_topics", "out/half-removed/user_topics")
    assert forget() == 0
    assert not draft.exists()
    assert not Path("out/_staging").exists()
    assert not pd.read_parquet("out/half-removed/user_topics").user_id.isin(LEAVERS).any()


def test_a_job_that_is_killed_leaves_whole_files_and_can_be_repeated(monkeypatch):
    rows, writer = len(table("out/one", "user_topics")), erasure.parquet_writer

    def dying(sink, schema):
        if "n_items" in schema.names:
            sink.write(b"PAR1")
            raise KeyboardInterrupt
        return writer(sink, schema)

    with monkeypatch.context() as patch:
        patch.setattr(erasure, "parquet_writer", dying)
        assert forget() == 130
    assert len(table("out/one", "user_topics")) == rows
    assert forget() == 0
    assert not any(each.user_id.isin(LEAVERS).any() for each in users_tables("out/one").values())


@pytest.mark.parametrize("number", [1, 2, 3])
def test_a_run_of_an_older_format_loses_them_and_still_opens(number):
    (run,) = Path(shutil.copytree(ROOT / f"tests/format-{number}/runs", "old")).glob("[a-z]*/")
    before = table(run, "user_topics")
    assert forget([before.user_id[0]], "old") == 0
    after = before[before.user_id != before.user_id[0]].reset_index(drop=True)
    pd.testing.assert_frame_equal(table(run, "user_topics"), after)
    assert urnlda.load("old").run_id == run.name


def test_a_misspelt_list_an_empty_one_and_a_wrong_folder_are_refused(capsys):
    assert forget(["MEMBER100"]) == forget([]) == forget(output="ouut") == 2
    said = capsys.readouterr().err
    assert all(each in said for each in ("another letter case", "lists no one", "holds no runs"))


def test_the_refusal_of_a_misspelt_list_shows_the_same_user_in_both_spellings(capsys):
    assert forget(["MEMBER107"]) == 2
    assert "'MEMBER107', and the table like 'member107'" in capsys.readouterr().err


def test_tables_that_were_rewritten_by_hand_are_replaced_and_removed_whole():
    rewrite_by_hand("out/one")
    assert job("train", "--replace", run_id="one") == 0
    assert table("out/one", "recommendations").groupby("user_id").size().max() == 20
    rewrite_by_hand("out/one")
    assert job("train", "--set=output.keep_runs=1") == 0
    assert not Path("out/one").exists()


def test_a_killed_tasks_file_is_not_published(monkeypatch):
    write = train.write_report

    def after_a_kill(files, draft, *others):
        Path(draft, "user_topics", f".part-00000.parquet.{'a' * 32}").write_bytes(b"PAR1")
        return write(files, draft, *others)

    monkeypatch.setattr(train, "write_report", after_a_kill)
    assert job("train", run_id="two") == 0
    assert len(pl.read_parquet("out/two/user_topics")) == len(table("out/one", "user_topics"))
    assert not list(Path("out/two").rglob(".*"))


def test_no_run_is_deleted_unasked():
    first = manifest_of("out/one")
    for number in range(35):
        Path(f"out/old{number}").mkdir()
        old = first | {"run_id": f"old{number}", "order": "2024-01-01T00:00:00+00:00"}
        Path(f"out/old{number}/manifest.json").write_text(json.dumps(old))
    assert job("train", run_id="two") == 0
    assert len(kept_runs()) == 37


def test_a_backfill_deletes_no_run_and_the_next_night_keeps_as_many_as_asked():
    for day in (20, 21, 22):
        assert job("train", "--set=output.keep_runs=1", run_id=day, until=f"2024-06-{day}") == 0
    assert kept_runs() == ["20", "21", "22", "one"]
    assert job("train", "--set=output.keep_runs=2", run_id="two") == 0
    assert kept_runs() == ["one", "two"]
