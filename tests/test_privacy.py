"""What one user did reaches no one else, and what is private names nothing that shoppers see."""

import os
import tempfile
from pathlib import Path

import pandas as pd
import pyarrow.parquet as pq
import pytest

import urnlda
from helpers import manifest_of, noise, planted, table, uneven
from supermarket import ITEMS, job
from urnlda.cli import main
from urnlda.pipelines.job_engine import own_temporary_folder

QUICK = {"model.topics": 4, "training.sweeps": 30}


def searches():
    """Shared queries, and for each user two with an address, of which one is typed twice."""
    log = planted()
    shared = pd.DataFrame({"user_id": log.users, "item_id": [f"query {n}" for n in log.items]})
    own = [
        (n, f"{word} me{n}@example.invalid") for n in range(300) for word in ("debt", "flu", "flu")
    ]
    return pd.concat([shared, pd.DataFrame(own, columns=shared.columns)])


def files_with(text, folder):
    def content(path):
        is_table = path.suffix == ".parquet"
        return str(pq.read_table(path).to_pydict()) if is_table else path.read_text()

    return [path for path in Path(folder).rglob("*") if path.is_file() and text in content(path)]


def test_an_item_of_one_user_is_in_no_file_though_a_graph_has_it(tmp_path):
    events = searches()
    edges = pd.DataFrame({"src": events.item_id.unique(), "dst": "query 0"})
    run = urnlda.train(events, edges, output=tmp_path / "out", settings=QUICK)
    assert run.manifest["events"]["rows_dropped"] == {"rare_item": 900}
    events.to_parquet(tmp_path / "log.parquet")
    flags = [f"--events={tmp_path}/log.parquet", f"--output={tmp_path}/out/graph"]
    assert main(["build-graph", "--from=events", *flags, "--engine=local"]) == 0
    assert not files_with("@example", tmp_path / "out")
    assert len(files_with("query 1", tmp_path / "out")) > 5


@pytest.mark.parametrize("users", [50, 300])
def test_a_graph_does_not_bring_back_the_items_of_users_who_are_left_out(users, tmp_path):
    """With few personal items, the excluded users' are known. With many, no item is trusted."""
    events = searches()
    events = events[~events.item_id.str.contains("@") | (events.user_id < users)]
    past = ["old me@example.invalid"] if users == 300 else ["new product"]
    edges = pd.DataFrame({"src": [*events.item_id.unique(), *past], "dst": "query 0"})
    pd.DataFrame({"user_id": range(40)}).to_csv(tmp_path / "left.csv")
    settings = QUICK | {"events.exclude_users": tmp_path / "left.csv"}
    run = urnlda.train(events, edges, output=tmp_path / "out", settings=settings)
    assert not files_with("@example", run.path)
    assert ("new product" in set(run.item_topics.item_id)) == (users == 50)


def test_the_catalogue_and_the_candidates_vouch_for_an_item_unless_a_least_number_is_given(
    tmp_path,
):
    first, second = (f"debt me{n}@example.invalid" for n in range(2))
    pd.DataFrame({"item_id": [second, "query 1"]}).to_csv(tmp_path / "stock.csv")

    def personal(least):
        settings = QUICK | {
            "recommend.candidates": tmp_path / "stock.csv",
            "events.min_users_per_item": least,
        }
        items = pd.DataFrame({"item_id": [first]})
        run = urnlda.train(searches(), None, items, output=tmp_path / str(least), settings=settings)
        return {each for each in run.item_topics.item_id if "@" in each}

    assert (personal(None), personal(2), len(personal(1))) == ({first, second}, set(), 600)


@pytest.mark.parametrize("log", [noise, uneven])
def test_exactly_the_items_of_one_user_are_dropped(log, tmp_path):
    events = log(users=300)
    users = events.groupby("item_id").user_id.nunique()
    run = urnlda.train(events, output=tmp_path, settings=QUICK)
    assert set(run.item_topics.item_id) == set(users.index[users > 1])
    assert (users == 1).any()


def test_a_title_that_only_one_users_rows_give_is_not_used(tmp_path):
    events = searches()
    events["title"] = "For Mr " + events.user_id.astype(str)
    events.loc[events.item_id == "query 0", "title"] = "Gift card"
    run = urnlda.train(events, output=tmp_path, settings=QUICK)
    assert not files_with("For Mr", run.path)
    assert run.topics.label.str.contains("Gift card").any()


def test_no_name_is_carried_over_from_a_run_that_kept_such_items(tmp_path):
    everything = QUICK | {"model.topics": 60, "events.min_users_per_item": 1}
    loner = pd.DataFrame(
        {"user_id": 999, "item_id": [f"me@example.invalid {n}" for n in range(200)]}
    )
    events = pd.concat([searches(), loner]).assign(title=lambda rows: rows.item_id)
    old = urnlda.train(events, output=tmp_path, settings=everything)
    assert old.topics.label.str.contains("@example").any()
    new = urnlda.train(events, output=tmp_path, settings=QUICK, warm_start="latest")
    assert len(new.manifest["ended_topics"]) > 40
    assert not files_with("invalid", new.path)


@pytest.mark.usefixtures("in_supermarket")
@pytest.mark.parametrize("topics", [2, 3, 6])
def test_no_topic_that_a_list_or_a_row_names_is_named_for_a_private_or_banned_item(topics):
    assert job("train", "--set=recommend.rows=2", topics=topics, output="new", run_id="a") == 0
    named = {
        *table("new/a", "recommendations").topic_id.dropna(),
        *table("new/a", "recommendation_rows").topic_id,
    }
    model = urnlda.load("new")
    named |= {each.topic_id for each in model.recommend(["Health-0", "Health-2"])} - {None}
    shown = table("new/a", "topics").query("topic_id in @named")
    themes = table("new/a", "themes").query("theme_id in @shown.theme_id")
    assert len(shown)
    for texts in (shown.name, shown.label, themes.name):
        assert not texts.str.contains("herpes|cream|plum|brandy", case=False).any()


@pytest.mark.usefixtures("in_supermarket")
def test_a_private_topic_keeps_a_true_name_for_the_team():
    assert table("out/one", "topics").name.str.contains("Herpes").sum() == 1


@pytest.mark.usefixtures("in_supermarket")
def test_a_banned_item_gets_no_audience(capsys):
    assert job("audience", run_id="a") == 0
    assert set(table("audiences/a", "audiences").audience_id) == {"a"}
    assert manifest_of("audiences/a")["targets"]["banned_items"] == 1
    ITEMS[100:].assign(audience_id="b").to_csv("targets.csv")
    assert job("audience") == 2
    assert "ban every item" in capsys.readouterr().err


@pytest.mark.parametrize("fault", ["open to all", "a link"])
def test_scratch_files_never_go_where_another_user_could_write(fault, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    folder = Path(own_temporary_folder())
    assert (folder.stat().st_uid, folder.stat().st_mode & 0o777) == (os.getuid(), 0o700)
    if fault == "a link":
        folder.symlink_to(folder.rename(tmp_path / "elsewhere"))
    else:
        folder.chmod(0o777)
    with pytest.raises(urnlda.PlatformError, match="only this user"):
        own_temporary_folder()


def test_a_list_of_exclusions_with_a_malformed_row_is_refused(tmp_path):
    listed = tmp_path / "left.csv"
    listed.write_text("user_id,why\n" + "".join(f"{n},asked\n" for n in range(30)) + "31,a,b\n")
    with pytest.raises(urnlda.InputError, match="cannot be split into its columns"):
        urnlda.train(searches(), output=tmp_path, settings=QUICK | {"events.exclude_users": listed})
