"""Nights on which the users, the catalogue or the clock changed, and good ones that look so."""

import json
import logging
import shutil
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import urnlda
from helpers import ROOT, manifest_of, noise, planted, ring, uneven
from urnlda.cli import main
from urnlda.gate.checks import CHECKS
from urnlda.notices import kept_warnings, warn

DAY, START = pd.Timedelta(days=1), pd.Timestamp(2024, 1, 1)
FLAGS = [
    "--set=events.trust_ids=true",  # So that the gate sees the respelt ids.
    "--engine=local",
    "--topics=4",
    "--sweeps=40",
    "--warm-start=latest",
]
FLAGS += ["--set=gate.held_out=0.05", "--set=recommend.count=0", "--set=recommend.neighbours=0"]
FLAGS += ["--set=model.alpha_sum=1", "--set=topics.themes=0"]


def night(tables, output, day, *flags, is_open=False):
    """Train on the 60 days before `day`, and return the manifest, published or not."""
    until, given = START + day * DAY, []
    if is_open:
        tables = tables | {"events": tables["events"][lambda rows: rows.logged < until]}
    for name, rows in tables.items():
        rows.to_parquet(output.with_name(f"{name}.parquet"), index=False)
        given.append(f"--{name}={output.with_name(name)}.parquet")
    window = [] if is_open else [f"--since={until - 60 * DAY}", f"--until={until}"]
    status = main(
        ["train", *given, f"--output={output}", f"--run-id=d{day}", *window, *FLAGS, *flags]
    )
    assert status in (0, 3)
    return manifest_of(output / ("_refused" if status else "") / f"d{day}")


def failed(manifest):
    return [check["name"] for check in manifest["gate"]["checks"] if not check["passed"]]


def latest(output):
    return json.loads((output / "latest.json").read_text())["run_id"]


def with_times(events):
    times = START + pd.to_timedelta(np.random.default_rng(0).uniform(0, 130, len(events)), "D")
    return events.assign(timestamp=times.round("s"), logged=times)


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    log, links = planted(users=600, length=30), ring()
    events = with_times(pd.DataFrame({"user_id": log.users.astype(str), "item_id": log.items}))
    titles = [f"Acme own brand aisle{n // 25} no{n}" for n in range(100)]
    tables = {
        "events": events,
        "edges": pd.DataFrame({"src": links.src, "dst": links.dst}),
        "items": pd.DataFrame({"item_id": range(100), "title": titles}),
        "candidates": pd.DataFrame({"item_id": range(80)}),
    }
    output = tmp_path_factory.mktemp("gate") / "out"
    manifests = [night(tables, output, day) for day in (99, 100)]
    return SimpleNamespace(tables=tables, output=output, second=manifests[1])


@pytest.fixture
def output(shop, tmp_path):
    return shutil.copytree(shop.output, tmp_path / "out")


def changed(shop, table, change):
    return shop.tables | {table: change(shop.tables[table])}


def column(name, values):
    return lambda rows: rows.assign(**{name: values(rows)})


def shuffled(name):
    return column(name, lambda rows: np.random.default_rng(0).permutation(rows[name]))


def one_item_from(day):
    return column("item_id", lambda e: e.item_id.where(e.timestamp < START + day * DAY, 7))


def given_to_others(events):
    return events.assign(user_id=((events.user_id.astype(int) + 1) % 600).astype(str))


def inflated(events):
    return pd.concat([events.assign(user_id=events.user_id + mark) for mark in ("", "a", "b")])


FAST_CLOCK = column("timestamp", lambda e: e.timestamp + 30 * DAY)
USERS = ["events_kept", "users_kept"]
BROKEN = {
    "session ids": (
        "events",
        column("user_id", lambda e: e.user_id + e.timestamp.dt.strftime("-%m")),
        ["recent_users", *USERS],
    ),
    "respelt ids": ("events", column("user_id", lambda e: e.user_id + ".0"), USERS),
    "others' events": ("events", given_to_others, ["events_kept", "profiles_kept"]),
    "a day of respelt ids": (
        "events",
        column(
            "user_id", lambda e: e.user_id.where(e.timestamp < START + 100 * DAY, e.user_id + ".0")
        ),
        ["recent_users"],
    ),
    "two days of one user": (
        "events",
        column("user_id", lambda e: e.user_id.where(e.timestamp < START + 99 * DAY, "0")),
        ["recent_users"],
    ),
    "a week of shuffled items": (
        "events",
        lambda e: e.where(e.timestamp < START + 94 * DAY, shuffled("item_id")(e), axis=0),
        ["events_kept"],
    ),
    "a fast clock": ("events", FAST_CLOCK, ["events_kept"]),
    "two weeks of one item": ("events", one_item_from(87), ["recent_items", "events_kept"]),
    "a day of one item": ("events", one_item_from(100), ["recent_items"]),
    "no titles": ("items", lambda items: items[["item_id"]].assign(title=""), ["titles_kept"]),
    "one title": ("items", lambda items: items.assign(title="Acme"), ["titles_kept"]),
    "shuffled titles": ("items", shuffled("title"), ["titles_kept"]),
    "a scrambled graph": ("edges", shuffled("dst"), ["graph_fit"]),
    "one neighbour for all": ("edges", column("dst", lambda e: 7), ["graph_fit"]),
    "a graph of two items": ("edges", lambda edges: edges[:6], ["graph_coverage"]),
    "three candidates": ("candidates", lambda rows: rows[:3], ["candidates"]),
}


def test_a_good_night_passes_every_check(shop):
    gate = shop.second["gate"]
    passed = {check["name"] for check in gate["checks"] if check["passed"]}
    assert passed == {each.name for each in CHECKS} - {"name_texts_kept"}
    assert (gate["skipped"], shop.second["warnings"]) == ([], [])
    values = {check["name"]: check["value"] for check in gate["checks"]}
    assert [values[f"{name}_kept"] for name in ("events", "users", "titles")] == [1, 1, 1]


@pytest.mark.parametrize("fault", BROKEN)
def test_a_broken_night_is_refused_and_if_it_is_forced_a_good_one_follows(shop, output, fault):
    table, change, checks = BROKEN[fault]
    tables = changed(shop, table, change)
    assert failed(night(tables, output, 101)) == checks
    assert latest(output) == "d100"
    night(tables, output, 101, "--force-publish")
    assert failed(night(shop.tables, output, 102)) == []


@pytest.mark.parametrize(
    "fault", ["respelt ids", "a day of respelt ids", "no titles", "three candidates"]
)
def test_a_real_change_is_forced_once(shop, output, fault):
    tables = changed(shop, *BROKEN[fault][:2])
    night(tables, output, 101, "--force-publish")
    assert failed(night(tables, output, 102)) == []


def sale(events):
    """Five days' rows in one, and half of them on three items."""
    rows = events[events.timestamp < START + 5 * DAY].assign(timestamp=START + 100.5 * DAY)
    return pd.concat(
        [events, rows.assign(item_id=rows.item_id.where(rows.index % 2 > 0, rows.index % 3))]
    )


GOOD = {
    "a wave of new users": (
        "events",
        lambda e: pd.concat(
            [e, e[::2].assign(user_id=e.user_id + "a", timestamp=START + 100.5 * DAY)]
        ),
    ),
    "a sale": ("events", sale),
    "another region's users, with their past": ("events", inflated),
    "a few new titles": (
        "items",
        column("title", lambda i: i.title.where(i.item_id % 10 > 0, "New")),
    ),
    "all titles in a new style": (
        "items",
        column("title", lambda i: i.title.str.upper() + " (UK)"),
    ),
    "another good graph": ("edges", column("dst", lambda e: e.dst // 25 * 25 + (e.dst + 9) % 25)),
}


@pytest.mark.parametrize("change", GOOD)
def test_an_ordinary_change_passes(shop, output, change):
    manifest = night(changed(shop, *GOOD[change]), output, 101)
    assert (failed(manifest), manifest["warnings"]) == ([], [])


@pytest.mark.parametrize(
    "flag", ["--warm-start=", "--set=events.half_life_days=20", "--set=items.title_col=none"]
)
def test_a_deliberate_change_of_settings_passes(shop, output, flag):
    manifest = night(shop.tables, output, 101, flag)
    assert failed(manifest) == []
    assert manifest["gate"]["skipped"]


@pytest.mark.parametrize(
    ("change", "checks"),
    [
        (shuffled("tags"), ["name_texts_kept"]),
        (column("tags", lambda i: None), ["name_texts_kept"]),
        (column("tags", lambda i: i.tags.where(i.item_id % 2 > 0, "")), ["name_texts_kept"]),
        (column("tags", lambda i: i.tags.str.upper() + " UK"), []),
        (lambda i: i[i.item_id < 100], []),
        (lambda i: pd.concat([i, i.assign(item_id=i.item_id + 400)]), []),
    ],
    ids=["shuffled", "lost", "half lost", "restyled", "unsold items removed", "items added"],
)
@pytest.mark.parametrize("flags", [["--name-col=tags"], []], ids=["given", "found"])
def test_the_texts_that_names_come_from_are_compared(shop, tmp_path, change, checks, flags):
    output = tmp_path / "out"
    items = shop.tables["items"].merge(pd.DataFrame({"item_id": range(400)}), how="right")
    items["tags"] = [f"shelf{n // 5} kind{n % 7}" for n in items.item_id]
    assert failed(night(shop.tables | {"items": items}, output, 101, *flags)) == []
    manifest = night(shop.tables | {"items": change(items)}, output, 102, *flags)
    assert failed(manifest) == checks
    assert "name_texts_kept" in [check["name"] for check in manifest["gate"]["checks"]]


def test_a_table_that_is_left_out_on_purpose_fails_no_check(shop, output):
    off = (f"--{name}=none" for name in shop.tables if name != "events")
    manifest = night({"events": shop.tables["events"]}, output, 101, *off)
    assert failed(manifest) == manifest["warnings"] == []


def test_leaving_out_a_guest_who_had_most_of_the_rows_passes(shop, tmp_path):
    events, output = shop.tables["events"], tmp_path / "out"
    tables = {"events": pd.concat([events, *[events.assign(user_id="guest")] * 2])}
    assert "guest'" not in str(night(tables, output, 100)["warnings"])
    excluded = {"exclude-users": pd.DataFrame({"user_id": ["guest"]})}
    assert failed(night(tables | excluded, output, 101)) == []


def test_a_window_that_has_moved_far_passes(shop, output):
    assert failed(night(shop.tables, output, 130)) == []


@pytest.mark.parametrize("good_nights", [1, 2])
def test_two_inflated_nights_block_no_good_one(shop, output, good_nights):
    if good_nights == 1:
        shutil.rmtree(output / "d99")
    for day in (101, 102):
        assert failed(night(changed(shop, "events", inflated), output, day)) == []
    assert failed(night(changed(shop, "events", lambda e: e[::5]), output, 103))[0] == "rows"
    assert failed(night(shop.tables, output, 103)) == []


@pytest.mark.parametrize("change", [inflated, FAST_CLOCK, BROKEN["respelt ids"][1]])
def test_a_good_night_follows_a_bad_one_though_only_one_run_is_kept(shop, output, change):
    one = "--set=output.keep_runs=1"
    night(shop.tables, output, 101, one)
    night(changed(shop, "events", change), output, 102, one, "--force-publish")
    assert "rows" in failed(night(changed(shop, "events", lambda e: e[::5]), output, 103, one))
    assert failed(night(shop.tables, output, 103, one)) == []
    assert [each.name for each in output.glob("d*")] == ["d103"]


def test_a_fast_clock_with_an_open_window_blocks_only_stale_nights(shop, tmp_path):
    output, events = tmp_path / "out", {"events": shop.tables["events"]}
    for day in (86, 93):
        night(events, output, day, is_open=True)
    night({"events": FAST_CLOCK(events["events"])}, output, 100, "--force-publish", is_open=True)
    assert failed(night(events, output, 87, is_open=True)) == ["freshness"]
    assert failed(night(events, output, 107, is_open=True)) == []
    assert latest(output) == "d107"


def clock(days):
    return column("timestamp", lambda e: e.timestamp + days * DAY)


@pytest.mark.parametrize(
    ("days", "is_open"),
    [(30, True), (7, True), (-30, True), (-365, True), (30, False), (-9, False)],
)
def test_a_first_run_with_a_wrong_clock_blocks_no_good_night(shop, tmp_path, days, is_open):
    output, events = tmp_path / "out", shop.tables["events"]
    night(
        {"events": clock(days)(events[events.logged < START + 100 * DAY])},
        output,
        100,
        is_open=is_open,
    )
    second = night({"events": events}, output, 101, is_open=is_open)
    assert (failed(second), latest(output)) == ([], "d101")
    assert (
        f"now dated {abs(days)} days {'earlier' if days > 0 else 'later'}" in second["warnings"][0]
    )
    assert failed(night({"events": events}, output, 102, is_open=is_open)) == []


@pytest.mark.parametrize(("days", "check"), [(30, "events_kept"), (-9, "freshness")])
def test_a_second_run_that_loses_events_to_a_wrong_clock_is_refused(shop, output, days, check):
    shutil.rmtree(output / "d100")
    events = shop.tables["events"][lambda e: e.logged < START + 100 * DAY]
    assert check in failed(night(shop.tables | {"events": clock(days)(events)}, output, 100))


def test_a_first_run_whose_events_ended_when_it_ran_has_the_right_clock(shop, tmp_path):
    output, today = tmp_path / "out", (pd.Timestamp.now() - START).days - 100
    night({"events": clock(today)(shop.tables["events"])}, output, 100, is_open=True)
    slow = {"events": clock(today - 30)(shop.tables["events"])}
    assert "freshness" in failed(night(slow, output, 101, is_open=True))


def test_the_age_of_older_runs_does_not_excuse_a_stale_export(shop, tmp_path):
    output, events = tmp_path / "out", {"events": shop.tables["events"]}
    for day in (86, 93, 100):
        night(events, output, day, is_open=True)
    assert failed(night(events, output, 92, is_open=True)) == ["freshness"]


@pytest.mark.parametrize("until", ["2101-10-01", "2025-04-09"])
def test_a_first_run_whose_window_ends_far_too_late_does_not_hold_latest(shop, tmp_path, until):
    night(shop.tables, tmp_path / "out", 99, f"--until={until}")
    assert night(shop.tables, tmp_path / "out", 100)["previous_run_id"] == "d99"
    assert latest(tmp_path / "out") == "d100"


def test_a_folder_that_such_a_run_already_holds_is_freed(shop, output):
    frozen = manifest_of(output / "d100") | {
        "format_version": 3,
        "order": "2101-10-01T00:00:00+00:00",
    }
    (output / "d100/manifest.json").write_text(json.dumps(frozen))
    night(shop.tables, output, 101)
    assert latest(output) == "d101"


def test_a_backfill_says_that_readers_will_not_get_it(shop, output, capsys):
    night(shop.tables, output, 98)
    said = capsys.readouterr().err
    assert "latest.json stays on d100" in said
    assert f"Published {output}/d98, as a backfill only." in said


def test_a_refused_runs_page_says_what_to_do_and_what_was_not_checked(shop, output):
    manifest = night(changed(shop, "candidates", lambda rows: rows[:3]), output, 101)
    page = (output / "_refused/d101/report.html").read_text()
    assert "it knows 3 of the candidates, against 80" in page
    for said in ("at least 50% of the usual candidates", "stock list", "Export --candidates again"):
        assert said in page
    assert [each["name"] for each in manifest["gate"]["skipped"]] == [
        "held_out_gain",
        "topics_kept",
    ]


@pytest.mark.parametrize(
    ("change", "checks"), [(lambda e: e, []), (given_to_others, ["profiles_kept"])]
)
def test_very_uneven_interests_with_no_times_are_judged_by_their_profiles(tmp_path, change, checks):
    events = uneven(users=600).astype({"user_id": str}).assign(logged=START)
    night({"events": events.sample(frac=0.9, random_state=0)}, tmp_path / "out", 1, is_open=True)
    later = change(events.sample(frac=0.9, random_state=1))
    manifest = night({"events": later}, tmp_path / "out", 2, is_open=True)
    assert (failed(manifest), manifest["warnings"]) == (checks, [])


@pytest.mark.parametrize("size", [(600, 300, 20), (8, 10, 6)], ids=["noise", "tiny"])
def test_noise_passes_even_if_it_is_drawn_afresh(tmp_path, size):
    for day in (100, 101):
        ends = np.random.default_rng(day).integers(size[1], size=(3 * size[1], 2))
        edges = pd.DataFrame(ends, columns=["src", "dst"])
        manifest = night(
            {"events": noise(*size, seed=day), "edges": edges},
            tmp_path / "out",
            day,
            "--set=gate.max_event_age_days=30",
            "--warm-start=",
        )
        assert (failed(manifest), manifest["warnings"]) == ([], [])


@pytest.mark.parametrize("share", [1, 0.9], ids=["all of them", "most of them"])
def test_bots_that_take_the_same_items_are_warned_of_with_those_items(shop, output, share):
    theirs = list(range(4, 100, 5))
    bots = pd.MultiIndex.from_product([[f"bot-{n}" for n in range(60)], theirs])
    bots = bots.to_frame(False, ["user_id", "item_id"]).sample(frac=share, random_state=0)
    bots["timestamp"] = START + 60 * DAY
    manifest = night(changed(shop, "events", lambda e: pd.concat([e, bots])), output, 101)
    (warning,) = manifest["warnings"]
    assert "About 9% of the users take nearly the same 20 items" in warning
    assert all(f"'{item}'" in warning for item in theirs)
    assert "bot-" not in (output / "d101/report.html").read_text()


def test_a_stored_warning_holds_no_users_id(shop, output, capsys):
    odd = shop.tables["events"][:2].assign(
        user_id=["987654.0", "9.87655E+11"], timestamp=START + 99 * DAY
    )
    manifest = night(changed(shop, "events", lambda e: pd.concat([e, odd])), output, 101)
    assert "987654.0" in capsys.readouterr().err
    assert len(manifest["warnings"]) == 2
    assert "8765" not in str(manifest["warnings"])


def test_keeping_warnings_does_not_silence_them(monkeypatch, capsys):
    monkeypatch.setattr(logging.getLogger("urnlda"), "propagate", False)
    with kept_warnings() as kept:
        warn("Ann is odd.", stored="A user is odd.")
    assert (kept, capsys.readouterr().err) == (["A user is odd."], "Ann is odd.\n")


def test_a_run_of_format_2_is_enough_to_tell_that_the_users_changed(tmp_path):
    output = shutil.copytree(ROOT / "tests/format-2/runs", tmp_path / "out")
    events = pd.read_parquet(ROOT / "tests/format-2/events.parquet")
    with pytest.raises(urnlda.GateError, match="0% of the users are the same"):
        urnlda.train(
            events.assign(user_id=-1 - events.user_id),
            None,
            "none",
            output=output,
            run_id="new",
            curation="none",
        )
    assert "events_kept" in [
        each["name"] for each in manifest_of(output / "_refused/new")["gate"]["skipped"]
    ]


def test_the_blocks_and_the_order_of_rows_change_no_figure(shop, tmp_path):
    tables = {name: rows[::-1] for name, rows in shop.tables.items()}
    night(tables, tmp_path / "out", 99, "--blocks=3")
    manifest = night(tables, tmp_path / "out", 100, "--blocks=5")
    assert (manifest["figures"], manifest["gate"]) == (shop.second["figures"], shop.second["gate"])
