"""Themes, their curation, and `draft-curation`."""

import re
import shutil
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import urnlda
from helpers import homes_of, table
from supermarket import job
from urnlda.cli import main
from urnlda.topics.grouping import group_topics

FAMILIES, AISLES_EACH = 4, 3
SETTINGS = {"model.topics": "auto", "training.sweeps": 40, "recommend.count": 0}


def family_shop():
    """Users keep to two aisles of 15 items, which are mostly of one family."""
    rng, users = np.random.default_rng(0), 2500
    aisles = rng.integers(FAMILIES, size=(users, 1)) * AISLES_EACH + rng.integers(
        AISLES_EACH, size=(users, 2)
    )
    aisles[::10, 1] = rng.integers(FAMILIES * AISLES_EACH, size=users // 10)
    user = np.repeat(np.arange(users), 12)
    items = aisles[user, rng.integers(2, size=len(user))] * 15 + rng.integers(15, size=len(user))
    return pd.DataFrame({"user_id": user, "item_id": items})


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    return urnlda.train(
        family_shop(), output=tmp_path_factory.mktemp("themes"), settings=SETTINGS, run_id="a"
    )


@pytest.fixture
def night(first, tmp_path):
    """Runs the next warm night, with this text as its curation file."""
    output = shutil.copytree(Path(first.path).parent, tmp_path / "out")

    def run(text=None, **settings):
        (tmp_path / "topics.toml").write_text(text or "")
        own = SETTINGS | {"training.seed": len(list(output.iterdir()))} | settings
        return urnlda.train(
            family_shop(),
            output=output,
            settings=own,
            warm_start="latest",
            curation=tmp_path / "topics.toml",
        )

    return run


def theme_of(run):
    return run.topics.set_index("topic_id").theme_id


def test_themes_are_the_families_of_a_planted_hierarchy(first):
    found = theme_of(first)[homes_of(first, 15)].to_numpy().reshape(FAMILIES, AISLES_EACH)
    assert (found == found[:, :1]).all()
    assert sorted(found[:, 0]) == list(first.themes.theme_id)


def test_a_themes_figures_are_those_of_its_topics(first):
    themes, by_theme = first.themes.set_index("theme_id"), first.topics.groupby("theme_id")
    np.testing.assert_allclose(themes.share, by_theme.share.sum())
    assert list(themes.n_topics) == list(by_theme.size())
    members = first.topic_members.merge(first.topics, on="topic_id")
    assert list(themes.n_members) == list(members.groupby("theme_id").user_id.nunique())


def test_a_users_themes_sum_all_their_topics_and_load_gives_the_same(first, tmp_path):
    events, model = family_shop(), urnlda.load(first)
    wide = urnlda.score(
        events, first, output=tmp_path, settings={"topics.per_profile": 99}
    ).user_topics
    summed = wide.groupby(["user_id", wide.topic_id.map(theme_of(first))]).weight.sum()
    rows = table(first, "user_themes")
    np.testing.assert_allclose(rows.weight, summed)
    for user, own in events.query("user_id < 20").groupby("user_id"):
        ranked = rows[rows.user_id == user].sort_values("rank")
        assert list(model.themes(own.item_id).items()) == list(
            zip(ranked.theme_id, ranked.weight, strict=True)
        )
    assert model.theme_names == first.themes.set_index("theme_id").name.to_dict()
    assert model.themes([]) == pytest.approx(first.themes.set_index("theme_id").share.to_dict())


def test_ids_and_names_last_and_the_number_is_a_setting(first, night):
    pd.testing.assert_series_equal(theme_of(night()), theme_of(first))
    for count in (2, 7):
        assert len(night(**{"topics.themes": count}).themes) == count
    none = night(**{"topics.themes": 0})
    assert theme_of(none).isna().all()
    assert not {"themes", "user_themes"} & {*none.manifest["tables"]}
    assert night().themes.theme_id.min() >= 7  # An id is never used twice.


def test_curation_renames_and_places_and_all_of_it_goes_with_its_entries(first, night):
    homes = homes_of(first, 15)
    own, moved, apart = int(theme_of(first)[homes[0]]), homes[3], homes[6]
    text = f"[[theme]]\nid = {own}\nname = 'Ours'\ntopics = [{moved}]\n"
    text += f"[[theme]]\nname = 'Apart'\ntopics = {apart}\n[[topic]]\nid = {moved}\nname = 'Moved'"
    for run in (night(text), night(text)):
        names = run.themes.set_index("theme_id").name
        assert (theme_of(run)[moved], names[own]) == (own, "Ours")
        assert (theme_of(run)[apart], names[FAMILIES]) == (FAMILIES, "Apart")
    after = night()
    pd.testing.assert_series_equal(theme_of(after), theme_of(first))
    assert not {"Ours", "Apart", "Moved"} & {*after.themes.name, *after.topics.name}


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("[[theme]]\nid = 99", "the theme 99, which this output folder has never issued"),
        ("[[theme]]\nid = 0\ntopics = [999]", "the topic 999"),
        (
            "[[theme]]\nid = 0\ntopics = [1]\n[[theme]]\nid = 1\ntopics = [1]",
            "belongs to one theme",
        ),
        ("[[theme]]\nid = 0\nmerge = [1]", "no key 'merge'"),
        ("[theme]\nid = 0", "Begin each entry with"),
    ],
)
def test_a_wrong_theme_entry_is_refused(night, text, said):
    with pytest.raises(urnlda.SettingsError, match=said):
        night(text)


def test_undoing_a_merge_is_a_split_and_a_seeded_topic_is_born(first, night):
    kept, other = homes_of(first, 15)[:2]
    seeded = f"[[topic]]\nname = 'Seeded'\nseeds = {list(range(90, 100))}\n"
    merged = night(f"{seeded}[[topic]]\nid = {kept}\nmerge = [{other}]")
    born = merged.topic_lineage.merge(merged.topics.query("name == 'Seeded'"), on="topic_id")
    assert list(born.change) == ["born"]
    link = night(seeded).topic_lineage.set_index("topic_id").loc[other]
    assert (link.change, link.previous_topic_id) == ("split", kept)


def test_a_draft_lists_everything_and_changes_nothing(first, night, capsysbinary):
    kept, other, hidden = homes_of(first, 15)[:3]
    text = f"[[topic]]\nid = {kept}\nname = 'A \"b\" #c'\nmerge = [{other}]\n"
    text += f"[[topic]]\nid = {hidden}\nhidden = true"
    curated = night(text)
    assert main(["draft-curation", f"--model={curated.path}", "--engine=local"]) == 0
    draft = capsysbinary.readouterr().out.decode()
    said = {"id": kept, "name": 'A "b" #c', "merge": [other]}, {"id": hidden, "hidden": True}
    assert sorted(map(str, tomllib.loads(draft).pop("topic"))) == sorted(map(str, said))
    assert night(draft).manifest["curation"] == curated.manifest["curation"]
    listed = tomllib.loads(re.sub(r"(?m)^# (?=\[\[|\w+ = )", "", draft))
    assert sorted(each["id"] for each in listed["topic"]) == list(curated.topics.topic_id)
    assert sorted(each["id"] for each in listed["theme"]) == list(curated.themes.theme_id)
    columns = ["topic_id", "name", "hidden", "theme_id"]
    pd.testing.assert_frame_equal(night(draft).topics[columns], curated.topics[columns])


@given(st.integers(1, 30), st.integers(0, 1000), st.none() | st.integers(1, 40))
def test_any_topics_even_pure_noise_get_the_number_of_groups_that_is_asked_for(topics, seed, count):
    rng = np.random.default_rng(seed)
    links, shares = (
        np.triu(rng.random((topics, topics)) ** 8 * (seed % 3), 1),
        rng.dirichlet(np.full(topics, 0.3)),
    )
    affinity, new = sparse.csr_array(links + links.T), np.full(topics, -1)
    groups = group_topics(affinity, shares, count, new)
    assert set(groups) == set(range(min(count, topics) if count else groups.max() + 1))
    assert count or groups.max() < 16
    np.testing.assert_equal(group_topics(affinity, shares, count, groups), groups)


@pytest.mark.parametrize(("themes", "are_shown"), [(1, False), (3, True), (5, False)])
def test_the_command_prints_themes_only_if_they_group_the_topics(
    in_supermarket, capsys, themes, are_shown
):
    assert job("train", f"--set=topics.themes={themes}", output="new") == 0
    printed = capsys.readouterr().out
    assert ("theme  share" in printed, "topic  share" in printed) == (are_shown, True)
