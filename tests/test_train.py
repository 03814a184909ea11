"""`train`: its tables, its manifest and the ways to call it."""

import itertools
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import urnlda
from helpers import assert_same_tables, table, tables_of
from urnlda.cli import main
from urnlda.dataflow import progress
from urnlda.recommend import item_neighbours
from urnlda.stored import reader
from urnlda.tables.spec import ID
from urnlda.training import plan


def test_tables_have_their_published_columns_and_the_ids_types(run):
    types = {"int": "int32", "bigint": "int64", "user_id": "int64", "item_id": "int32"}
    types |= {"because_item_id": "int32", "similar_item_id": "int32", "boolean": "bool"}
    types["date"] = "date32[day]"
    for name, columns in tables_of(run).items():
        kinds = [each.name if each.type == ID else each.type for each in columns]
        schema = pq.read_table(Path(run) / name).schema
        assert schema.names == [each.name for each in columns] == list(getattr(run, name))
        assert list(map(str, schema.types)) == [types.get(kind, kind) for kind in kinds]
        required = [each.name for each in columns if not each.nullable]
        assert getattr(run, name)[required].notna().all(axis=None)


def test_polars_opens_every_table_by_its_folder(run, tmp_path):
    folder = shutil.copytree(run.path, tmp_path / "run")  # Its own path would be taken for a glob.
    for name in tables_of(run):
        assert pl.read_parquet(folder / name).shape == getattr(run, name).shape


def test_weights_and_probabilities_add_up_as_documented(run):
    assert table(run, "topics").share.sum() == pytest.approx(1)
    np.testing.assert_allclose(table(run, "item_topics").groupby("item_id").weight.sum(), 1)
    assert (
        table(run, "topic_items").groupby("topic_id").probability.sum().between(0.9, 1 + 1e-6).all()
    )
    assert table(run, "user_topics").groupby("user_id").weight.sum().between(0.8, 1 - 1e-9).all()


@pytest.mark.parametrize(
    ("name", "group", "value", "tie"),
    [
        ("user_topics", "user_id", "weight", "topic_id"),
        ("topic_items", "topic_id", "probability", "item_id"),
        ("recommendations", "user_id", "score", "item_id"),
        ("similar_items", "item_id", "score", "similar_item_id"),
    ],
)
def test_ranks_start_at_one_and_ties_break_by_id(run, name, group, value, tie):
    ordered = table(run, name).sort_values([group, value, tie], ascending=[True, False, True])
    assert (ordered["rank"] == ordered.groupby(group).cumcount() + 1).all()


def test_a_label_is_three_titles_that_are_typical_of_the_topic(run):
    best = table(run, "topic_items").query("topic_id == 0").nsmallest(20, "rank").item_id
    own = {f"aisle {n // 25} no. {n}" for n in best if n // 25 == best.iloc[0] // 25}
    titles = set(table(run, "topics").label[0].split(" · "))
    assert len(titles) == 3
    assert titles <= own


def test_an_item_with_only_edges_takes_its_neighbours_topics(run):
    weights = (
        table(run, "item_topics")
        .pivot(index="item_id", columns="topic_id", values="weight")
        .fillna(0)
    )
    np.testing.assert_allclose(weights.loc[500], weights.loc[[0, 1]].mean(), atol=1e-6)
    assert set(table(run, "item_topics").query("source == 'graph'").item_id) == {500}
    assert 500 not in set(table(run, "topic_items").item_id)


def test_the_manifest_and_latest_describe_the_run(run, shop):
    output = Path(run.path).parent
    pointer = {
        "format_version": 4,
        "run_id": "first",
        "path": "first",
        "since": None,
        "until": None,
    }
    assert json.loads((output / "latest.json").read_text()) == pointer
    assert sorted(os.listdir(output)) == ["_topic_ids.json", "first", "latest.json"]
    events = json.loads((output / "first/manifest.json").read_text())["events"]
    assert (events["rows_read"], events["rows_dropped"]) == (
        len(shop.events),
        {"nets_to_zero_or_less": 1},
    )
    assert run.manifest["edges"]["item_coverage"] == 1


def test_a_loaded_model_gives_the_published_profiles(run, shop):
    model, published = urnlda.load(Path(run.path).parent), table(run, "user_topics")
    for user, events in shop.events.groupby("user_id"):
        rows = published[published.user_id == user].sort_values("rank")
        profile = model.profile(
            [*events.item_id[::-1], "unknown"], weights=[*events.weight[::-1], 1]
        )
        assert list(profile.items()) == list(zip(rows.topic_id, rows.weight, strict=True))
        assert set(rows.source) == {"fallback" if user == 999 else "model"}


def test_loading_needs_no_spark(run):
    script = "import sys, urnlda; p = urnlda.load(sys.argv[1]).profile([3])\n"
    script += "print('pyspark' in sys.modules, p)"
    said = subprocess.check_output([sys.executable, "-c", script, run.path], text=True)
    assert said.strip() == f"False {urnlda.load(run).profile(['3'])}"


@pytest.mark.parametrize(
    ("pattern", "content", "message"),
    [
        ("manifest.json", None, "no finished run"),
        ("manifest.json", b'{"format_version": 99}', "Upgrade urnlda"),
        ("_model/model.json", b'{"format_ver', "damaged"),
        ("_model/model.json", b'{"format_version": 1}', "damaged"),
        ("_model/model.json", b"[]", "damaged"),
        ("_model/items/*.parquet", None, "damaged"),
        ("_model/items/*.parquet", b"PAR1", "damaged"),
    ],
)
def test_a_broken_run_is_refused(run, tmp_path, pattern, content, message):
    for path in Path(shutil.copytree(run.path, tmp_path / "run")).glob(pattern):
        path.unlink() if content is None else path.write_bytes(content)
    with pytest.raises(urnlda.ModelError, match=message):
        urnlda.load(tmp_path / "run")


def test_a_model_whose_files_do_not_belong_together_is_refused(run, shop, tmp_path):
    folder = shutil.copytree(run.path, tmp_path / "run")
    summary = json.loads((folder / "_model/model.json").read_text())
    fewer = {name: each[:2] if isinstance(each, list) else each for name, each in summary.items()}
    (folder / "_model/model.json").write_text(json.dumps(fewer | {"themes": []}))
    with pytest.raises(urnlda.ModelError, match="its topics do not fit"):
        urnlda.load(folder)
    with pytest.raises(urnlda.ModelError, match="its topics do not fit"):
        urnlda.score(shop.events, folder, output=tmp_path / "scores")


def test_other_blocks_and_shuffled_rows_give_the_same_tables(
    monkeypatch, run, shop, tmp_path, capsys
):
    for name, frame in (("events", shop.events), ("edges", shop.edges)):
        (tmp_path / name).mkdir()
        shuffled = frame.sample(frac=1, random_state=0)
        for part in range(3):
            shuffled[part::3].to_parquet(tmp_path / name / f"{part}.parquet", index=False)
    flags = [f"--set={name}={value}" for name, value in shop.settings.items()]
    flags += [f"--{name}={tmp_path / name}" for name in ("events", "edges", "output")]
    flags += [f"--items={shop.folder}/items.parquet", "--set=training.checkpoint_every=6"]
    monkeypatch.setattr(plan, "_CELLS_PER_BLOCK", 700)  # for several blocks of items
    monkeypatch.setattr(item_neighbours, "_TOKENS_WORTH_A_COPY", 100)  # and tasks of co-occurrence
    flags += ["--blocks=7", "--engine=local", "--set=training.threads=3"]
    assert main(["train", *flags, "--run-id=second"]) == 0
    assert_same_tables(run, tmp_path / "output/second")
    assert table(run, "topics").npmi.notna().any()
    manifest = json.loads((tmp_path / "output/second/manifest.json").read_text())
    assert manifest["input_fingerprint"] == run.manifest["input_fingerprint"]
    assert manifest["metrics"] == run.manifest["metrics"]
    printed = capsys.readouterr()
    assert "aisle" in printed.out
    assert "1 nets to zero or less" in printed.err
    assert "Sweep 14/14, log-likelihood" in printed.err


def test_score_and_evaluate_do_not_depend_on_the_blocks(monkeypatch, run, shop, tmp_path, capsys):
    flags = [f"--model={run.path}", f"--events={shop.folder}/events.parquet", "--engine=local"]
    printed = []
    for blocks, cells in ((1, 10**9), (5, 300)):
        monkeypatch.setattr(reader, "_CELLS_PER_BLOCK", cells)
        own = [*flags, f"--set=training.blocks={blocks}", f"--set=training.threads={blocks}"]
        assert main(["score", *own, f"--output={tmp_path}", f"--run-id={blocks}"]) == 0
        for name in ("user_topics", "recommendations"):
            assert len(list(tmp_path.glob(f"{blocks}/{name}/*.parquet"))) == blocks
            scored = table(tmp_path / str(blocks), name)
            pd.testing.assert_frame_equal(scored, table(run, name), check_exact=True)
        assert main(["evaluate", *own]) == 0
        printed.append(json.loads(capsys.readouterr().out))
    assert printed[0] == printed[1]


@pytest.mark.parametrize(
    ("read", "kind"),
    [
        (pd.read_parquet, pd.DataFrame),
        (pl.read_parquet, pl.DataFrame),
        (pl.scan_parquet, pl.DataFrame),
        (pq.read_table, pa.Table),
        (str, pd.DataFrame),
    ],
    ids=["pandas", "polars", "lazy polars", "arrow", "path"],
)
def test_tables_come_back_as_the_kind_that_was_given(run, shop, tmp_path, read, kind):
    given = [read(shop.folder / f"{name}.parquet") for name in ("events", "edges", "items")]
    trained = urnlda.train(*given, output=tmp_path / "runs", settings=shop.settings)
    scored = urnlda.score(given[0], trained, output=tmp_path / "scores")
    assert_same_tables(run, trained)
    assert {type(getattr(trained, name)) for name in tables_of(run)} == {kind}
    assert type(scored.user_topics) is kind
    assert len(scored.recommendations) == len(run.recommendations)


EVERY_JOB = """
import sys
import pandas, polars, pyarrow.parquet
import urnlda
from urnlda.cli import main

events, items = (f"{sys.argv[1]}/{name}.parquet" for name in ("events", "items"))
for read in (pandas.read_parquet, polars.read_parquet, pyarrow.parquet.read_table, str):
    run = urnlda.train(read(events), output="api", settings={"training.sweeps": 4})
    run.topics, urnlda.score(read(events), run, output="api-scores").user_topics
for job in (
    "demo --sweeps 4",
    "train --events EVENTS --output out --sweeps 4",
    "score --events EVENTS --model out --output scores",
    "evaluate --events EVENTS --model out",
    "backtest --events TIMED --cut 2024-06-03 --sweeps 4 --topics 4",
    "report --model out",
    "build-graph --from events --events EVENTS --output shared",
    "build-graph --from text --items ITEMS --feature-col title --output alike",
    "tune --events EVENTS --output tuned.toml --topics 4 --sweeps 4 --set tune.trials=6",
):
    paths = {"EVENTS": events, "ITEMS": items, "TIMED": sys.argv[2]}
    flags = [paths.get(each, each) for each in job.split()]
    assert main([*flags, "--engine", "local"]) == 0, job
assert not {"pyspark", "py4j"} & set(sys.modules)
"""


def test_no_local_job_imports_spark(shop, timed, tmp_path):
    command = [sys.executable, "-c", EVERY_JOB, shop.folder, timed.folder / "events.parquet"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-2000:]


def test_the_manifest_times_each_phase_and_each_stage(shop, tmp_path, monkeypatch):
    monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=itertools.count().__next__))
    run = urnlda.train(shop.events, shop.edges, output=tmp_path, settings=shop.settings)
    timings, stages = run.manifest["timings"], run.manifest["stages"]
    assert list(timings) == ["read", "train", "write"]
    within = {
        "read": ["open", "scan_events", "deal_users", "scan_edges"],
        "train": ["try_graph", "choose_topics", "sweeps"],
        "write": ["assemble_model", "learn_ranking", "item_tables", "user_tables", "page"],
    }
    between = "earlier_runs", "check_input"
    assert set(stages) == {*within["read"], *between, *within["train"], *within["write"]}
    for phase, names in within.items():
        assert 0 < sum(stages[name] for name in names) == timings[phase]


def test_a_finished_run_id_is_not_trained_again(run, shop):
    paths = [shop.folder / f"{name}.parquet" for name in ("events", "edges", "items")]
    again = {"output": Path(run.path).parent, "run_id": "first", "settings": shop.settings}
    assert urnlda.train(*paths, **again).manifest == run.manifest
    with pytest.raises(urnlda.OutputError, match=r"other input.*--replace"):
        urnlda.train(paths[0], **again)


@pytest.mark.parametrize("output", ["09:30", "runs/2024-06-30T09:30", "a=b/run:1"])
def test_a_colon_in_a_path_is_a_plain_character(shop, tmp_path, monkeypatch, output):
    monkeypatch.chdir(tmp_path)
    shutil.copy(shop.folder / "events.parquet", "at:09.parquet")
    flags = ["--events=at:09.parquet", "--engine=local"]
    for _ in range(2):
        assert main(["train", *flags, f"--output={output}", "--sweeps=4", "--topics=4"]) == 0
    assert main(["score", *flags, f"--model={output}", f"--output={output}-scores"]) == 0
    assert len(urnlda.load(output).recommend([1])) == 20


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--events", "absent.csv"], "no events at absent.csv"),
        (["--user-col", "customer"], "no column 'customer'"),
        (["--set", "events.min_users_per_item=9999"], "events.min_users_per_item"),
        (["--run-id", "../elsewhere"], "run id cannot be"),
        (["--output", os.devnull + "/out"], "Cannot write to"),
    ],
)
def test_bad_input_exits_2_and_publishes_nothing(shop, tmp_path, capsys, flags, message):
    usual = {"--events": f"{shop.folder}/events.parquet", "--output": f"{tmp_path}/out"}
    given = [f"{flag}={value}" for flag, value in (usual | dict([flags])).items()]
    assert main(["train", *given, "--engine=local"]) == 2
    said = capsys.readouterr().err
    assert message in said
    assert said.count("\n") == 1
    assert not os.listdir(tmp_path)


def test_a_place_that_load_cannot_open_names_the_cure():
    with pytest.raises(urnlda.ModelError, match="/dbfs/"):
        urnlda.load("dbfs:/topics")


@pytest.mark.parametrize("topics", ["auto", 5])
def test_a_manifests_settings_give_the_same_tables_warm_or_cold(shop, tmp_path, topics):
    def two_nights(name, settings):
        output = tmp_path / name
        return [
            urnlda.train(
                shop.events, output=output, settings=settings, run_id=each, warm_start="latest"
            )
            for each in "ab"
        ]

    runs = two_nights("first", {"model.topics": topics})
    for run, again in zip(runs, two_nights("again", runs[0].manifest["settings"]), strict=True):
        assert_same_tables(run, again)
    other = {"model.topics": topics, "model.beta": 0.02 if topics == 5 else 0.01}
    with pytest.raises(urnlda.OutputError, match="from other settings"):
        two_nights("first", other)


def test_the_manifest_keeps_warnings_that_the_caller_does_not_log(shop, tmp_path, caplog):
    events = shop.events.assign(paid=["free", *range(len(shop.events) - 1)]).astype({"paid": str})
    with caplog.at_level("ERROR", "urnlda"):
        run = urnlda.train(
            events, output=tmp_path, settings=shop.settings | {"events.value_col": "paid"}
        )
    assert not caplog.records
    assert "--value-col is empty" in run.manifest["warnings"][0]
