"""The `audience` job and `backtest --targets`."""

import json
from collections import Counter

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import urnlda
from helpers import ROOT, manifest_of, uneven
from urnlda.audiences import best_users, scores
from urnlda.cli import main
from urnlda.contracts import MAX_AUDIENCES
from urnlda.kernels.fold_in import Histories, profiles
from urnlda.model.item_blocks import join_model_rows
from urnlda.stored.reader import open_run, read_model

QUICK = {
    "model.topics": 8,
    "training.sweeps": 40,
    "recommend.count": 0,
    "events.min_users_per_item": 1,
}
NEW, RETURNER, LAST = 900, 5000, pd.Timestamp("2024-12-31")
WANTED = {1: [3], 2: [35, 36, 70], 3: [NEW], 4: [215]}


def targets_of(wanted):
    rows = [(name, item) for name, items in wanted.items() for item in items]
    return pd.DataFrame(rows, columns=["audience_id", "item_id"])


def rows_of(run):
    rows = run.audiences.drop(columns="run_id")
    return rows.sort_values(["audience_id", "rank"], ignore_index=True)


@pytest.fixture(scope="module")
def log():
    """Interests of very uneven sizes, in which item i belongs to i // 30, over a year."""
    events = uneven(users=1500)[["user_id", "item_id"]]
    ages = pd.to_timedelta(np.random.default_rng(0).integers(365, size=len(events)), "D")
    return events.assign(timestamp=LAST - ages)


@pytest.fixture(scope="module")
def model(log, tmp_path_factory):
    edges = pd.DataFrame({"src": [NEW, NEW, NEW, 3, 35], "dst": [60, 61, 62, 4, 37]})
    return urnlda.train(log, edges, output=tmp_path_factory.mktemp("model"), settings=QUICK)


@pytest.fixture
def choose(log, model, tmp_path):
    def chosen(wanted=WANTED, events=log, size=40, **options):
        targets = targets_of(wanted) if isinstance(wanted, dict) else wanted
        return urnlda.audience(events, model, targets, size=size, output=tmp_path / "a", **options)

    return chosen


def plain_scores(engine, run, log, wanted):
    """The scores of `audiences/scores.py`, a user at a time."""
    stored = open_run(engine, run.path)
    model = read_model(engine, stored, with_neighbours=True).published()
    rows, topics = join_model_rows(model.items.blocks.collect()), model.summary.arrays
    number = {item: at for at, item in enumerate(model.catalogue.ids().to_pylist())}
    tokens, own = model.catalogue.tokens, [number[item] for item in wanted]

    def cells(lists, item):
        some = slice(*lists[0][item : item + 2])
        return zip(lists[1][some], lists[2][some].astype(float), strict=True)

    chance, near = np.zeros(len(topics.alpha)), np.zeros((2, len(tokens)))
    for item in own:
        chance += topics.floor
        for k, count in cells(rows.topics, item):
            chance[k] += (count + topics.beta) * topics.scale[k] - topics.floor[k]
        for kind, (lists, power) in enumerate([(rows.cooccurrence, 0.5), (rows.graph, 1)]):
            for other, weight in cells(lists, item):
                near[kind, other] += max(tokens[item], 1) * weight**power * (other not in own)
    near /= (near @ tokens.clip(1) / tokens.sum()).clip(1e-300)[:, None]
    histories = {}
    for (user, item), newest in log.groupby(["user_id", "item_id"]).timestamp.max().items():
        histories.setdefault(user, {})[number[item]] = 0.5 ** ((LAST - newest).days / 365)
    for user, history in histories.items():
        if not history.keys() & own:
            items, weights = map(np.array, zip(*sorted(history.items()), strict=True))
            liked = Histories(np.array([0, len(items)]), items, np.ones(len(items)))
            profile = profiles(liked, rows.topics, topics, 1e9)[0]
            topic = 0.3 + profile @ chance / (model.summary.share @ chance)
            shared, graph = 0.3 + (near[:, items] @ weights + 0.5) / (weights.sum() + 0.5)
            shared = shared if near[0].any() else (topic * graph) ** 0.5
            yield user, (weights.sum() * shared) ** 0.75 * topic**0.25 * graph**0.125


def test_scores_are_those_of_a_plain_oracle(choose, engine, model, log):
    rows = rows_of(choose(size=10_000))
    for name, items in WANTED.items():
        own = rows[rows.audience_id == name]
        expected = dict(plain_scores(engine, model, log, items))
        assert own.set_index("user_id").score.to_dict() == pytest.approx(expected, rel=1e-4)
        assert list(own["rank"]) == list(range(1, len(expected) + 1))
        assert own.equals(own.sort_values(["score", "user_id"], ascending=[False, True]))


@pytest.mark.parametrize("seed", range(25))
def test_the_best_users_are_those_of_a_full_sort(seed, engine, monkeypatch):
    rng = np.random.default_rng(seed)
    users, audiences, size, blocks, step, held = rng.integers(1, [200, 7, 40, 5, 60, 150]).tolist()
    monkeypatch.setattr(best_users, "_ROWS_PER_TASK", held)
    ids, scores = rng.permutation(users), rng.integers(-1, 2 + seed, (users, audiences)) * 1.0

    def scored(own):
        for some in np.split(own, range(step, len(own), step)):
            yield best_users.Contestants(pa.array(ids[some]), scores[some])

    parts = engine.blocks(np.array_split(np.arange(users), blocks))
    found = best_users.best_users(parts, scored, best_users.Quota(audiences, size, pa.int64()))
    rows = pa.concat_tables(found.collect()).to_pandas()
    for at, column in enumerate(scores.T):
        expected = sorted(zip(-column[column >= 0], ids[column >= 0], strict=True))[:size]
        assert list(rows[rows.audience == at].user_id) == [user for _, user in expected]


def test_blocks_slices_and_row_order_change_nothing(choose, log, monkeypatch):
    first = rows_of(choose(settings={"training.blocks": 1}))
    monkeypatch.setattr(scores, "_CELLS_PER_SLICE", 300)
    monkeypatch.setattr(best_users, "_ROWS_PER_TASK", 50)
    shuffled = log.sample(frac=1, random_state=0)
    other = choose(targets_of(WANTED)[::-1], shuffled, settings={"training.blocks": 5})
    pd.testing.assert_frame_equal(rows_of(other), first, check_exact=True)


@pytest.mark.parametrize("has_times", [True, False])
def test_a_small_interest_and_a_new_item_get_their_own_users(has_times, choose, log):
    rows = rows_of(choose(events=log if has_times else log.drop(columns="timestamp"), size=5))
    for name, interest in ((1, 0), (3, 2), (4, 7)):
        theirs = log[log.item_id // 30 == interest].user_id.value_counts().loc[lambda n: n >= 3]
        assert rows[rows.audience_id == name].user_id.isin(theirs.index).sum() == 5


def test_who_returned_an_item_or_has_an_unknown_one_has_had_it(choose, log):
    more = {"user_id": [RETURNER, RETURNER + 1], "item_id": [3, 777], "weight": [-1, 1]}
    events = pd.concat([log.assign(weight=1), pd.DataFrame(more).assign(timestamp=LAST)])
    buyers, weighed = (
        {*log[log.item_id == 3].user_id, *more["user_id"]},
        {"events.weight_col": "weight"},
    )
    without = choose({1: [3, 777]}, events, 10_000, settings=weighed)
    assert {*without.audiences.user_id} == {*events.user_id} - buyers
    kept = choose({1: [3, 777]}, events, 10_000, settings=weighed | {"audience.keep_buyers": True})
    assert {*kept.audiences.user_id} == {*events.user_id}


def test_a_run_id_stands_for_one_size_and_one_list_of_targets(choose, model, log, tmp_path):
    first = choose(run_id="one")
    assert first.manifest["user_data"] == first.manifest["tables"] == ["audiences"]
    assert choose(targets_of(WANTED)[::-1], run_id="one").manifest == first.manifest
    with pytest.raises(urnlda.OutputError, match="other settings"):
        choose(run_id="one", size=41)
    with pytest.raises(urnlda.OutputError, match="other input"):
        choose(WANTED | {1: [215], 4: [3]}, run_id="one")
    assert len(choose(run_id="one", size=2, replace=True).audiences) == 8
    with pytest.raises(urnlda.OutputError, match="holds runs of `audience`"):
        urnlda.score(log, model, output=tmp_path / "a")
    with pytest.raises(urnlda.ModelError, match="written by `audience`"):
        urnlda.score(log, first, output=tmp_path / "b")


def test_a_catalogues_column_names_the_audiences(choose, caplog):
    brands = {
        "item_id": [3, 3, 4, 5, 777, 778, None],
        "brand": ["a", "a", "a", None, "a", "b", "c"],
    }
    run = choose(pd.DataFrame(brands), settings={"audience.id_col": "brand"})
    assert run.manifest["targets"] == {
        "rows_read": 7,
        "rows_kept": 5,
        "rows_dropped": {"no_audience": 1, "no_item": 1},
        "items": 4,
        "unknown_items": 2,
        "banned_items": 0,
        "audiences_left_out": ["b"],
    }
    assert "unknown or banned: 'b'" in caplog.text
    assert rows_of(run).equals(rows_of(choose({"a": [3, 4]})))


def test_audiences_that_are_spelt_alike_stay_apart_with_a_warning(choose, caplog):
    assert choose({"Tents": [3], "tents.": [4]}).audiences.audience_id.nunique() == 2
    assert "'Tents' and 'tents.' are separate audiences" in caplog.text


def test_the_item_column_can_name_the_audiences(choose, tmp_path):
    (tmp_path / "t.csv").write_text("item_id\n3\n35\n")
    for targets, ids in ((tmp_path / "t.csv", ["3", "35"]), (pd.DataFrame({"item_id": [3]}), [3])):
        run = choose(targets, settings={"audience.id_col": "item_id"})
        assert Counter(run.audiences.audience_id) == dict.fromkeys(ids, 40)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("audience_id,item_id\na,x\n", "knows none of the items in"),
        ("audience_id,item_id\n,3\n", "no row with both"),
        ("audience_id,item_id\n", "no row with both"),
        ("brand,item_id\na,3\n", "Name one with --set audience.id_col"),
        ("audience_id,item_id\n" + "".join(f"{n},3\n" for n in range(MAX_AUDIENCES + 1)), "10,000"),
    ],
    ids=["unknown", "blank", "empty", "no column", "too many"],
)
def test_useless_targets_exit_with_2(text, said, model, log, tmp_path, capsys):
    (tmp_path / "t.csv").write_text(text)
    log.to_parquet(tmp_path / "e.parquet")
    flags = [f"--events={tmp_path}/e.parquet", f"--targets={tmp_path}/t.csv", "--engine=local"]
    assert main(["audience", f"--model={model.path}", f"--output={tmp_path}/a", *flags]) == 2
    assert said in capsys.readouterr().err


def test_targets_may_name_a_variant_or_its_parent(log, tmp_path):
    items = pd.DataFrame({"item_id": range(240), "parent": [f"p{n // 3}" for n in range(240)]})
    settings = QUICK | {"items.level_col": "parent"}
    model = urnlda.train(log, None, items, output=tmp_path / "m", settings=settings)
    targets = targets_of({"variant": ["31"], "parent": ["p10"]})
    rows = rows_of(urnlda.audience(log, model, targets, size=30, output=tmp_path / "a"))
    assert list(rows.user_id[:30]) == list(rows.user_id[30:])
    assert not rows.user_id.isin(log[log.item_id // 3 == 10].user_id).any()


@pytest.mark.parametrize("stored", ["format-1", "format-2"])
def test_an_older_model_gives_audiences(stored, tmp_path):
    folder = ROOT / "tests" / stored
    path = next(folder.glob("events.*"))
    events = pd.read_csv(path, dtype=str) if path.suffix == ".csv" else pd.read_parquet(path)
    item = events.item_id.mode()[0]
    targets = targets_of({"a": [item]})
    run = urnlda.audience(path, folder / "runs", targets, size=5, output=tmp_path)
    assert (run.audiences.score > 0).sum() == 5
    assert not run.audiences.user_id.isin(events[events.item_id == item].user_id).any()
    assert manifest_of(run)["metrics"] == {"audiences": 1, "audience_rows": 5}


def backtested(events, wanted, cut, folder, capsys, *flags):
    events.to_parquet(folder / "e.parquet")
    targets_of(wanted).to_parquet(folder / "t.parquet")
    paths = [f"--events={folder}/e.parquet", f"--targets={folder}/t.parquet", f"--cut={cut}"]
    quick = ["--topics=8", "--set=training.sweeps=30", "--engine=local", "--size=100", "--days=90"]
    assert main(["backtest", *paths, *quick, *flags]) == 0
    return json.loads(capsys.readouterr().out)


def test_a_backtest_counts_the_first_time_buyers_each_way(log, tmp_path, capsys):
    wanted, cut = {str(item): [item] for item in range(30, 240, 7)}, pd.Timestamp("2024-10-03")
    result = backtested(log, wanted, cut.date(), tmp_path, capsys, "--blocks=3")
    assert result["verdict"].endswith("urnlda won.")
    assert result["audiences"]["ratio"] > 2
    past, later = log[log.timestamp < cut], log[log.timestamp >= cut]
    newest = past.groupby(["user_id", "item_id"]).timestamp.max()
    activity = (0.5 ** ((cut - newest).dt.days / 60)).groupby("user_id").sum()
    for name, found in result["audiences"]["by_audience"].items():
        active = activity.drop(past[past.item_id == int(name)].user_id).nlargest(100).index
        assert found["most_active"] == active.isin(later[later.item_id == int(name)].user_id).sum()


def test_no_gain_is_claimed_on_noise(tmp_path, capsys):
    wanted = {item: [item] for item in range(100)}
    user, item, age = np.random.default_rng(0).integers([1500, 200, 270], size=(20_000, 3)).T
    events = pd.DataFrame(
        {"user_id": user, "item_id": item, "timestamp": LAST - pd.to_timedelta(age, "D")}
    )
    result = backtested(events, wanted, "2024-10-03", tmp_path, capsys)
    assert result["audiences"]["buyers_found"]["most_active"] > 100
    assert result["verdict"].endswith("the two are level within chance.")
