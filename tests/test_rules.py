"""`--rules`, candidates and novelty, in every job and in `load`."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import urnlda
from helpers import AISLES, assert_same_tables, grocer, noise, ring, table
from urnlda.cli import main
from urnlda.values.ids import id_text

RULES = """
[[never]]
column = "Aisle"
values = ["  PUPPY"]

[[never]]
column = "item_id"
values = 150

[[private]]
column = "tags"
values = ["discreet"]

[[at_most]]
column = "shelf"
count = 2

[[at_most]]
column = "aisle"
count = 7
"""
SETTINGS = {
    "model": {"topics": 6, "alpha_sum": 1},
    "training.sweeps": 40,
    "recommend": {"rows": 3, "allow_repeats": True},
}
BANNED = {*range(125, 151)}
PRIVATE = {*range(25, 50), *range(0, 125, 7)}


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    folder, (events, items), links = tmp_path_factory.mktemp("store"), grocer(), ring(6)
    items["aisle"] = [AISLES[n // 25 % 6] for n in items.item_id]
    items["shelf"] = (items.item_id // 5).astype(float).where(items.item_id != 3)
    items["tags"] = [["all", "Discreet"] if n in PRIVATE else ["all"] for n in items.item_id]
    edges = pd.DataFrame({"src": links.src, "dst": links.dst, "weight": links.weight})
    for name, rows in {"events": events, "items": items, "edges": edges}.items():
        rows.to_parquet(folder / f"{name}.parquet")
    (folder / "rules.toml").write_text(RULES)
    return folder, events, edges, items


@pytest.fixture(scope="module", params=[{}, {"recommend.graph_weight": 0.3}], ids=["trees", "mix"])
def ruled(request, store, tmp_path_factory):
    folder, *tables = store
    output, settings = tmp_path_factory.mktemp("ruled"), SETTINGS | request.param
    run = urnlda.train(*tables, output=output, settings=settings, rules=folder / "rules.toml")
    assert run.manifest["ranking"]["method"] == ("fixed" if request.param else "learnt")
    return run


def assert_obeys(lists):
    assert not lists.item_id.isin(BANNED).any()
    assert not lists.because_item_id.isin(BANNED | PRIVATE).any()
    shelved = lists.query("item_id != 3")
    assert shelved.groupby(["user_id", shelved.item_id // 5]).size().max() <= 2
    assert lists.groupby(["user_id", lists.item_id // 25]).size().max() <= 7
    assert set(lists.groupby("user_id").size()) == {20}
    assert not lists.duplicated(["user_id", "item_id"]).any()


def test_every_table_obeys_and_lists_are_full(ruled):
    lists = ruled.recommendations
    assert_obeys(lists)
    assert lists.item_id.isin(PRIVATE).any()
    assert (lists.sort_values(["user_id", "rank"]).groupby("user_id").score.diff() > 0).sum() == 0
    similar = ruled.similar_items
    assert {*similar.item_id} == {*range(125)} >= {*similar.similar_item_id}
    rows = ruled.recommendation_rows
    assert not rows.item_id.isin(BANNED).any()
    headings = ruled.topics.set_index("topic_id").name[rows.topic_id.unique()]
    assert {each.split(",")[0] for each in headings} == {"Bakery", "Garden", "Coffee", "Painting"}


def test_a_public_item_stands_in_for_a_private_reason(ruled, store):
    new = ruled.recommendations.query("source != 'repeat' and 50 <= item_id < 125")
    owned = store[1].query("item_id not in @PRIVATE")
    has_public = pd.MultiIndex.from_arrays([new.user_id, new.item_id // 25]).isin(
        [*zip(owned.user_id, owned.item_id // 25, strict=True)]
    )
    assert new.because_item_id[has_public].notna().mean() > 0.97
    cited = new.dropna(subset="because_item_id").astype({"because_item_id": int})
    pairs = pd.MultiIndex.from_frame(cited[["user_id", "because_item_id"]])
    assert pairs.isin([*zip(owned.user_id, owned.item_id, strict=True)]).all()


def test_score_and_load_give_what_train_gave(ruled, store, tmp_path):
    events = store[1]
    scored = urnlda.score(events, ruled, output=tmp_path)
    model = urnlda.load(ruled)
    for name in ("recommendations", "recommendation_rows"):
        pd.testing.assert_frame_equal(table(scored, name), table(ruled, name))
    lists, rows = (table(ruled, name) for name in ("recommendations", "recommendation_rows"))
    for user, own in events.query("user_id < 15").groupby("user_id"):
        asked = {"timestamps": own.timestamp, "allow_repeats": True}
        served = model.recommend(own.item_id, **asked).to_pandas()
        stored = lists[lists.user_id == user].sort_values("rank")
        for column in ("item_id", "source", "because_item_id"):
            assert [*map(id_text, served[column])] == [*map(id_text, stored[column])]
        by_row = rows[rows.user_id == user].sort_values(["row", "rank"]).groupby("row")
        expected = [(each.topic_id.iloc[0], each.item_id.tolist()) for _, each in by_row]
        assert [(r.topic_id, r.item_ids) for r in model.rows(own.item_id, **asked)] == expected


def test_no_history_or_candidate_list_gets_round_the_rules(ruled):
    model = urnlda.load(ruled)
    every = model.candidates(range(151))
    assert len(every) == 125

    @given(st.lists(st.integers(0, 155), max_size=12), st.booleans())
    def check(items, allow_repeats):
        found = model.recommend(items, candidates=every, allow_repeats=allow_repeats)
        assert_obeys(found.to_pandas().assign(user_id=0))
        cited = {item for own in model.explain(items).values() for item, _ in own}
        assert cited.isdisjoint(BANNED | PRIVATE)

    check()
    assert model.similar(130) == model.recommend([1], candidates=[130, 150]) == []


def test_rules_do_not_depend_on_the_order_of_the_catalogue_or_on_blocks(ruled, store, tmp_path):
    folder, events, edges, items = store
    settings = ruled.manifest["settings"]["recommend"]
    settings = SETTINGS | {"training.blocks": 3, "recommend.graph_weight": settings["graph_weight"]}
    again = urnlda.train(
        events, edges, items[::-1], output=tmp_path, settings=settings, rules=folder / "rules.toml"
    )
    assert_same_tables(ruled, again)
    assert again.manifest["input_fingerprint"] == ruled.manifest["input_fingerprint"]


@pytest.fixture
def command(store, tmp_path, capsys):
    def run(rules, *more, job="train", has_items=True):
        (tmp_path / "rules.toml").write_text(rules)
        flags = [f"--events={store[0]}/events.parquet", f"--rules={tmp_path}/rules.toml"]
        flags += [f"--items={store[0]}/items.parquet"] * has_items + [
            "--engine=local",
            "--topics=6",
        ]
        flags += ["--sweeps=10", "--set=recommend.graph_weight=0.3", *more]
        status = main([job, *flags, *[f"--output={tmp_path}/out"] * (job == "train")])
        return status, *capsys.readouterr()

    return run


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ("[[never]]\ncolumn = 'brand'\nvalues = ['a']", "has no column 'brand'"),
        ("[[never]]\ncolumn = 'aisle'", "'values' is missing"),
        ("[[never]]\ncolumn = 'aisle'\nvalue = 'a'", "there is no key 'value'"),
        ("[[at_most]]\ncolumn = 'aisle'\ncount = 0", "count cannot be 0"),
        ("[never]\ncolumn = 'aisle'", "[[never]], [[private]] or [[at_most]]"),
        ("never,aisle", "Give a TOML file"),
    ],
)
def test_a_wrong_rule_is_refused(command, rules, message):
    status, _, said = command(rules)
    assert (status, message in said) == (2, True)


def test_rules_that_miss_or_go_missing_are_refused(command, store, tmp_path):
    assert "Give --items too" in command(RULES, has_items=False)[2]
    status, _, said = command(RULES.replace("PUPPY", "pupy"), "--run-id=a")
    assert status == 2
    assert "which no item has as its 'Aisle'. Did you mean 'puppy'?" in said
    assert command(RULES, "--run-id=a")[0] == 0
    assert "other input" in command(RULES.replace("PUPPY", "garden"), "--run-id=a")[2]
    assert "had --rules, and this job's is empty" in command("")[2]
    with pytest.raises(urnlda.SettingsError, match="Give --rules to train"):
        urnlda.score(
            store[1], tmp_path / "out", output=tmp_path / "s", settings={"recommend.rules": "x"}
        )


def test_a_parent_is_banned_with_any_of_its_variants(command, tmp_path):
    rules = "[[never]]\ncolumn = 'item_id'\nvalues = [11]"
    assert command(rules, "--item-level=shelf", "--run-id=a")[0] == 0
    offered = {*table(tmp_path / "out/a", "recommendations").item_id}
    assert {1, 2, 4} & offered == {1, 4}


def test_backtest_obeys_the_rules_and_shows_what_novelty_changes(command):
    def figures(rules, novelty):
        flags = "--cut=2024-06-10", f"--set=recommend.novelty={novelty}"
        return json.loads(command(rules, *flags, job="backtest")[1])["all_items"]

    plain, novel, banned = figures("", 0), figures("", 2), figures(RULES, 0)
    assert novel["urnlda"]["top_100_share"] < plain["urnlda"]["top_100_share"] - 0.05
    assert novel["buy_it_again"] == plain["buy_it_again"]
    assert novel["best_sellers"] == plain["best_sellers"]
    for name in ("urnlda", "buy_it_again"):
        assert banned[name]["recall_at_20"] < 0.8 * plain[name]["recall_at_20"]


def test_serving_follows_the_runs_candidates(store, tmp_path):
    events, stock = store[1], np.arange(0, 150, 3)
    pd.DataFrame({"item_id": stock}).to_parquet(tmp_path / "stock.parquet")
    settings = SETTINGS | {"recommend.candidates": tmp_path / "stock.parquet"}
    run = urnlda.train(events, output=tmp_path / "a", settings=settings)
    model, other = urnlda.load(run), urnlda.load(run)
    found = model.recommend([1, 2])
    assert np.isin([each.item_id for each in found], stock).all()
    assert np.isin([item for row in model.rows([1, 2]) for item in row.item_ids], stock).all()
    assert found == model.recommend([1, 2], candidates=model.candidates(stock))
    every = model.recommend([1, 2], candidates=model.candidates())
    assert not np.isin([each.item_id for each in every], stock).all()
    assert pickle.loads(pickle.dumps(found)).to_arrow() == found.to_arrow()
    assert found.to_arrow()["because_item_id"].to_pylist() == [e.because_item_id for e in found]
    with pytest.raises(urnlda.InputError, match="prepared by another model"):
        other.recommend([1], candidates=model.candidates(stock))


ODD = [[1], {}, object(), b"x", "x", -1, 1.5, 10**30, 1j, None, np.zeros((2, 2)), [[1]], [10**400]]


@pytest.mark.parametrize("odd", ODD, ids=lambda each: type(each).__name__)
def test_an_odd_argument_is_answered_or_refused_in_our_own_words(ruled, odd):
    model, refused = urnlda.load(ruled), 0
    names = "weights", "timestamps", "event_types", "candidates", "allow_repeats"
    calls = [(model.recommend, [1], {name: odd}) for name in (*names, "count")]
    calls += [(model.rows, [1], {name: odd}) for name in ("rows", "row_items")]
    calls += [(model.similar, 1, {"count": odd}), (urnlda.load, odd, {})]
    calls += [(each, odd, {}) for each in (model.profile, model.similar, model.themes, model.rows)]
    for function, first, others in calls:
        try:
            function(first, **others)
        except urnlda.UrnldaError:
            refused += 1
    assert refused >= (4 if odd is None else 5)  # None is the default of most arguments.


def test_novelty_trades_recall_away_where_popularity_is_all_that_can_be_known(tmp_path, capsys):
    """Users draw from one Zipf law, so the best sellers are the best list that there is."""
    rng, appeal = np.random.default_rng(0), 1 / np.arange(1, 601)
    events = noise(users=600, length=30)
    events["item_id"] = rng.choice(600, len(events), p=appeal / appeal.sum())
    events.to_parquet(tmp_path / "log.parquet")

    def figures(novelty):
        flags = [f"--events={tmp_path}/log.parquet", "--cut=2024-04-20", "--engine=local"]
        assert (
            main(
                [
                    "backtest",
                    *flags,
                    "--topics=2",
                    "--sweeps=20",
                    f"--set=recommend.novelty={novelty}",
                ]
            )
            == 0
        )
        return json.loads(capsys.readouterr().out)["new_items"]

    plain, novel = figures(0), figures(2)
    assert plain["urnlda"]["recall_at_20"] > 0.9 * plain["best_sellers"]["recall_at_20"]
    assert novel["urnlda"]["recall_at_20"] < 0.6 * plain["urnlda"]["recall_at_20"]
    assert novel["urnlda"]["top_100_share"] < 0.5 < 0.95 < plain["urnlda"]["top_100_share"]
