"""One night after another, through the command line."""

import contextlib
import io
import json
import os
import shutil
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

import urnlda
from helpers import assert_same_tables, planted, table
from urnlda.cli import main
from urnlda.gate.checks import CHECKS
from urnlda.gate.comparison import Night
from urnlda.gate.run_figures import RunFigures
from urnlda.gate.verdict import judge
from urnlda.training import plan, resumable

SETTINGS = {
    "model.topics": 4,
    "model.alpha_sum": 1,
    "training.sweeps": 80,
    "training.warm_sweeps": 12,
    "training.checkpoint_every": 7,
    "events.min_users_per_item": 1,
    "gate.held_out": 0.1,
    "recommend.count": 0,
    "recommend.neighbours": 0,
}


def train(events, output, run_id, *flags):
    """With an open window. Returns the exit status."""
    path = output.parent / "events.parquet"
    events.to_parquet(path, index=False)
    settings = [f"--set={name}={value}" for name, value in SETTINGS.items()]
    job = ["train", f"--output={output}", "--warm-start=latest"]
    job += [] if any(each.startswith("--events") for each in flags) else [f"--events={path}"]
    return main([*job, f"--run-id={run_id}", "--engine=local", *settings, *flags])


def night(events, output, day, *flags):
    """Train on the 20 days before March `day`."""
    until = pd.Timestamp(2024, 3, day)
    window = [f"--since={until - pd.Timedelta(days=20)}", f"--until={until}"]
    return train(events, output, f"day{day}", *window, *flags)


def failed_checks(run):
    checks = document(run / "manifest.json")["gate"]["checks"]
    return [check["name"] for check in checks if not check["passed"]]


def document(path):
    return json.loads(path.read_text())


@pytest.fixture(scope="module")
def nights(tmp_path_factory):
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
    assert [each["name"] for each in second["gate"]["skipped"]] == ["titles_kept"]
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

    monkeypatch.setattr(resumable, "watching", watching)


def test_a_resumed_warm_run_equals_an_uninterrupted_one(nights, output, monkeypatch):
    monkeypatch.setattr(plan, "_CELLS_PER_BLOCK", 300)
    flags = ["--blocks=3"]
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


def scrambled(column):
    return np.random.default_rng(0).permutation(column)


# These checks would refuse most of the faults below first. They have tests in test_gate.py.
ANY_CONTENT = [f"--set=gate.min_{name}_kept=0" for name in ("events", "users", "profiles")]
SPOILT = {
    "a tenth of the rows": (lambda events: events[::10], ["rows", "tokens"]),
    "stale": (lambda events: events[events.timestamp < "2024-03-15"], ["freshness"]),
    "null users": (
        lambda events: events.assign(user_id=events.user_id.where(events.index % 3 > 0)),
        ["dropped_rows"],
    ),
    "scrambled items": (
        lambda events: events.assign(item_id=scrambled(events.item_id)),
        ["held_out_gain"],
    ),
    "one user": (lambda events: events.assign(user_id="unknown"), ["users", "tokens"]),
    "one item": (lambda events: events.assign(item_id=7), ["items", "tokens"]),
    "cut users": (lambda events: events.assign(user_id=events.user_id.str[:10]), ["users"]),
    "rounded items": (lambda events: events.assign(item_id=events.item_id // 3 * 3), ["items"]),
    "a user for each row": (lambda events: events.assign(user_id=events.index), ["held_out_gain"]),
    "new item ids": (lambda events: events.assign(item_id=events.item_id + 1000), ["topics_kept"]),
}


@pytest.mark.parametrize("fault", SPOILT)
def test_a_bad_night_exits_3_and_leaves_latest_until_its_input_is_fixed(nights, output, fault):
    spoil, checks = SPOILT[fault]
    assert night(spoil(nights.events), output, 22, *ANY_CONTENT) == 3
    assert failed_checks(output / "_refused/day22") == checks
    has_trained = checks[0] in ("held_out_gain", "topics_kept")
    assert (output / "_refused/day22/topics").exists() == has_trained
    assert "Refused." in (output / "_refused/day22/report.html").read_text()
    status = document(output / "_failed/day22/status.json")
    assert (status["exit_status"], status["retry"]) == (3, False)
    assert document(output / "latest.json")["run_id"] == "day21"
    assert not {"day22", "_staging"} & set(os.listdir(output))
    assert night(nights.events, output, 22) == 0
    assert sorted(os.listdir(output)) == sorted(os.listdir(nights.output))


def test_a_score_that_can_no_longer_be_computed_fails_its_check(nights, output, capsys):
    lax = [f"--set=gate.min_{name}_share=0" for name in ("users", "tokens")]
    assert night(nights.events.assign(user_id="unknown"), output, 22, *lax, *ANY_CONTENT) == 3
    assert "held_out_gain" in failed_checks(output / "_refused/day22")
    assert "too few withheld pairs" in capsys.readouterr().err
    assert night(nights.events, output, 22, "--set=gate.held_out=0") == 0


def gain(run):
    return document(run / "manifest.json")["metrics"]["held_out"]["gain"]


@pytest.mark.parametrize("fault", SPOILT)
def test_a_good_night_follows_a_bad_one_that_was_forced(nights, output, fault):
    assert night(SPOILT[fault][0](nights.events), output, 22, "--force-publish") == 0
    assert document(output / "latest.json")["run_id"] == "day22"
    assert not document(output / "day22/manifest.json")["gate"]["passed"]
    assert night(nights.events, output, 23) == 0
    assert gain(output / "day23") > 0.7 * gain(output / "day21")


@pytest.mark.parametrize("fault", ["one user", "scrambled items", "new item ids"])
def test_a_bad_night_that_no_check_caught_is_no_standard_for_later_ones(nights, output, fault):
    spoilt = SPOILT[fault][0](nights.events)
    assert night(spoilt, output, 22, "--force-publish") == 0
    rewrite(output / "day22/manifest.json", gate={"passed": True, "checks": []})
    assert night(nights.events, output, 23) == 0
    if fault != "new item ids":  # Topics that turn over two nights running are taken for usual.
        assert night(spoilt, output, 24) == 3


def test_a_good_night_follows_one_with_every_row_many_times(nights, output):
    assert night(pd.concat([nights.events] * 3), output, 22) == 0
    assert night(nights.events[::10], output, 23) == 3
    assert night(nights.events, output, 23) == 0


@pytest.mark.parametrize(
    ("topics", "blend", "kept", "passes"),
    [(200, 0.8, 187, True), (200, 0.8, 84, False), (200, 0, 84, True), (1000, 0.8, 469, True)],
)
def test_topics_that_are_mostly_noise_need_not_survive(nights, topics, blend, kept, passes):
    """Those that pass are what good nights of 74,000 tokens of Last.fm kept."""
    previous, run = (document(nights.output / f"day{day}/manifest.json") for day in (21, 22))
    for each in (previous, run):
        each["settings"]["model"]["topics"] = topics
        each["metrics"]["topics"], each["events"]["tokens"] = topics, 74_000
        each["settings"]["training"]["warm_blend"] = blend
    run["metrics"]["topic_changes"] = {"kept": kept, "retired": topics - kept}
    figures = RunFigures.of(run)
    figures = figures._replace(model=figures.model._replace(follows_previous=True))
    check = judge(CHECKS[-1], Night(figures, [RunFigures.of(previous)], None, None))
    assert (check["name"], check["passed"]) == ("topics_kept", passes)


def test_a_real_change_is_forced_once(nights, output):
    fewer = nights.events[nights.events.user_id < "private-25"]
    assert night(fewer, output, 22) == 3
    assert night(fewer, output, 22, "--force-publish") == 0
    assert night(fewer, output, 23) == 0


def test_a_bad_run_that_was_published_is_cured_by_replacing_it(nights, output):
    assert night(nights.events.assign(user_id="unknown"), output, 22, "--force-publish") == 0
    assert night(nights.events, output, 22) == 2
    assert night(nights.events, output, 22, "--replace") == 0
    assert_same_tables(nights.output / "day22", output / "day22")


def test_moving_a_bad_run_and_the_next_one_out_brings_back_the_topic_ids(nights, output):
    assert night(SPOILT["new item ids"][0](nights.events), output, 22, "--force-publish") == 0
    assert night(nights.events, output, 23) == 0
    assert table(output / "day23", "topics").topic_id.min() > 3
    for name in ("day22", "day23"):
        shutil.move(output / name, output.parent)
    assert night(nights.events, output, 23) == 0
    assert list(table(output / "day23", "topics").topic_id) == [0, 1, 2, 3]


def dated(events, rows, year):
    times = events.timestamp.where(events.index >= rows, pd.Timestamp(year, 1, 1))
    return events.assign(timestamp=times)


@pytest.mark.parametrize(("rows", "year"), [(1, 2042), (8, 2042), (1, 2025), (1, 2200)])
def test_a_handful_of_wrong_dates_does_not_set_the_end_of_time(nights, tmp_path, rows, year):
    output, decay = tmp_path / "out", "--set=events.half_life_days=30"
    assert train(dated(nights.events, rows, year), output, "stray", decay) == 0
    assert train(nights.events, output, "clean", decay) == 0
    stray, clean = (document(output / f"{each}/manifest.json") for each in ("stray", "clean"))
    assert stray["events"]["newest"] == clean["events"]["newest"]
    assert stray["events"]["tokens"] == pytest.approx(clean["events"]["tokens"], rel=0.01)
    assert document(output / "latest.json")["run_id"] == "clean"


@pytest.mark.parametrize("year", [2026, 2142])
@pytest.mark.parametrize("decay", [[], ["--set=events.half_life_days=30"]], ids=["flat", "decay"])
def test_after_a_night_of_many_wrong_dates_only_a_stale_one_is_refused(
    nights, tmp_path, year, decay
):
    events, output = nights.events, tmp_path / "out"
    assert train(events, output, "good", *decay) == 0
    assert train(dated(events, 2000, year), output, "bad", *decay, "--force-publish") == 0
    assert train(events[events.timestamp < "2024-03-15"], output, "next", *decay) == 3
    assert failed_checks(output / "_refused/next") == ["freshness"]
    assert train(events, output, "next", *decay) == 0
    assert document(output / "latest.json")["run_id"] == "next"


def test_a_log_whose_times_can_no_longer_be_read_is_refused(nights, output):
    assert train(nights.events.assign(timestamp="n/a"), output, "day22", "--time-col=none") == 3
    assert failed_checks(output / "_refused/day22") == ["freshness"]


def test_only_what_urnlda_wrote_is_ever_deleted(nights, output):
    names = ["notes.txt", "topics/notes.txt", "run/notes.txt", "0123abcd/report.html"]
    homes = ["_staging/day22", "_staging/_locks", "_failed/day22", "_refused/day22", "day21"]
    theirs = [output / home / name for home in homes for name in names]
    theirs += [output / "_failed/day22" / n for n in ("report.html", "topics/part-00000.parquet")]
    for path in theirs:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("mine")
        os.utime(path, (0, 0))
    theirs.append(output / "_staging/day22/events.parquet")
    nights.events.to_parquet(theirs[-1])
    assert night(SPOILT["scrambled items"][0](nights.events), output, 22) == 3
    assert night(nights.events, output, 22, f"--events={theirs[-1]}") == 0
    assert night(nights.events, output, 21, "--replace") == 0
    assert night(nights.events, output, 23, "--set=output.keep_runs=1") == 0
    left = {path for path in output.rglob("*") if path.is_file() and "day23" not in path.parts}
    assert left == {*theirs, output / "latest.json", output / "_topic_ids.json"}


def rewrite(path, /, **changes):
    path.write_text(json.dumps(document(path) | changes))


def overwrite(content):
    return lambda path: path.write_bytes(content)


def with_all_values(value):
    return lambda path: rewrite(path, **dict.fromkeys(document(path).keys() - {FORMAT}, value))


FORMAT = "format_version"
DAMAGE = {
    "deleted": lambda path: path.unlink(),
    "empty": overwrite(b""),
    "truncated": lambda path: path.write_bytes(path.read_bytes()[:30]),
    "not text": overwrite(b"\xff\x00\xfe" * 9),
    "a list": overwrite(b"[]"),
    "null": overwrite(b"null"),
    "no version": overwrite(b"{}"),
    "only a version": overwrite(b'{"format_version": 1}'),
    "text for values": with_all_values("\0"),
    "lists for values": with_all_values([{}]),
    "huge values": with_all_values(10**30),
}


@pytest.fixture
def two_nights(nights, tmp_path):
    return shutil.copytree(nights.output, tmp_path / "out")


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("name", ["latest.json", "_topic_ids.json"])
def test_repeating_an_old_run_id_rebuilds_the_folders_files(nights, two_nights, name, damage):
    DAMAGE[damage](two_nights / name)
    assert night(nights.events, two_nights, 21) == 0
    assert document(two_nights / name) == document(nights.output / name)


@pytest.mark.parametrize("path", ["gone", "day21", "..", "_refused/day22"])
def test_a_pointer_that_leads_elsewhere_is_rebuilt_before_the_sweeps(
    nights, two_nights, monkeypatch, path
):
    rewrite(two_nights / "latest.json", path=path)
    with pytest.raises(urnlda.ModelError, match="Name a run's own folder"):
        urnlda.load(two_nights)
    stop_after(1, monkeypatch)
    assert night(nights.events, two_nights, 23) == 130
    assert urnlda.load(two_nights).run_id == "day22"


def inside(key, **changes):
    return lambda path: rewrite(path, **{key: document(path)[key] | changes})


OF_A_MANIFEST = {
    **DAMAGE,
    "rows as text": inside("events", rows_kept="many"),
    "no time": inside("events", newest="yesterday"),
    "half a score": inside("metrics", held_out={"gain": 1}),
    "a setting out of range": inside("settings", model={"topics": -1}),
    "no verdict": lambda path: rewrite(path, gate={}),
    "no order": lambda path: rewrite(path, order="zzz"),
}


@pytest.mark.parametrize("damage", OF_A_MANIFEST)
def test_a_damaged_manifest_stops_no_later_night_and_loses_no_topic(nights, two_nights, damage):
    OF_A_MANIFEST[damage](two_nights / "day22/manifest.json")
    assert main(["report", f"--model={two_nights}/day22", "--engine=local"]) == 2
    assert night(nights.events[::10], two_nights, 23) == 3
    assert night(nights.events, two_nights, 23) == 0
    assert document(two_nights / "day23/manifest.json")["warm_start_run_id"] == "day22"
    assert set(table(two_nights / "day23", "topic_lineage").change) == {"kept"}
    assert night(nights.events, two_nights, 22) == 0  # which makes that run whole again
    assert_same_tables(nights.output / "day22", two_nights / "day22")
    assert urnlda.load(two_nights).run_id == "day23"


def test_a_manifest_with_settings_that_this_version_lacks_is_whole(nights, output):
    inside("settings", colours={"sky": "blue"})(output / "day21/manifest.json")
    assert night(nights.events[::10], output, 22) == 3


def spoil_a_page(path):
    """That of the topics' counts. The footer stays whole."""
    group = pq.read_metadata(path).row_group(0)
    columns = map(group.column, range(group.num_columns))
    counts = next(each for each in columns if each.path_in_schema.startswith("counts"))
    with path.open("r+b") as file:
        file.seek(counts.data_page_offset + counts.total_compressed_size // 2)
        file.write(b"\xff" * 8)


@pytest.mark.parametrize(
    ("pattern", "damage"),
    [
        ("items/part-00000*", spoil_a_page),
        *(("items/part-00000*", DAMAGE[each]) for each in ("deleted", "empty", "truncated")),
        *(("model.json", DAMAGE[each]) for each in ("deleted", "truncated", "lists for values")),
    ],
)
def test_a_damaged_previous_model_is_exit_2_and_moving_its_run_out_cures_it(
    nights, two_nights, capsys, pattern, damage
):
    damage(next((two_nights / "day22/_model").glob(pattern)))
    with pytest.raises(urnlda.ModelError, match="is damaged"):
        urnlda.load(two_nights)
    assert night(nights.events, two_nights, 23) == 2
    said = capsys.readouterr().err
    assert "Sweep" not in said
    assert said.splitlines()[-1].startswith(f"urnlda: {two_nights}/day22")
    assert "move that run's folder out" in said.splitlines()[-1]
    assert not document(two_nights / "_failed/day23/status.json")["retry"]
    shutil.move(two_nights / "day22", two_nights.parent)
    assert night(nights.events, two_nights, 23) == 0
    assert document(two_nights / "day23/manifest.json")["warm_start_run_id"] == "day21"
    assert urnlda.load(two_nights).run_id == "day23"


def test_a_damaged_model_is_also_cured_by_replacing_its_run(nights, two_nights):
    spoil_a_page(next(two_nights.glob("day22/_model/items/part-00000*")))
    assert night(nights.events, two_nights, 22, "--replace") == 0
    assert night(nights.events, two_nights, 23) == 0


def test_a_later_format_is_never_taken_for_damage(nights, output, capsys):
    rewrite(output / "latest.json", format_version=99)
    assert night(nights.events, output, 22) == 2
    assert "Upgrade urnlda" in capsys.readouterr().err
    assert document(output / "latest.json")[FORMAT] == 99
