"""What a release stored, every later one must open. Never write tests/format-* again."""

import json
import shutil

import pandas as pd
import pytest

import urnlda
from helpers import ROOT, table
from urnlda.cli import main
from urnlda.publishing.folder import Folder

STORED, SECOND, THIRD, FOURTH = (ROOT / f"tests/format-{number}" for number in (1, 2, 3, 4))


def test_a_model_of_format_1_gives_its_own_profiles_and_recommendations():
    model, events = urnlda.load(STORED / "runs"), pd.read_csv(STORED / "events.csv", dtype=str)
    profiles, offers = (table(STORED / "runs/one", n) for n in ("user_topics", "recommendations"))
    for user, items in events.groupby("user_id").item_id:
        expected = profiles[profiles.user_id == user].set_index("topic_id").weight.to_dict()
        assert model.profile(items) == pytest.approx(expected, rel=1e-4)
        best = offers[(offers.user_id == user) & (offers["rank"] == 1)].item_id
        assert [model.recommend(items)[0].item_id] == list(best)


def test_its_folder_takes_a_warm_start_and_a_new_report(tmp_path):
    output = shutil.copytree(STORED / "runs", tmp_path / "runs")
    assert main(["report", f"--model={output}", "--engine=local"]) == 0
    assert "3 topics" in (output / "one/report.html").read_text()
    flags = [f"--events={STORED}/events.csv", f"--output={output}", "--topics=3", "--engine=local"]
    assert main(["train", *flags, "--run-id=two", "--warm-start=latest"]) == 0
    assert list(table(output / "two", "topic_lineage").change) == ["kept"] * 3


def test_its_model_scores_and_is_evaluated(tmp_path):
    scored = urnlda.score(STORED / "events.csv", STORED / "runs", output=tmp_path)
    now, stored = (table(each, "user_topics") for each in (scored, STORED / "runs/one"))
    stored = stored.drop(columns="rank")
    pd.testing.assert_frame_equal(now[stored.columns], stored, atol=0.01)
    flags = [f"--events={STORED}/events.csv", f"--model={STORED}/runs", "--engine=local"]
    assert main(["evaluate", *flags]) == 0


def test_its_run_id_is_finished_for_the_same_input_and_no_other(tmp_path, capsys):
    output = shutil.copytree(STORED / "runs", tmp_path / "runs")
    flags = [f"--edges={STORED}/edges.csv", f"--output={output}", "--run-id=one", "--engine=local"]
    flags += ["--topics=3", "--set=model.alpha_sum=0.3", "--set=recommend.count=3"]
    assert main(["train", f"--events={STORED}/events.csv", *flags]) == 0
    assert "already published" in capsys.readouterr().err
    events = pd.read_csv(STORED / "events.csv")
    for other in (events[1:], events.assign(item_id=events.item_id.where(events.index > 0, "new"))):
        other.to_csv(tmp_path / "other.csv", index=False)
        assert main(["train", f"--events={tmp_path}/other.csv", *flags]) == 2
        assert "from other input" in capsys.readouterr().err
    for name in ("latest.json", "one/manifest.json"):
        assert (output / name).read_bytes() == (STORED / "runs" / name).read_bytes()


@pytest.mark.parametrize(
    ("then", "status"),
    [
        ({"newest": "2142-01-01T00:00:00+00:00"}, 0),
        ({"newest": "2024-01-01T00:00:00+00:00", "users": 1, "items": 1, "tokens": 1}, 0),
        ({"newest": "2024-01-01T00:00:00+00:00"}, 3),
    ],
    ids=["a date in the future", "a date that left one token", "a stale export"],
)
def test_a_wrong_date_that_it_published_does_not_make_the_next_night_stale(tmp_path, then, status):
    output = shutil.copytree(STORED / "runs", tmp_path / "runs")
    manifest = json.loads((output / "one/manifest.json").read_text())
    manifest["events"].update(then)
    (output / "one/manifest.json").write_text(json.dumps(manifest))
    pd.read_csv(STORED / "events.csv").assign(timestamp="2020-06-30").to_csv(tmp_path / "new.csv")
    flags = [f"--events={tmp_path}/new.csv", f"--output={output}", "--topics=3", "--engine=local"]
    assert main(["train", *flags, "--run-id=two", "--warm-start=latest"]) == status
    assert urnlda.load(output).run_id == ("one" if status else "two")


def test_a_replacement_that_is_cut_short_still_keeps_its_topic_ids(tmp_path, monkeypatch):
    output = shutil.copytree(STORED / "runs", tmp_path / "runs")
    flags = [f"--events={STORED}/events.csv", f"--output={output}", "--topics=3", "--engine=local"]
    command, empty = ["train", *flags, "--run-id=one", "--replace"], Folder.empty

    def dying(*arguments):
        empty(*arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Folder, "empty", dying)
        assert main(command) == 130
    assert urnlda.load(output).run_id == "one"
    assert main(command) == 0
    assert list(table(output / "one", "topics").topic_id) == [0, 1, 2]


def test_a_curated_model_of_format_2_gives_its_own_tables():
    model, events = urnlda.load(SECOND / "runs"), pd.read_parquet(SECOND / "events.parquet")
    names = "topics", "user_topics", "recommendations", "similar_items"
    topics, profiles, offers, similar = (table(SECOND / "runs/two", name) for name in names)
    assert model.topic_names == topics.set_index("topic_id").name.to_dict()
    assert model.similar(0)[0].item_id == similar.query("rank == 1").similar_item_id.iloc[0]
    for user, own in events.query("user_id < 50").groupby("user_id"):
        expected = profiles[profiles.user_id == user].set_index("topic_id").weight.to_dict()
        assert model.profile(own.item_id) == pytest.approx(expected, rel=1e-4)
        found = model.recommend(own.item_id, timestamps=own.timestamp, count=3, allow_repeats=True)
        rows = offers[offers.user_id == user].sort_values("rank")
        assert [each.score for each in found] == pytest.approx(list(rows.score), rel=1e-4)


def test_a_folder_of_format_2_takes_a_warm_night_and_keeps_its_curation(tmp_path):
    output = shutil.copytree(SECOND / "runs", tmp_path / "runs")
    assert main(["report", f"--model={output}", "--engine=local"]) == 0
    options = {"warm_start": "latest", "curation": SECOND / "topics.toml", "items": "none"}
    settings = {"model": {"topics": 6, "alpha_sum": 1}}
    later = urnlda.train(SECOND / "events.parquet", output=output, settings=settings, **options)
    assert set(later.topic_lineage.change) == {"kept"}
    assert {"Outdoors", "Fruit"} < set(later.topics.name)


def test_a_model_of_format_3_keeps_its_themes_rules_candidates_and_item_level():
    model, events = urnlda.load(THIRD / "runs"), pd.read_parquet(THIRD / "events.parquet")
    names = "themes", "user_themes", "recommendations", "recommendation_rows"
    themes, weights, offers, rows = (table(THIRD / "runs/two", name) for name in names)
    assert model.theme_names == themes.set_index("theme_id").name.to_dict()
    for user, own in events.query("user_id < 50").groupby("user_id"):
        expected = weights[weights.user_id == user].set_index("theme_id").weight.to_dict()
        assert model.themes(own.item_id) == pytest.approx(expected, rel=1e-4)
        asked = {"timestamps": own.timestamp, "allow_repeats": True}
        found = model.recommend(own.item_id, count=3, **asked)
        listed = offers[offers.user_id == user].sort_values("rank")
        assert [each.item_id for each in found] == list(listed.item_id)
        assert [each.score for each in found] == pytest.approx(list(listed.score), rel=1e-4)
        shown = [item for row in model.rows(own.item_id, **asked) for item in row.item_ids]
        assert shown == list(rows[rows.user_id == user].sort_values(["row", "rank"]).item_id)


def test_a_folder_of_format_3_takes_a_warm_night_and_keeps_its_themes(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(THIRD, tmp_path / "shop"))
    assert main(["report", "--model=runs", "--engine=local"]) == 0
    files = {"settings": "settings.toml", "rules": "rules.toml", "curation": "topics.toml"}
    tables = "events.parquet", None, "items.csv"
    later = urnlda.train(*tables, output="runs", warm_start="latest", **files)
    assert set(later.topic_lineage.change) == {"kept"}
    assert set(later.themes.theme_id) == set(table("runs/two", "themes").theme_id)
    assert {"Weekends", "Coffee"} < set(later.themes.name)
    assert not later.themes.name.str.contains("Puppy").any()  # That aisle is banned.


def test_a_model_of_format_4_keeps_its_dislikes_and_recent_interests():
    model, events = urnlda.load(FOURTH / "runs"), pd.read_parquet(FOURTH / "events.parquet")
    profiles, offers = (table(FOURTH / "runs/one", n) for n in ("user_topics", "recommendations"))
    for user, own in events.query("user_id < 30").groupby("user_id"):
        asked = {"timestamps": own.timestamp, "ratings": own.rating}
        expected = profiles[profiles.user_id == user].set_index("topic_id").recent_weight.to_dict()
        assert model.profile(own.item_id, recent=True, **asked) == pytest.approx(expected, rel=1e-3)
        found = model.recommend(own.item_id, count=3, **asked)
        listed = offers[offers.user_id == user].sort_values("rank")
        assert [each.item_id for each in found] == list(listed.item_id)


def test_a_folder_of_format_4_takes_a_warm_night_and_keeps_its_choices(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(FOURTH, tmp_path / "films"))
    assert main(["report", "--model=runs", "--engine=local"]) == 0
    later = urnlda.train("events.parquet", None, "items.csv", output="runs", warm_start="latest")
    assert set(later.topic_lineage.change) == {"kept"}
    assert list(later.topics.name) == list(table("runs/one", "topics").name)
    assert later.manifest["edges"]["made_from"] == ["genre"]
    assert later.manifest["events"]["liked_from"] == 3
