"""Columns, folders and dates that could be taken for what they are not."""

import numpy as np
import pandas as pd
import pytest

import urnlda
from helpers import grocer, noise, uneven
from reading import read_log, saved
from urnlda import InputError
from urnlda.inputs.timeline import Timeline

EVENTS = grocer(users=300)[0]
DAY = 86_400_000_000


@pytest.mark.parametrize("lacking", [[0], [np.nan], [0, np.nan]])
@pytest.mark.parametrize("every", [3, 15])
def test_a_weight_in_kilograms_is_refused_until_it_is_named_or_turned_off(lacking, every):
    kilograms = {n: 0.1 * n if n % every else lacking[n % len(lacking)] for n in range(151)}
    events = EVENTS.assign(weight=EVENTS.item_id.map(kilograms))
    with pytest.raises(InputError, match="If it is what the item weighs, give --weight-col none"):
        read_log(events)
    assert read_log(events, weight_col="none").tokens == read_log(EVENTS).tokens
    assert every == 3 or read_log(events, weight_col="weight").dropped


@pytest.mark.parametrize("log", [lambda: EVENTS, noise, uneven])
def test_weights_of_events_pass_though_a_third_are_zero(log):
    events = log()
    weights = np.random.default_rng(0).choice([0, 1, 5], len(events))
    assert read_log(events.assign(weight=weights)).dropped["nets_to_zero_or_less"] > 100


@pytest.mark.parametrize("column", ["event", "Event Type", "event_name", "action"])
@pytest.mark.parametrize("undoing", ["refund", "remove_from_cart", "Storno", "unlike"])
def test_event_types_that_may_undo_interest_are_refused_with_their_counts(column, undoing):
    events = pd.concat(
        [EVENTS.assign(kind="Purchase"), EVENTS[:40].assign(kind=undoing, item_id=999)]
    )
    events = events.rename(columns={"kind": column})
    with pytest.raises(InputError, match=f"{len(EVENTS):,} 'purchase', 40 '{undoing.lower()}'"):
        read_log(events)
    assert read_log(events, types={"purchase": 1}).tokens == read_log(EVENTS).tokens
    assert len(read_log(events, event_col="none").rows) == len(events)


@pytest.mark.parametrize(
    "types",
    [["Kauf"], ["view", "addToCart", "Order Completed"], [f"concert {n}" for n in range(200)]],
    ids=["one type", "types of interest", "no types at all"],
)
def test_a_column_called_event_that_hides_no_refunds_passes(types):
    assert (
        read_log(EVENTS.assign(event=np.resize(types, len(EVENTS)))).tokens
        == read_log(EVENTS).tokens
    )


def test_refunds_are_refused_where_purchases_have_a_blank_type():
    with pytest.raises(InputError, match="'refund'"):
        read_log(EVENTS.assign(event=np.resize([None, None, "refund"], len(EVENTS))))


def test_a_listed_type_that_the_log_spells_another_way_is_refused():
    events = EVENTS.assign(event=np.resize(["view", "purchased"], len(EVENTS)))
    with pytest.raises(InputError, match="'purchased' would be dropped"):
        read_log(events, types={"view": 1, "purchase": 4})


@pytest.mark.parametrize(
    ("spelling", "cause"), [("{}.0", "with and without"), ("4.{}E+12", "rounded")]
)
def test_ids_that_would_split_or_join_users_are_refused_unless_they_are_trusted(spelling, cause):
    users = [
        spelling.format(user) if at % 4 else str(user) for at, user in enumerate(EVENTS.user_id)
    ]
    with pytest.raises(InputError, match=cause):
        read_log(EVENTS.assign(user_id=users))
    assert not read_log(EVENTS.assign(user_id=users), trust_ids=True).dropped


def test_a_lone_or_last_folder_may_last_any_time(tmp_path):
    folders = {
        "old/month=2024-05-01": "05-20",
        "old/month=2024-05-02": "06-21",
        "new/month=2024-06-01": "06-22",
    }
    for user, (folder, day) in enumerate(folders.items()):
        saved(
            tmp_path, f"user_id,item_id,timestamp\n{user},a,2024-{day}\n", f"region={folder}/0.csv"
        )
    log = read_log(tmp_path, partition_col="month", since="2024-06-10")
    assert [user for user, *_ in log.rows] == ["1", "2"]


@pytest.mark.parametrize("days", [60, 365])
@pytest.mark.parametrize("away", [60, 240, 4000])
@pytest.mark.parametrize("spread", [1, 40])
def test_forty_rows_far_from_the_rest_neither_end_nor_begin_the_log(days, away, spread):
    rng = np.random.default_rng(0)
    bulk, strays = rng.integers(days * DAY, size=130 * days), (away + np.arange(40) % spread) * DAY
    timeline = Timeline.of(np.concatenate([bulk, days * DAY + strays, -strays]))
    assert timeline.end() == bulk.max()
    assert 0 <= timeline.start() < 3 * DAY


def test_a_shop_that_opens_again_or_dwindles_has_no_strays():
    rng = np.random.default_rng(0)
    reopened = np.append(rng.integers(180 * DAY, size=180_000), 191 * DAY + np.arange(500))
    dwindling = np.repeat(np.arange(200), (1 + 5000 * 0.9 ** np.arange(200)).astype(int)) * DAY
    for times in (reopened, dwindling):
        assert Timeline.of(times).end() == times.max()


def test_late_rows_change_neither_the_trends_nor_the_split_of_the_ranking(tmp_path):
    late = EVENTS[:40].assign(timestamp=EVENTS.timestamp.max() + pd.Timedelta(days=240))
    settings = {"model.topics": 6, "training.sweeps": 20}
    clean, run = (
        urnlda.train(events, output=tmp_path / str(len(events)), settings=settings).manifest
        for events in (EVENTS, pd.concat([EVENTS, late]))
    )
    assert run["trend_tokens"].keys() == clean["trend_tokens"].keys()
    assert run["ranking"]["split"] == "time"
