"""What protected one night protects the next, or the job is refused."""

import json
from pathlib import Path

import pandas as pd
import pytest

import urnlda
from helpers import manifest_of, table
from supermarket import ITEMS, OPTED_OUT, PROTECTIONS, RULES, job

pytestmark = pytest.mark.usefixtures("in_supermarket")


def latest(folder="out"):
    return Path(folder, json.loads(Path(folder, "latest.json").read_text())["path"])


def saved(rows, name="other.csv"):
    rows.to_csv(name, index=False)
    return name


def with_rules(text):
    Path("rules.toml").write_text(text)


@pytest.mark.parametrize("flag", PROTECTIONS)
def test_a_later_night_needs_each_input_until_it_is_given_as_none_once(flag, capsys):
    dropped = [flag, "rules"] if flag == "items" else [flag]
    assert job("train", **dict.fromkeys(dropped)) == 2
    assert f"--{flag} none" in capsys.readouterr().err
    assert latest().name == "one"
    assert job("train", "--force-publish", **dict.fromkeys(dropped, "none")) == 0
    assert job("train", **dict.fromkeys(dropped)) == 0


def test_a_backfill_a_replacement_and_a_warm_start_elsewhere_need_them_too(capsys):
    for flags in ({"until": "2024-06-01"}, {"output": "new", "warm_start": "out"}):
        assert job("train", exclude_users=None, **flags) == 2
    assert job("train", "--replace", run_id="one", exclude_users=None) == 2
    assert capsys.readouterr().err.count("The run one had --exclude-users") == 3


def test_the_python_api_is_refused_alike_and_takes_none():
    edges = pd.DataFrame({"src": ["Fruit-1"], "dst": ["Fruit-2"]})
    quick = {"output": "api", "settings": {"training.sweeps": 4, "gate.enabled": False}}
    urnlda.train("events.csv", edges, "items.csv", rules="rules.toml", **quick)
    with pytest.raises(urnlda.InputError, match="had --rules and --items and --edges"):
        urnlda.train("events.csv", **quick)
    run = urnlda.train("events.csv", "none", "none", rules="none", **quick)
    assert run.manifest["inputs"] == {}
    with pytest.raises(urnlda.InputError, match="had --exclude-users"):
        urnlda.audience("events.csv", "out", "targets.csv", output="audiences")


@pytest.mark.parametrize(
    ("name", "flag"),
    [("score", "exclude_users"), ("score", "candidates"), ("audience", "exclude_users")],
)
def test_a_job_that_applies_the_model_needs_its_lists(name, flag):
    folder = {"score": "scores", "audience": "audiences"}[name]
    assert job(name, **{flag: None}) == 2
    assert not Path(folder, "latest.json").exists()
    assert job(name) == 0
    rows = table(latest(folder), "audiences" if name == "audience" else "recommendations")
    assert not rows.user_id.isin(OPTED_OUT).any()
    assert job(name, **{flag: "none"}) == 0
    assert job(name, **{flag: None}) == 0
    assert job("train") == 0
    assert job(name, **{flag: None}) == 2  # Another model is another decision.


def test_a_list_that_has_become_empty_or_is_given_twice_is_refused(capsys):
    assert job("train", exclude_users=saved(pd.DataFrame({"user_id": []}))) == 2
    assert "this job's is empty" in capsys.readouterr().err
    assert job("train", "--exclude-users=other.csv") == 2
    assert "given twice" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("listed", "cause"),
    [
        ([each.upper() for each in OPTED_OUT], "another letter case"),
        ([*OPTED_OUT[1:], "Member0"], "another letter case"),
        ([*OPTED_OUT[1:], f"{OPTED_OUT[0]}\0"], "spacing"),
        ([*OPTED_OUT[1:], f"\u200b{OPTED_OUT[0]}"], "spacing"),
        ([f"cust_{n}" for n in range(40)], "of another kind"),
        (list(range(40)), "of another kind"),
        ([f"{each}@example.invalid" for each in OPTED_OUT], "of another kind"),
        ([*OPTED_OUT, "4.00638E+12"], "has rounded"),
    ],
)
@pytest.mark.parametrize("name", ["train", "audience"])
def test_exclusions_that_are_spelt_another_way_are_refused(name, listed, cause, capsys):
    assert job(name, run_id="b", exclude_users=saved(pd.DataFrame({"user_id": listed}))) == 2
    assert cause in capsys.readouterr().err
    assert "ember" not in next(Path().glob("*/_failed/b/status.json")).read_text()


def test_excluded_items_in_another_case_are_refused_and_absent_ids_are_not():
    assert job("train", exclude_items=saved(pd.DataFrame({"item_id": ["TOOLS-19"]}))) == 2
    absent = {"exclude_items": saved(pd.DataFrame({"item_id": ["POSTAGE"]}))}
    absent["exclude_users"] = saved(pd.DataFrame({"user_id": ["member9999"]}), "left.csv")
    assert job("train", **absent) == 0


@pytest.mark.parametrize("aisle", ["Spirits", "Health"])
@pytest.mark.parametrize("renamed", ["Aisle nine", "Books", None])
def test_a_category_that_is_renamed_merged_or_blanked_is_refused_or_stays_barred(aisle, renamed):
    status = job(
        "train", "--force-publish", items=saved(ITEMS.replace({"aisle": {aisle: renamed}}))
    )
    assert status == (2 if renamed else 0)
    lists = table(latest(), "recommendations")
    assert not lists.item_id.str.startswith("Spirits").any()
    assert not lists.because_item_id.dropna().str.startswith(("Spirits", "Health")).any()


def test_a_category_that_is_split_is_refused_and_an_item_that_is_moved_is_not(capsys):
    split = ITEMS.assign(aisle=ITEMS.aisle.where(ITEMS.index < 110, "Liqueurs"))
    assert job("train", items=saved(split)) == 2
    assert "Their 'aisle' is now 'liqueurs'" in capsys.readouterr().err
    moved = ITEMS.assign(aisle=ITEMS.aisle.where(ITEMS.index != 110, "Fruit"))
    assert job("train", items=saved(moved)) == 0


def with_aisles(aisle, rows):
    return saved(ITEMS.assign(aisle=ITEMS.aisle.mask(ITEMS.index.isin(rows), aisle)))


def test_no_ban_lapses_by_way_of_a_lag_another_edit_a_large_move_or_many_blanks():
    assert job("train", items=with_aisles("Fruit", range(101, 120))) == 2
    assert job("train", items=with_aisles(None, [*range(10, 80), 100])) == 2
    with_rules(RULES.replace("Health", "Books"))
    assert job("train", items=with_aisles("Aisle nine", range(115, 120))) == 2
    assert job("train", items=saved(ITEMS[:100])) == 0
    assert job("train", items=with_aisles("Aisle nine", range(100, 120))) == 2


@pytest.mark.parametrize("flags", [{}, {"output": "new", "warm_start": "out"}])
def test_a_category_that_is_blank_but_for_the_rules_values_is_no_flag(flags, capsys):
    blank = with_aisles(None, [*range(81), 100])
    assert job("train", "--force-publish", items=blank, **flags) == 2
    assert "cannot be checked for 81 items" in capsys.readouterr().err


def test_a_category_stays_one_on_later_nights_whatever_it_looks_like():
    blank = ITEMS.assign(aisle=ITEMS.aisle.mask(ITEMS.index == 100))
    like_tags = saved(pd.concat([blank, ITEMS[:60].assign(aisle="Sale")]))
    for _ in range(2):
        assert job("train", "--force-publish", items=like_tags) == 0
        assert not urnlda.load("out").candidates(["Spirits-0"])
    with_rules(RULES.replace("]\n\n", "]\noptional = true\n") + "optional = true")
    assert job("train", items=like_tags) == 0
    assert urnlda.load("out").candidates(["Spirits-0"])


def test_the_last_recalled_item_may_come_back_and_so_may_many_if_the_entry_is_optional():
    entry = '[[never]]\ncolumn = "state"\nvalues = ["recalled"]\n'
    for text, recalled in ((entry, 1), (entry + "optional = true", 30)):
        with_rules(text)
        for count in (recalled, 0):
            items = ITEMS.assign(state=["recalled" if n < count else "active" for n in ITEMS.index])
            assert job("train", items=saved(items), output=recalled) == 0


def test_a_ban_may_be_lifted_and_a_category_may_leave_the_shop():
    events = pd.read_csv("events.csv")
    smaller = {
        "items": saved(ITEMS[:100]),
        "events": saved(events[~events.item_id.str.startswith("Spirits")], "fewer.csv"),
    }
    assert [job("train", **smaller) for _ in range(2)] == [0, 0]
    assert job("train") == 0
    with_rules(RULES.replace("Spirits", "Games"))
    assert job("train") == 0
    assert table(latest(), "recommendations").item_id.str.startswith("Spirits").any()


def test_an_item_that_the_catalogue_lacks_is_not_offered_and_is_no_reason():
    lacking = ["Spirits-1", "Health-1", "Fruit-1"]
    assert job("train", items=saved(ITEMS[~ITEMS.item_id.isin(lacking)])) == 0
    lists, similar = (table(latest(), name) for name in ("recommendations", "similar_items"))
    assert not {*lists.item_id, *lists.because_item_id, *similar.similar_item_id} & {*lacking}
    assert "Fruit-1" not in {each.item_id for each in urnlda.load("out").recommend(["Fruit-0"])}
    assert job("train") == 0
    assert "Fruit-1" in set(table(latest(), "recommendations").item_id)


@pytest.mark.parametrize("rows", [0, 30])
def test_a_catalogue_that_is_empty_or_mostly_missing_is_refused(rows, capsys):
    assert job("train", items=saved(ITEMS[:rows])) == 2
    assert "cannot be checked" in capsys.readouterr().err


def test_a_blank_in_a_flag_is_a_plain_no():
    with_rules('[[never]]\ncolumn = "recalled"\nvalues = ["yes"]')
    items = saved(ITEMS.assign(recalled=["yes" if n < 70 else None for n in ITEMS.index]))
    assert job("train", items=items, output="new") == 0
    assert table(latest("new"), "recommendations").item_id.isin(ITEMS.item_id[70:]).all()


def test_a_new_entry_that_holds_for_no_item_is_refused_unless_it_is_optional(capsys):
    entry = '[[never]]\ncolumn = "aisle"\nvalues = ["Fireworks"]\n'
    with_rules(RULES + entry)
    assert job("train") == 2
    assert "names 'fireworks', which no item has" in capsys.readouterr().err
    with_rules(RULES + entry + "optional = true")
    assert job("train") == 0


def test_thousands_of_values_that_match_nothing_give_one_warning():
    gone = json.dumps([f"Gone-{n}" for n in range(5000)])
    with_rules(f'{RULES}[[never]]\ncolumn = "item_id"\nvalues = {gone}')
    assert job("train") == 0
    (warning,) = manifest_of(latest())["warnings"]
    assert "and 4,995 more" in warning


def test_a_backfill_before_the_first_run_keeps_its_topic_hidden_and_its_theme_named():
    homes = table("out/one", "item_topics").query("item_id == 'Games-0'")
    topic = homes.topic_id[homes.weight.idxmax()]
    theme = table("out/one", "themes").theme_id.max()
    entries = f"[[topic]]\nid = {topic}\nhidden = true\n[[theme]]\nid = {theme}\nname = 'Ours'"
    Path("topics.toml").write_text(entries)
    assert job("train", run_id="two", curation="topics.toml") == 0
    assert job("train", run_id="past", until="2024-06-10") == 2
    assert job("train", run_id="past", until="2024-06-10", curation="topics.toml") == 0
    homes = table("out/past", "item_topics").query("item_id == 'Games-0'")
    assert homes.topic_id[homes.weight.idxmax()] == topic
    assert topic not in set(table("out/past", "user_topics").topic_id)
    assert table("out/past", "themes").set_index("theme_id").name[theme] == "Ours"


def test_a_backfill_reuses_no_theme_id():
    assert job("train", run_id="past", until="2024-06-10", rules="none") == 0
    past, one = (set(table(f"out/{run}", "themes").theme_id) for run in ("past", "one"))
    assert not past & one
    assert json.loads(Path("out/_topic_ids.json").read_text())["next_theme_id"] == max(past) + 1
