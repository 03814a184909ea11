import json

import numpy as np
import pandas as pd
import pytest

import urnlda
from urnlda.cli import main

CUT = pd.Timestamp(2024, 6, 10)


def backtest(events, folder, capsys, *flags):
    events.to_parquet(folder / "log.parquet")
    job = ["backtest", f"--events={folder}/log.parquet", "--engine=local", "--topics=6"]
    status = main([*job, "--sweeps=20", f"--cut={CUT.date()}", "--days=14", *flags])
    said = capsys.readouterr()
    return status, said.out and json.loads(said.out), said.err


def measures(lists, wanted):
    gains = 1 / np.log2(np.arange(20) + 2)
    hits = np.array([np.isin(lists[user], list(items)) for user, items in wanted.items()])
    recalls, best = hits.sum(axis=1) / wanted.map(len), wanted.map(lambda s: gains[: len(s)].sum())
    return recalls.mean(), hits.mean(), (hits @ gains / best).mean(), recalls.sem()


@pytest.mark.parametrize("kind", ["all_items", "new_items"])
def test_its_figures_are_those_of_a_run_that_never_saw_the_future(timed, tmp_path, capsys, kind):
    stranger = pd.DataFrame({"user_id": [3, 9999], "item_id": 777, "timestamp": CUT})
    events = pd.concat([timed.events, stranger])
    _, found, said = backtest(events, tmp_path, capsys)
    past = events[events.timestamp < CUT]
    later = events[(events.timestamp >= CUT) & (events.timestamp < CUT + pd.Timedelta(days=14))]
    had = past.groupby("user_id").item_id.agg(set)
    wanted = later[later.user_id.isin(had.index)].groupby("user_id").item_id.agg(set)
    if kind == "new_items":
        wanted = (wanted - had[wanted.index]).loc[lambda each: each.map(len) > 0]

    settings = {"model.topics": 6, "training.sweeps": 20, "gate.held_out": 0}
    settings |= {"events.until": CUT, "recommend.allow_repeats": kind == "all_items"}
    offers = urnlda.train(past, output=tmp_path / "out", settings=settings).recommendations
    lists = {"urnlda": offers.sort_values("rank").groupby("user_id").item_id.agg(list)}
    days = past.assign(timestamp=(CUT - past.timestamp.dt.floor("D")).dt.days).drop_duplicates()
    sales = (0.5 ** (days.timestamp / 7)).groupby(days.item_id).sum()
    best = sales.sort_values(ascending=False, kind="stable").index
    barred = had if kind == "new_items" else had.map(lambda _: ())
    lists["best_sellers"] = barred.map(lambda own: best[~best.isin(own)][:20])
    if kind == "all_items":
        habits = (0.5 ** (days.timestamp / 90)).groupby([days.user_id, days.item_id]).sum()
        table = habits.unstack(fill_value=0)[best].round(9)
        lists["buy_it_again"] = table.apply(lambda row: list(row.nlargest(20).index), axis=1)

    for name, own in lists.items():
        keys = "recall_at_20", "precision_at_20", "ndcg_at_20", "recall_at_20_standard_error"
        ours = [found[kind][name][key] for key in keys]
        assert ours == pytest.approx(measures(own, wanted), abs=2e-4), name
    assert said.splitlines()[-1] == found["verdict"]


@pytest.mark.parametrize(
    ("columns", "flag", "message"),
    [
        (["user_id", "item_id"], "--days=14", "no column 'timestamp'"),
        (slice(None), "--cut=2025-01-01", "Give an earlier one"),
        (slice(None), "--cut=soon", "--cut"),
        (slice(None), "--cut=9999-12-30", "a past date"),
        (slice(None), "--until=2024-06-01", "before any --until"),
        (slice(None), "--days=0", "--days cannot be 0"),
    ],
)
def test_what_cannot_be_tested_is_exit_2(timed, tmp_path, capsys, columns, flag, message):
    status, _, said = backtest(timed.events.loc[:, columns], tmp_path, capsys, flag)
    assert status == 2
    assert message in said
    assert "Sweep" not in said


def test_it_claims_only_the_days_that_the_log_has(timed, tmp_path, capsys):
    _, found, _ = backtest(timed.events, tmp_path, capsys, "--days=90")
    assert "over the 21 days with events, of the 90" in found["verdict"]
