"""`--topics auto`, flags, names from a catalogue, audiences and trends."""

import re
import shutil

import numpy as np
import pandas as pd
import pytest

import urnlda
from helpers import (
    AISLES,
    aisle_topics,
    assert_same_tables,
    grocer,
    homes_of,
    noise,
    planted,
    table,
    uneven,
)
from urnlda.cli import main

AUTO = {"model.topics": "auto", "training.sweeps": 60, "recommend.count": 0}


def real_topics(run):
    return table(run, "topics").query("flag != 'background'").set_index("topic_id")


def test_auto_finds_each_aisle_once_and_names_it(timed):
    topics, ids = real_topics(timed.run), aisle_topics(timed.run)
    assert sorted(ids) == list(topics.index)
    assert [name.split(",")[0].lower() for name in topics.name[ids]] == list(AISLES)
    assert topics.flag.isna().all()
    assert topics.steadiness.min() > 0.9
    assert urnlda.load(timed.run).topic_names.items() >= topics.name.to_dict().items()


def test_auto_and_the_ranking_do_not_depend_on_blocks_threads_or_the_order_of_rows(timed, tmp_path):
    settings = {**timed.settings, "training": {"blocks": 5, "threads": 3}}
    events = timed.events.sample(frac=1, random_state=0)
    other = urnlda.train(events, None, timed.items, output=tmp_path, settings=settings)
    assert_same_tables(timed.run, other)


def test_a_warm_night_keeps_ids_and_names_while_the_number_grows_and_shrinks(tmp_path):
    events, items = grocer()
    aisle, runs = events.item_id // 25, []
    for absent in (5, 9, 0):
        options = {"settings": AUTO, "warm_start": "latest", "force_publish": True}
        runs.append(urnlda.train(events[aisle != absent], None, items, output=tmp_path, **options))
    five, six, last = (real_topics(run).name.to_dict() for run in runs)
    assert (len(five), len(six), len(last)) == (5, 6, 5)
    assert five.items() < six.items() > last.items()
    ended = runs[2].topic_lineage.query("change == 'retired'").previous_topic_id
    assert [six[each].split(",")[0] for each in ended] == ["Bakery"]


def test_noise_is_flagged_and_a_small_real_niche_is_not(tmp_path):
    rng, log = np.random.default_rng(0), planted(users=1500)
    niche = [(2000 + n, 5000 + i) for n in range(25) for i in rng.choice(8, 6, replace=False)]
    noise = zip(rng.integers(3000, 4000, 9000), rng.integers(200, 4000, 9000), strict=True)
    rows = [*zip(log.users, log.items, strict=True), *niche, *noise]
    settings = {"model": {"topics": 12, "alpha_sum": 1}, "recommend.count": 0}
    run = urnlda.train(
        pd.DataFrame(rows, columns=["user_id", "item_id"]), output=tmp_path, settings=settings
    )
    leaders = run.topic_items.query("rank == 1").set_index("topic_id").item_id
    topics = run.topics.set_index("topic_id")
    assert list(topics.flag[leaders >= 5000]) == [None]
    assert set(topics.flag[leaders.between(200, 4000)]) in ({"junk"}, {"junk", "spare"})


def test_names_come_from_lists_of_tags_and_a_label_never_repeats_a_title(timed, tmp_path, capsys):
    tags = [["all", f"Line {AISLES[n // 25 % 6]}"] for n in range(151)]
    timed.items.assign(tags=tags, title=["MAGAZINE", "magazine ", "TEA"] * 50 + ["JAM"]).to_parquet(
        tmp_path / "items.parquet"
    )
    flags = [f"--events={timed.folder}/events.parquet", f"--items={tmp_path}/items.parquet"]
    flags += [f"--output={tmp_path}", "--topics=6", "--set=model.alpha_sum=1", "--engine=local"]
    assert main(["train", *flags, "--name-col=tgs"]) == 2
    assert "no column 'tgs'" in capsys.readouterr().err
    assert main(["train", *flags, "--name-col=Tags", "--run-id=a", "--set=recommend.count=0"]) == 0
    topics = table(tmp_path / "a", "topics")
    assert sorted(topics.name) == sorted(f"Line {each}" for each in AISLES)
    for label in topics.label:
        titles = [each.strip().lower() for each in label.split(" · ")]
        assert len(set(titles)) == len(titles)


def test_names_find_the_categories_and_later_nights_keep_to_them(timed, tmp_path, capsys):
    genres = [f"{AISLES[n // 25 % 6]} & more".title() for n in range(151)]
    items = pd.DataFrame({"item_id": timed.items.item_id, "Genre": genres})
    items["Name"] = [f"Work{n}x" for n in range(151)]

    def night(items, folder, *more):
        items.to_parquet(tmp_path / "items.parquet")
        flags = [f"--events={timed.folder}/events.parquet", f"--items={tmp_path}/items.parquet"]
        flags += ["--topics=6", "--sweeps=60", "--set=model.alpha_sum=1", "--set=recommend.count=0"]
        return main(["train", *flags, f"--output={tmp_path / folder}", "--engine=local", *more])

    assert night(items, "out", "--run-id=a") == 0
    assert "categories in 'Genre'" in capsys.readouterr().err
    names = table(tmp_path / "out/a", "topics").name
    assert {name.partition(": Work")[0] for name in names} == {*genres}

    assert night(items.assign(tags=[f"Shelf {each}" for each in genres]), "out", "--run-id=b") == 0
    assert "'tags'" not in capsys.readouterr().err
    assert table(tmp_path / "out/b", "topics").name.tolist() == names.tolist()
    assert night(items.drop(columns="Genre"), "out") == 2
    assert "no column 'Genre'" in capsys.readouterr().err
    assert night(items.drop(columns="Genre"), "out", "--run-id=c", "--name-col=Name") == 0
    assert table(tmp_path / "out/c", "topics").name.str.startswith("Work").all()


@pytest.mark.parametrize(("form", "is_used"), [("{}; seen_live", True), ("On {}. Buy it!", False)])
def test_a_description_names_topics_only_if_it_lists_keywords(timed, tmp_path, form, is_used):
    items = pd.DataFrame({"item_id": range(150), "title": [f"Work{n}x" for n in range(150)]})
    described = items.assign(text=[form.format(AISLES[n // 25]) for n in range(150)])
    settings = {"model": {"topics": 6, "alpha_sum": 1}, "training.sweeps": 60, "recommend.count": 0}
    run = urnlda.train(timed.events, items=described, output=tmp_path, settings=settings)
    heads = {name.rpartition(": ")[0].lower() for name in run.topics.name}
    assert heads == ({*AISLES} if is_used else {""})
    assert run.manifest["items"]["keyword_columns"] == ["text"]
    urnlda.train(timed.events, items=items, output=tmp_path, settings=settings)  # It may go.


def test_an_audience_is_the_users_with_a_tenth_or_more(timed):
    counted = timed.run.user_topics.query("weight >= 0.1").groupby("topic_id").size()
    users = timed.run.topics.set_index("topic_id").n_users
    assert users[users > 0].to_dict() == counted.to_dict()


def test_the_topics_of_a_profile_are_a_setting(run, shop, tmp_path):
    settings = {**shop.settings, "topics.per_profile": 12}
    wide = urnlda.train(shop.events, output=tmp_path / "a", settings=settings)
    scored = urnlda.score(shop.events, wide, output=tmp_path / "b")
    for each, topics in ((run, 10), (wide, 12), (scored, 12)):
        assert set(each.user_topics.groupby("user_id").size()) == {topics}
    assert len(urnlda.load(wide).profile([1])) == 12


def test_trends_follow_the_weeks_in_which_an_aisle_sold(timed, run):
    trends, events = timed.run.topic_trends, timed.events
    np.testing.assert_allclose(trends.groupby("period_start").share.sum(), 1)
    late = trends[trends.topic_id == aisle_topics(timed.run)[-1]].set_index("period_start")
    weeks = events.timestamp.dt.to_period("W").dt.start_time.dt.date
    is_late = events.item_id // 25 == 5
    np.testing.assert_allclose(late.share, is_late.groupby(weeks).mean(), atol=0.04)
    buyers = events.user_id.where(is_late).groupby(weeks).nunique()
    np.testing.assert_allclose(late.n_users, buyers, atol=20)
    with pytest.raises(urnlda.ModelError, match="no table topic_trends"):
        _ = run.topic_trends


def test_auto_takes_over_from_a_fixed_number(run, shop, tmp_path):
    output = shutil.copytree(run.path + "/..", tmp_path / "out")
    settings = {**shop.settings, **AUTO}
    later = urnlda.train(
        shop.events, "none", "none", output=output, settings=settings, warm_start="latest"
    )
    assert set(aisle_topics(later)) <= set(run.topics.topic_id)
    assert len(later.topics) < len(run.topics)


@pytest.mark.parametrize("users", [100, 200])
def test_auto_finds_the_topics_of_a_small_log(tmp_path, users):
    run = urnlda.train(grocer(users)[0], output=tmp_path, settings=AUTO)
    assert len(set(aisle_topics(run))) == 6
    assert len(run.topics) <= 7  # Bananas may have one.


@pytest.mark.parametrize(("days", "unit", "code"), [(40, "day", "D"), (1500, "month", "M")])
def test_a_short_log_has_trends_by_day_and_a_long_one_by_month(tmp_path, days, unit, code):
    events, settings = grocer(days=days)[0].query("item_id < 150"), {**AUTO, "training.sweeps": 40}
    run = urnlda.train(events, output=tmp_path, settings=settings)
    trends = run.topic_trends
    late = trends[trends.topic_id == aisle_topics(run)[-1]].set_index("period_start")
    pairs = events.assign(day=events.timestamp.dt.floor("D")).drop_duplicates(
        ["user_id", "item_id", "day"]
    )
    expected = (
        (pairs.item_id // 25 == 5)
        .groupby(pairs.day.dt.to_period(code).dt.start_time.dt.date)
        .mean()
    )
    assert (run.manifest["trend_period"], list(late.index)) == (unit, list(expected.index))
    np.testing.assert_allclose(late.share, expected, atol=0.04)


def test_auto_finds_interests_a_hundredth_the_size_of_the_largest(tmp_path):
    run = urnlda.train(uneven(), output=tmp_path, settings=AUTO)
    homes, listed = homes_of(run, 30), run.topic_items
    assert sorted(homes) == list(real_topics(run).index)
    own = listed[listed.topic_id == np.array(homes)[listed.item_id // 30]]
    assert own.groupby("topic_id").probability.sum().min() > 0.8


@pytest.mark.parametrize(("topics", "widens"), [(8, False), (40, True)])
def test_auto_widens_its_search_only_for_many_interests(tmp_path, caplog, topics, widens):
    log = planted(topics=topics, users=7000, items_each=40)
    events = pd.DataFrame({"user_id": log.users, "item_id": log.items})
    with caplog.at_level("INFO"):
        run = urnlda.train(events, output=tmp_path, settings=AUTO)
    widest = max(map(int, re.findall(r"Of (\d+) topics", caplog.text)))
    assert sorted(homes_of(run, 40)) == list(real_topics(run).index)
    assert (widest > 100) == widens


def test_auto_finds_nothing_in_noise(tmp_path):
    run = urnlda.train(noise(), output=tmp_path, settings=AUTO)
    assert list(run.topics.flag) == ["background"]
    assert "themes" not in run.manifest["tables"]
    assert run.topic_members.empty


def test_warm_nights_of_the_same_data_keep_the_topics_and_a_merged_ones_members(tmp_path):
    events, curation = uneven(topics=6, users=1500), tmp_path / "topics.toml"
    first = urnlda.train(events, output=tmp_path / "out", settings=AUTO)
    *_, kept, other = homes_of(first, 30)[:4]
    curation.write_text(f"[[topic]]\nid = {kept}\nmerge = [{other}]")
    options = {"output": tmp_path / "out", "warm_start": "latest", "curation": curation}
    nights = [
        urnlda.train(events, settings=AUTO | {"training.seed": seed}, **options).topics.set_index(
            "topic_id"
        )
        for seed in range(6)
    ]
    assert {len(each) for each in nights} == {len(first.topics) - 1}
    members = [each.n_members[kept] for each in nights]
    assert max(members) <= 1.05 * min(members)


def test_a_topics_trend_averages_to_its_share_the_backgrounds_too(tmp_path):
    strays = noise(users=700, items=3000, length=4).assign(item_id=lambda rows: rows.item_id + 200)
    settings = AUTO | {"events.min_users_per_item": 1}
    run = urnlda.train(pd.concat([grocer()[0], strays]), output=tmp_path, settings=settings)
    topics, tokens = run.topics.set_index("topic_id"), pd.Series(run.manifest["trend_tokens"])
    assert topics.share[topics.flag == "background"].item() > 0.1
    trends = run.topic_trends.pivot(index="topic_id", columns="period_start", values="share")
    np.testing.assert_allclose(trends @ (tokens / tokens.sum()).to_numpy(), topics.share, rtol=0.03)


def test_a_flag_gives_its_figure_and_its_limit(tmp_path):
    settings = {"model.topics": 8, "training.sweeps": 200, "recommend.count": 0}
    run = urnlda.train(noise(), output=tmp_path, settings=settings)
    reasons = run.manifest["flag_reasons"]
    junk = run.topics[run.topics.flag == "junk"]
    assert len(junk) == len(reasons) >= 7  # The top items of one in 16 go together by chance.
    for topic in junk.itertuples():
        unsteady = f"Its steadiness is {topic.steadiness:.2f}, under 0.6."
        assert reasons[str(topic.topic_id)].startswith(
            unsteady if topic.steadiness < 0.6 else "The NPMI"
        )
