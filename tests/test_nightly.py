"""One night after another, through the command line."""

import contextlib
import io
import json
import os
import shutil
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from helpers import assert_same_tables, planted, table
from urnlda.cli import main
from urnlda.training import plan, trainer

SETTINGS = {
    "model.topics": 4,
    "model.alpha_sum": 1,
    "training.sweeps": 80,
    "training.warm_sweeps": 12,
    "training.checkpoint_every": 7,
    "gate.held_out": 0.1,
    "recommend.count": 0,
    "recommend.neighbours": 0,
}


def night(events, output, day, *flags):
    """Train on the 20 days before March `day`. Returns the exit status."""
    path = output.parent / "events.parquet"
    events.to_parquet(path, index=False)
    until = pd.Timestamp(2024, 3, day)
    window = [f"--since={until - pd.Timedelta(days=20)}", f"--until={until}", f"--run-id=day{day}"]
    settings = [f"--set={name}={value}" for name, value in SETTINGS.items()]
    job = ["train", f"--events={path}", f"--output={output}", "--warm-start=latest"]
    return main([*job, "--engine=local", *window, *settings, *flags])


def document(path):
    return json.loads(path.read_text())


@pytest.fixture(scope="module")
def nights(spark, tmp_path_factory):
    """Two nights, between which users and items come and go."""
    log, output = planted(users=500, length=16), tmp_path_factory.mktemp("nights") / "out"
    days = np.random.default_rng(0).uniform(0, 21, len(log.users))
    days[(log.items == 24) | (log.users == 0)], days[(log.items == 49) | (log.users == 1)] = 0, 20.5
    times = pd.Timestamp(2024, 3, 1) + pd.to_timedelta(days, "D").round("s")
    users = [f"private-{user}" for user in log.users]
    events = pd.DataFrame({"user_id": users, "item_id": log.items, "timestamp": times})
    with contextlib.redirect_stderr(io.StringIO()) as said:
        assert night(events, output, 21) == 0
    after_one = shutil.copytree(output, output.parent / "after one")
    assert night(events, output, 22) == 0
    return SimpleNamespace(events=events, output=output, after_one=after_one, said=said.getvalue())


@pytest.fixture
def output(nights, tmp_path):
    return shutil.copytree(nights.after_one, tmp_path / "out")


def test_the_first_night_starts_cold_and_the_second_keeps_its_topics(nights):
    assert "Starting cold" in nights.said
    second = document(nights.output / "day22/manifest.json")
    assert (second["warm_start_run_id"], second["metrics"]["sweeps"]) == ("day21", 12)
    assert second["gate"]["passed"]
    assert len(second["gate"]["checks"]) == 4
    runs = nights.output / "day21", nights.output / "day22"
    assert [set(table(run, "topic_lineage").change) for run in runs] == [{"born"}, {"kept"}]
    aisles = [list(table(run, "topic_items").query("rank == 1").item_id // 25) for run in runs]
    assert aisles[0] == aisles[1]
    assert set(table(runs[1], "item_topics").item_id) == set(range(100)) - {24}


def test_only_the_paths_that_the_manifest_lists_hold_users_data(nights):
    def content(path):
        return pd.read_parquet(path).to_csv() if path.suffix == ".parquet" else path.read_text()

    files = (path for path in nights.output.rglob("[!.]*") if path.is_file())
    holding = {path.parent for path in files if "private-" in content(path)}
    listed = document(nights.output / "day22/manifest.json")["user_data"]
    assert holding == {nights.output / run / name for run in ("day21", "day22") for name in listed}
    assert sorted(os.listdir(nights.output)) == ["_topic_ids.json", "day21", "day22", "latest.json"]


def test_a_cold_backfill_with_other_topics_keeps_ids_and_leaves_latest(nights, tmp_path):
    output = shutil.copytree(nights.output, tmp_path / "out")
    flags = ["--until=2024-03-21T12:00", "--run-id=noon", "--topics=5", "--seed=1", "--warm-start="]
    assert night(nights.events, output, 21, *flags) == 0
    manifest = document(output / "noon/manifest.json")
    assert (manifest["previous_run_id"], manifest["warm_start_run_id"]) == ("day21", None)
    assert list(table(output / "noon", "topic_lineage").query("change == 'kept'").topic_id) == [
        *range(4)
    ]
    assert document(output / "latest.json")["run_id"] == "day22"


def stop_after(sweep, monkeypatch):
    @contextlib.contextmanager
    def watching(_):
        def watch(number, _):
            if number == sweep:
                raise KeyboardInterrupt

        yield watch

    monkeypatch.setattr(trainer, "watching", watching)


@pytest.mark.parametrize(
    "flags",
    [
        ["--blocks=3"],
        ["--engine=spark", "--set=training.exchange=broadcast"],
        ["--engine=spark", "--set=training.exchange=partial"],
    ],
    ids=["local", "broadcast", "partial"],
)
def test_a_resumed_warm_run_equals_an_uninterrupted_one(nights, output, monkeypatch, flags):
    monkeypatch.setattr(plan, "_CELLS_A_BLOCK", 300)
    with monkeypatch.context() as patch:
        stop_after(8, patch)
        assert night(nights.events, output, 22, *flags) == 130
    assert document(output / "latest.json")["run_id"] == "day21"
    # Neither the order of the rows nor those outside the window are part of the fingerprint.
    inside = nights.events[nights.events.timestamp >= "2024-03-02"]
    assert night(inside[::-1], output, 22, *flags) == 0
    assert document(output / "day22/manifest.json")["resumed_from_sweep"] == 7
    assert_same_tables(nights.output / "day22", output / "day22")
    assert not (output / "_staging").exists()


def test_late_rows_make_a_rerun_start_afresh(nights, output, monkeypatch, capsys):
    stop_after(8, monkeypatch)
    for events in (nights.events[:-5], nights.events):
        assert night(events, output, 22) == 130
    assert "Starting afresh" in capsys.readouterr().err


SPOILT = {
    "gate.min_rows_share": lambda events: events[::10],
    "gate.max_event_age_days": lambda events: events[events.timestamp < "2024-03-15"],
    "gate.max_dropped_rise": lambda events: events.assign(
        user_id=events.user_id.where(events.index % 3 > 0)
    ),
    "gate.max_gain_loss": lambda events: events.assign(
        item_id=np.random.default_rng(0).permutation(events.item_id)
    ),
}


@pytest.mark.parametrize("setting", SPOILT)
def test_a_bad_night_exits_3_keeps_its_evidence_and_leaves_latest(nights, output, setting):
    assert night(SPOILT[setting](nights.events), output, 22) == 3
    checks = document(output / "_refused/day22/manifest.json")["gate"]["checks"]
    assert [check["setting"] for check in checks if not check["passed"]] == [setting]
    status = document(output / "_failed/day22/status.json")
    assert (status["exit_status"], status["retry"]) == (3, False)
    assert document(output / "latest.json")["run_id"] == "day21"
    assert not {"day22", "_staging"} & set(os.listdir(output))


def test_force_publish_overrides_the_gate(nights, output):
    assert night(nights.events[::10], output, 22, "--force-publish") == 0
    assert document(output / "latest.json")["run_id"] == "day22"
    assert not document(output / "day22/manifest.json")["gate"]["passed"]
