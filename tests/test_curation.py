"""One file that renames, merges, hides and seeds, night after night."""

import shutil
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import urnlda
from helpers import aisle_topics, grocer, table
from urnlda.cli import main
from urnlda.stored.summary import EndedTopic, TopicSet
from urnlda.topics.curation import parse_curation
from urnlda.topics.lineage import Link, ended_topics, hidden_splits

RAIN = range(200, 212)
CURATION = """
[[topic]]
id = {0}
name = "Outdoors"
merge = [{1}]

[[topic]]
id = {2}
hidden = true

[[topic]]
name = "Rain gear"
seeds = ["200", 201, "202", "absent"]
"""


@pytest.fixture(scope="module", params=[6, "auto"])
def nights(request, tmp_path_factory):
    """A plain night, and then curated ones: warm, cold with another seed, and warm."""
    folder, (events, items), rng = tmp_path_factory.mktemp("c"), grocer(), np.random.default_rng(0)
    wet = [(user, item) for user in range(12) for item in rng.choice(RAIN, 5, replace=False)]
    events = pd.concat([events, pd.DataFrame(wet, columns=["user_id", "item_id"])])
    events = events.fillna({"timestamp": pd.Timestamp(2024, 6, 1)})
    settings = {"model": {"topics": request.param, "alpha_sum": 1}, "training.sweeps": 60}

    def night(name, seed, **options):
        own = {**settings, "training.seed": seed}
        log = events if options else events[events.item_id < 200]
        return urnlda.train(
            log, None, items, output=folder / "out", settings=own, run_id=name, **options
        )

    plain = night("plain", 0)
    ids = aisle_topics(plain)
    (folder / "topics.toml").write_text(CURATION.format(*ids[1:4]))
    curated = [
        night(f"night{n}", n, curation=folder / "topics.toml", warm_start=start)
        for n, start in enumerate(("latest", None, "latest"))
    ]
    return SimpleNamespace(folder=folder, events=events, ids=ids, curated=curated, night=night)


def test_it_holds_on_warm_and_cold_nights_and_other_topics_keep_their_ids(nights):
    ids, seeded = nights.ids, set()
    for run in nights.curated:
        topics = run.topics.set_index("topic_id")
        assert aisle_topics(run) == [ids[0], ids[1], ids[1], *ids[3:]]
        assert topics.name[ids[1]] == "Outdoors"
        assert list(topics.index[topics.hidden]) == [ids[3]]
        (rain,) = topics.index[topics.name == "Rain gear"]
        top = run.topic_items.query("topic_id == @rain and rank <= 20").item_id
        assert len(set(top) & set(RAIN)) >= 9
        seeded.add(rain)
    assert len(seeded) == 1


def test_every_table_and_the_lineage_agree(nights):
    kept, merged, hidden = nights.ids[1:4]
    for run in nights.curated:
        published = set(run.topics.topic_id)
        assert merged not in published
        for name in ("topic_items", "item_topics", "topic_trends", "topic_lineage"):
            assert set(table(run, name).topic_id.dropna()) == published
        for name in ("user_topics", "recommendations"):
            assert set(table(run, name).topic_id.dropna()) <= published - {hidden}
        assert run.topics.share.sum() == pytest.approx(1)
        np.testing.assert_allclose(run.item_topics.groupby("item_id").weight.sum(), 1)
    first, *later = (run.topic_lineage for run in nights.curated)
    ends = first.query("change == 'merged'")[["previous_topic_id", "topic_id"]]
    assert ends.values.tolist() == [[merged, kept]]
    assert all(set(each.change) == {"kept"} for each in later)


def test_score_and_load_keep_to_it(nights, tmp_path):
    run = nights.curated[-1]
    scored = urnlda.score(nights.events, run, output=tmp_path)
    for name in ("user_topics", "recommendations"):
        pd.testing.assert_frame_equal(table(scored, name), table(run, name), check_exact=True)
    model = urnlda.load(run)
    assert next(iter(model.profile([50, 51, 52]))) == nights.ids[1]
    assert nights.ids[3] not in {*model.profile([75, 76]), *model.profile([]), *model.explain([75])}
    assert nights.ids[3] not in {each.topic_id for each in model.recommend([75, 76])}


def test_a_merge_that_is_taken_out_of_the_file_is_undone(nights, tmp_path):
    (tmp_path / "none.toml").write_text("")
    run = nights.night("undone", 9, curation=tmp_path / "none.toml", warm_start="latest")
    assert aisle_topics(run) == nights.ids
    assert not run.topics.hidden.any()


def test_an_id_never_issued_is_exit_2_and_a_retired_one_or_an_absent_seed_warns(
    run, shop, tmp_path, capsys
):
    output = shutil.copytree(run.path + "/..", tmp_path / "out")
    flags = [f"--events={shop.folder}/events.parquet", f"--output={output}", "--engine=local"]
    job = [
        "train",
        *flags,
        "--topics=4",
        "--sweeps=20",
        "--force-publish",
        "--items=none",
        "--edges=none",
    ]
    assert main([*job, "--run-id=fewer"]) == 0
    retired = min(set(run.topics.topic_id) - set(table(output / "fewer", "topics").topic_id))
    job.append(f"--curation={tmp_path}/a.toml")
    (tmp_path / "a.toml").write_text("[[topic]]\nid = 99\nhidden = true")
    assert main(job) == 2
    assert "topic 99, which this output folder has never issued" in capsys.readouterr().err
    entries = f"[[topic]]\nid = {retired}\nname = 'a'\n[[topic]]\nname = 'b'\nseeds = ['x']"
    (tmp_path / "a.toml").write_text(entries)
    assert main(job) == 0
    said = capsys.readouterr().err
    assert f"later runs, to no effect: {retired}." in said
    assert "no events: 'x'. The topic is not started." in said


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[topic]\nid = 1", r"Begin each entry with \[\[topic\]\]"),
        ("[[topic]]\nid = 1\nhide = true", "no key 'hide'"),
        ("[[topic]]\nname = 'a'", "a name and seeds"),
        ("[[topic]]\nid = true", "id cannot be True"),
        (f"[[topic]]\nid = 1\nname = '{'n' * 41}'", "at most 40"),
        ("[[topic]]\nid = 1\nmerge = [2]\n[[topic]]\nid = 2", "topic 2 twice"),
        ("[[topic]]\nid = 1\nname = 'A b'\n[[topic]]\nid = 2\nname = 'a-B'", "two topics"),
        ("[[topic]]\nname = “a”", "line 2"),
    ],
)
def test_a_file_that_cannot_be_meant_names_its_fault(text, message):
    with pytest.raises(urnlda.SettingsError, match=message):
        parse_curation(text.encode(), "topics.toml")


def test_a_file_saved_on_windows_is_the_same_file():
    clean = CURATION.format(1, 2, 3)
    saved = clean.replace("\n", "\r\n").replace("[2]", "2").encode("utf-8-sig")
    assert parse_curation(saved, "").digest == parse_curation(clean.encode(), "").digest


@pytest.fixture
def night(timed, tmp_path):
    """Of six topics, with these entries."""

    def train(run_id, *entries, topics=6, **options):
        (tmp_path / "a.toml").write_text("".join(f"[[topic]]\n{each}\n" for each in entries))
        options |= {"run_id": run_id, "curation": tmp_path / "a.toml", "output": tmp_path / "out"}
        settings = {"model": {"topics": topics, "alpha_sum": 3}, "recommend.count": 0}
        return urnlda.train(timed.events, settings={**settings, "training.sweeps": 60}, **options)

    return train


SEEDED, WARM = "name = 'Fruit'\nseeds = [150]", {"warm_start": "latest"}


def test_replacing_a_run_to_rename_a_topic_changes_no_profile(night):
    before = table(night("a"), "user_topics")
    assert table(night("a", "id = 1\nname = 'Mine'", replace=True), "user_topics").equals(before)


def test_a_merged_topic_has_no_more_prior_than_a_part_and_no_more_users_than_both(night):
    parts = night("a").topics.loc[[1, 2]]
    merged = night("b", "id = 1\nmerge = [2]", **WARM).topics.loc[1]
    assert merged.alpha == parts.alpha.max()
    assert merged.n_users < 1.05 * parts.n_users.sum()


def test_a_seeded_topic_keeps_its_id_in_a_replacement_and_its_place_in_a_merge(night):
    night("a")
    night("b", SEEDED, **WARM)
    assert night("b", f"id = 6\n{SEEDED}", replace=True, **WARM).topics.name[6] == "Fruit"
    with pytest.raises(urnlda.SettingsError, match="two entries for 'Fruit'"):
        night("c", SEEDED, "id = 6\nhidden = true", **WARM)
    for run_id in "cde":
        assert list(night(run_id, "id = 1\nmerge = [6]", **WARM).topics.topic_id) == [*range(6)]


def test_a_topic_that_splits_from_a_hidden_one_is_hidden_for_as_long_as_that_is(night):
    def hidden(run):
        found = set(run.topics.query("hidden").topic_id)
        assert found.isdisjoint(table(run, "user_topics").topic_id)
        return found

    def parts(run, whole):
        return set(run.topic_lineage.query("previous_topic_id == @whole").topic_id)

    whole = night("a", topics=3).topics.share.idxmax()
    entry, forced = f"id = {whole}\nhidden = true", {"force_publish": True, **WARM}
    split = night("b", entry, **forced)
    own = parts(split, whole)
    assert len(own) > 1
    assert hidden(split) == hidden(night("c", entry, **WARM)) == own
    assert any("split from the hidden topic" in each for each in split.manifest["warnings"])
    assert hidden(night("d", entry, f"id = {max(own)}\nname = 'Mine'", **WARM)) == own
    assert not hidden(night("e", f"id = {whole}", **WARM))
    shown = night("e", entry, f"id = {max(own)}\nhidden = false", replace=True, **WARM)
    assert hidden(shown) == own - {max(own)}


def test_a_topic_that_is_taken_out_of_a_hidden_merge_is_shown(night):
    night("a")
    night("b", "id = 1\nhidden = true\nmerge = [2]", **WARM)
    assert list(night("c", "id = 1\nhidden = true", **WARM).topics.query("hidden").topic_id) == [1]


@pytest.mark.parametrize(("background", "hidden"), [(None, {2: 0}), (0, {})])
def test_what_comes_out_of_a_hidden_background_is_shown(background, hidden):
    numbers = {name: [1.0] * 2 for name in ("alpha", "scale", "floor", "share")}
    before = TopicSet(beta=1, topic_ids=[0, 1], background=background, **numbers)
    curation = parse_curation(b"[[topic]]\nid = 0\nhidden = true", "topics.toml")
    assert hidden_splits(curation, before, [Link(2, 0, 0.6, "split")]) == hidden


def test_an_ended_topic_leads_through_later_merges_to_where_it_is_now():
    numbers = {name: [1.0] * 3 for name in ("alpha", "scale", "floor", "share")}
    earlier = [(0, "a", 3), (1, "b", 4), (2, "c", 5), (9, "back", 3)]
    ended = [EndedTopic(topic_id=each, name=name, successor=to) for each, name, to in earlier]
    before = TopicSet(beta=1, topic_ids=[3, 4, 5], names=[*"def"], ended=ended, **numbers)
    links = [Link(3, 3, 1, "kept"), Link(3, 4, 0.6, "merged"), Link(None, 5, None, "retired")]
    found = {each.name: each.successor for each in ended_topics(before, {3, 9}, links)}
    assert found == {"a": 3, "b": 3, "c": None, "e": 3, "f": None}
