import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import urnlda
from helpers import ROOT, assert_same_tables, table
from urnlda.cli import main
from urnlda.contracts import ID, TABLES
from urnlda.training import plan


def test_tables_have_their_published_columns_and_the_ids_types(run):
    for name, columns in TABLES.items():
        ids = {"user_id": "bigint", "item_id": "int"}
        expected = [
            (each.name, ids[each.name] if each.type == ID else each.type) for each in columns
        ]
        assert getattr(run, name).dtypes == expected
        assert (
            table(run, name)
            .filter([each.name for each in columns if not each.nullable])
            .notna()
            .all(axis=None)
        )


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
    ],
)
def test_ranks_start_at_one_and_ties_break_by_id(run, name, group, value, tie):
    ordered = table(run, name).sort_values([group, value, tie], ascending=[True, False, True])
    assert (ordered["rank"] == ordered.groupby(group).cumcount() + 1).all()


def test_a_label_is_the_top_items_titles(run):
    best = table(run, "topic_items").query("topic_id == 0").nsmallest(3, "rank").item_id
    assert table(run, "topics").label[0] == " · ".join(f"aisle {n // 25} no. {n}" for n in best)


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
        "format_version": 1,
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
        ("_model/items/*.parquet", None, "damaged"),
        ("_model/items/*.parquet", b"PAR1", "damaged"),
    ],
)
def test_a_broken_run_is_refused(run, tmp_path, pattern, content, message):
    for path in Path(shutil.copytree(run.path, tmp_path / "run")).glob(pattern):
        path.unlink() if content is None else path.write_bytes(content)
    with pytest.raises(urnlda.ModelError, match=message):
        urnlda.load(tmp_path / "run")


@pytest.mark.parametrize(("exchange", "blocks"), [("broadcast", 7), ("partial", 2)])
def test_spark_with_other_blocks_and_shuffled_rows_gives_the_same_tables(
    exchange, blocks, monkeypatch, spark, run, shop, tmp_path, capsys
):
    for name, frame in (("events", shop.events), ("edges", shop.edges)):
        (tmp_path / name).mkdir()
        for part in range(3):
            frame.sample(frac=1, random_state=0)[part::3].to_parquet(
                tmp_path / name / f"{part}.parquet", index=False
            )
    flags = [f"--set={name}={value}" for name, value in shop.settings.items()]
    flags += [f"--{name}={tmp_path / name}" for name in ("events", "edges", "output")]
    flags += [f"--items={shop.folder}/items.parquet", "--set=training.checkpoint_every=6"]
    before = spark.conf.getAll if hasattr(spark.conf, "getAll") else None
    held = set(spark.sparkContext._jsc.getPersistentRDDs())
    monkeypatch.setattr(plan, "_CELLS_A_BLOCK", 700)  # So that there are several blocks of items.
    flags += [f"--blocks={blocks}", f"--set=training.exchange={exchange}"]
    assert main(["train", *flags, "--run-id=second"]) == 0
    assert_same_tables(run, tmp_path / "output/second")
    manifest = json.loads((tmp_path / "output/second/manifest.json").read_text())
    assert manifest["input_fingerprint"] == run.manifest["input_fingerprint"]
    assert manifest["metrics"] == run.manifest["metrics"]
    assert set(spark.sparkContext._jsc.getPersistentRDDs()) <= held
    assert before == (spark.conf.getAll if before else None)
    printed = capsys.readouterr()
    assert "aisle" in printed.out
    assert "1 nets to zero or less" in printed.err
    assert "Sweep 14/14, log-likelihood" in printed.err


def test_a_finished_run_id_is_not_trained_again(run, shop, shop_frames):
    again = {"output": Path(run.path).parent, "run_id": "first", "settings": shop.settings}
    assert urnlda.train(*shop_frames, **again).manifest == run.manifest
    with pytest.raises(urnlda.OutputError, match=r"other input.*--replace"):
        urnlda.train(shop_frames[0], **again)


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
def test_bad_input_exits_2_and_publishes_nothing(spark, shop, tmp_path, capsys, flags, message):
    assert (
        main(
            ["train", f"--events={shop.folder}/events.parquet", f"--output={tmp_path}/out", *flags]
        )
        == 2
    )
    said = capsys.readouterr().err
    assert message in said
    assert said.count("\n") == 1
    assert not os.listdir(tmp_path)


def test_the_demo_runs_from_the_script_with_no_spark_noise(tmp_path):
    options = [
        "--master",
        "local[2]",
        "--driver-java-options",
        "-XX:TieredStopAtLevel=1 -Xss2m",
        "--",
    ]
    command = [ROOT / "spark-submit.sh", *options, "demo", "--engine", "local", "--output", "out"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert "rolling pin · cake tin · whisk" in done.stdout
    ours = ("Installing", "Events", "Edges", "  ", "Plan", "Sweep", "Writing", "Published")
    assert [line for line in done.stderr.splitlines() if not line.startswith(ours)] == []
    assert os.listdir(tmp_path) == ["out"]


def test_missing_java_names_the_command_that_installs_it(tmp_path):
    for command in ([ROOT / "spark-submit.sh"], [sys.executable, "-m", "urnlda"]):
        environment = {**os.environ, "JAVA_HOME": str(tmp_path)}
        done = subprocess.run([*command, "demo"], env=environment, capture_output=True, text=True)
        assert done.returncode == 2
        assert "Java 17" in done.stderr
        assert " install " in done.stderr
