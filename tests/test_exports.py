"""A shop's own exports: orders, baskets, placeholders, excluded users and odd times."""

import json
import logging
from datetime import UTC, datetime, timedelta, timezone
from unittest.mock import patch

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

import urnlda
from exports import as_baskets, in_parts, on_first_rows, order_lines
from helpers import assert_same_tables, table, tables_of
from reading import read_log, saved
from urnlda.cli import main
from urnlda.engines.local import LocalEngine
from urnlda.errors import InputError, SettingsError
from urnlda.inputs.events import open_events, read_events
from urnlda.notices import kept_warnings
from urnlda.pipelines.reading import Sources, read_inputs
from urnlda.settings import resolve
from urnlda.values.times import to_micros

LINES = order_lines()
QUICK = {"model.topics": 5, "training.sweeps": 4, "training.engine": "local"}
WEB_LOG = "%d/%b/%Y:%H:%M:%S %z"


def inputs_of(events, **settings):
    with LocalEngine(1) as engine:
        return read_inputs(
            engine, Sources(events), resolve({"events.min_users_per_item": 1}, {"events": settings})
        )


def warnings_of(caplog, events, **settings):
    caplog.clear()
    inputs_of(events, **settings)
    return [each for each in caplog.records if each.levelno >= logging.WARNING]


def refusal_of(events, **settings):
    with pytest.raises(InputError) as refusal:
        inputs_of(events, **settings)
    return str(refusal.value)


def revenue_of(events, **settings):
    chosen, found = resolve({"events": {"value_col": "paid", **settings}}), {}
    with LocalEngine(1) as engine:
        for rows, _ in read_events(open_events(engine, events, chosen), chosen).chunks.collect():
            items = rows.items.keys.take(rows.items.codes[rows.columns.is_counted]).to_pylist()
            found |= zip(items, rows.columns.values[rows.columns.is_counted].tolist(), strict=True)
    return found


def small_blocks(rows):
    return patch("urnlda.dataflow.engine.ROWS_PER_CHUNK", rows)


@pytest.mark.parametrize("form", ["csv", "json", "parquet", pl.from_pandas, pa.table])
def test_an_order_shares_its_fields_across_files_and_blocks(form, tmp_path):
    export = on_first_rows(LINES)
    source = form(export) if callable(form) else in_parts(export, tmp_path / "log", form)
    with small_blocks(100):
        log = read_log(source, order_col="name")
    assert log[:4] == read_log(LINES)[:4]
    assert (log.dropped, log.account["rows_filled_from_order"]) == ({}, 360)


def test_a_window_keeps_or_drops_a_whole_order_though_parquet_could_skip_rows(tmp_path):
    export = pa.table(on_first_rows(LINES).astype({"timestamp": "datetime64[us]"}))
    pq.write_table(export.sort_by("timestamp"), tmp_path / "log.parquet", row_group_size=20)
    log = read_log(tmp_path / "log.parquet", order_col="Name", since="2024-03-15")
    clean = read_log(LINES, since="2024-03-15")
    assert (log.rows, log.dropped) == (clean.rows, clean.dropped)


def test_folders_are_still_skipped_with_an_order_column_and_a_time_format(tmp_path):
    for day in ("01", "10", "11"):
        content = f"o,user_id,item_id,timestamp\n{day},u,a,2024-{day}-03\n{day},,b,\n"
        saved(tmp_path, content, f"dt=2024-03-{day}/part.csv")
    saved(tmp_path, "o,user_id,item_id,timestamp\n", "dt=2024-03-02/part.csv")
    log = read_log(
        tmp_path, order_col="o", time_format="%Y-%d-%m", since="2024-03-10", partition_col="dt"
    )
    assert (len(log.rows), log.account["folders_skipped"]) == (4, 1)


def test_orders_match_and_ids_keep_their_type_where_files_differ_in_type(tmp_path):
    first = {"o": [1, 2], "user_id": pa.array([7, 8], pa.int32()), "item_id": ["a", "b"]}
    second = {"o": [1.0, 2.0], "user_id": pa.array([None, None], pa.int32()), "item_id": [5, 6]}
    for name, columns in (("1", first), ("2", second)):
        pq.write_table(pa.table(columns), tmp_path / f"{name}.parquet")
    assert sorted(read_log(tmp_path, order_col="o").tokens) == [
        *(("7", "5"), ("7", "a"), ("8", "6"), ("8", "b"))
    ]
    assert inputs_of(tmp_path, order_col="o").user_type == pa.int32()


def test_an_order_shares_its_event_type_and_a_malformed_row_gives_nothing(tmp_path):
    text = "o,user_id,item_id,event,timestamp\n1,u,a,buy,14/03/2024\n1,,b,,\n1,a,c,view,,extra\n"
    text += "2,v,a,buy,01/02/2024\n2,,b,,\n"
    log = read_log(saved(tmp_path, text), order_col="o", types={"buy": 2})
    assert log.tokens == {(user, item): 2 for user in "uv" for item in "ab"}
    days = [to_micros(datetime(2024, *day, tzinfo=UTC)) for day in ((2, 1), (3, 14))]
    assert log.micros == sorted(2 * days)
    assert "orders_in_conflict" not in log.account


@given(
    st.lists(
        st.tuples(*(st.sampled_from([None, *each]) for each in ("123", "uvw", (9, 10, 11)))),
        min_size=1,
        max_size=25,
    ),
    st.integers(2, 30),
)
def test_a_row_keeps_its_own_fields_and_a_blank_takes_the_least_of_its_order(rows, block):
    def givens(order, at):
        return {row[at] for row in rows if order and row[0] == order and row[at]}

    def frame(rows):
        orders, users, days = zip(*rows, strict=True)
        times = [day and f"2024-3-{day}" for day in days]
        columns = {"o": orders, "user_id": users, "timestamp": times, "item_id": range(len(rows))}
        return pa.table({name: list(values) for name, values in columns.items()})

    filled = [
        (row[0], *(row[at] or min(givens(row[0], at), default=None) for at in (1, 2)))
        for row in rows
    ]
    with small_blocks(block):
        log = read_log(frame(rows), order_col="o")
    assert log[:4] == read_log(frame(filled))[:4]
    conflicts = sum(len(givens(order, 1)) > 1 or len(givens(order, 2)) > 1 for order in "123")
    assert log.account.get("orders_in_conflict", 0) == conflicts


def test_an_empty_log_with_an_order_column_is_refused_plainly(tmp_path):
    with pytest.raises(InputError, match="no usable rows"):
        inputs_of(saved(tmp_path, "o,user_id,item_id\n"), order_col="o")


@pytest.mark.parametrize("form", ["csv", "json", "parquet", None])
@pytest.mark.parametrize("blank", ["user_id", "timestamp"])
def test_blanks_that_an_order_would_fill_are_refused_with_the_name_of_its_column(
    form, blank, tmp_path, caplog
):
    export = on_first_rows(LINES, [blank]).rename(columns={"Name": "Beleg Nr"})
    export.insert(0, "Country", "DE")
    source = in_parts(export, tmp_path / "log", form, 1) if form else export
    assert "75% of the rows" in refusal_of(source)
    assert "events.order_col='Beleg Nr'" in refusal_of(source)
    assert inputs_of(source, order_col="none").account.events["rows_read"] == len(LINES)
    assert not warnings_of(caplog, source, order_col="Beleg Nr")


def test_a_log_that_can_be_read_only_once_is_warned_of_without_a_column(caplog):
    (warning,) = warnings_of(caplog, pa.table(on_first_rows(LINES)).to_reader())
    assert warning.message.endswith("with events.order_col.")


def test_the_refusal_of_a_window_over_blank_times_names_the_order_column():
    with pytest.raises(InputError, match=r"events\.order_col=Name"):
        read_log(on_first_rows(LINES), since="2024-03-01")


def test_whole_orders_of_guests_get_no_warning(caplog):
    assert not warnings_of(caplog, LINES.assign(user_id=LINES.user_id.mask(LINES.index < 160)))


@pytest.mark.parametrize(
    ("separator", "join"),
    [
        (",", ",".join),
        (";", "; ".join),
        ("|", lambda ids: "|".join(ids) + "|"),
        (r"\t", "\t".join),
        (r"\n", "\n".join),
        (",", lambda ids: json.dumps(list(ids))),
        (",", lambda ids: str(list(ids))),
    ],
)
def test_a_basket_in_one_cell_is_refused_and_then_split(separator, join, tmp_path, caplog):
    path = saved(tmp_path, as_baskets(LINES, join).to_csv(index=False))
    assert refusal_of(path).rpartition("events.item_separator=")[2].strip("'") == separator
    assert len(read_log(path, item_separator="none").rows) == 120
    log = read_log(path, item_separator=separator)
    assert log[:4] == read_log(LINES)[:4]
    assert (log.dropped, log.account["baskets_split"]) == ({}, 120)
    assert not warnings_of(caplog, path, item_separator=separator)


def test_ids_that_merely_have_parts_get_no_hint(caplog):
    assert not warnings_of(caplog, LINES.assign(item_id=LINES.item_id.str.replace("-", "|")))


def test_a_basket_repeats_its_weight_and_divides_its_revenue_unless_they_are_lists_too(tmp_path):
    text = "user_id,item_id,weight,paid,title\nu,a|b,2,10,Both\nu,c|d,1|3,4|5,C|D\n"
    text += "u,e,1,7,E|e\nu,|,1,9,\n"
    path = saved(tmp_path, text)
    log = read_log(path, item_separator="|")
    assert [row[1:] for row in log.rows] == [("a", 2), ("b", 2), ("c", 1), ("d", 3), ("e", 1)]
    assert (log.titles, log.dropped) == ({"c": "C", "d": "D", "e": "E|e"}, {"no_item": 1})
    assert revenue_of(path, item_separator="|") == {"a": 5, "b": 5, "c": 4, "d": 5, "e": 7}


def test_a_decimal_comma_is_not_taken_for_a_list():
    events = pa.table({"user_id": ["u"], "item_id": ["a,b"], "paid": ["12,50"]})
    assert revenue_of(events, item_separator=",") == {"a": 6.25, "b": 6.25}


@given(st.lists(st.integers(1, 6), min_size=1, max_size=8), st.booleans(), st.booleans())
def test_splitting_never_changes_the_total_revenue(sizes, is_text, has_orders):
    baskets = [[f"{row}-{at}" for at in range(size)] for row, size in enumerate(sizes)]
    cells = list(map(";".join, baskets)) if is_text else baskets
    events = pd.DataFrame({"o": 1, "user_id": "u", "item_id": cells, "paid": 60})
    found = revenue_of(events, item_separator=";", order_col="o" if has_orders else None)
    assert found == {item: 60 / len(basket) for basket in baskets for item in basket}


def with_user(user, copies):
    return pd.concat(
        [LINES, LINES.sample(copies, replace=True, random_state=0).assign(user_id=user)]
    )


def test_a_user_with_an_outsized_share_is_named_but_not_stored(caplog):
    with kept_warnings() as kept:
        (warning,) = warnings_of(caplog, with_user("till-4", 720))
    assert "'till-4' has 60% of the rows" in warning.message
    assert "--exclude-users" in kept[0]
    assert "till-4" not in kept[0]


@pytest.mark.parametrize("user", ["0", "guest", "-1", "NULL"])
def test_the_id_that_guests_share_is_refused_until_it_is_listed_or_trusted(user, tmp_path):
    events = with_user(user, 100)
    assert f"{user!r} has 17% of the rows" in refusal_of(events)
    listed = inputs_of(events, exclude_users=saved(tmp_path, f"user_id\n{user}\n"))
    assert listed.account.events["rows_dropped"] == {"excluded_user": 100}
    for settings in ({"exclude_users": "none"}, {"trust_ids": True}):
        assert inputs_of(events, **settings).account.events["rows_kept"] == 580


def with_item(item, users):
    return pd.concat([LINES, LINES.drop_duplicates("user_id")[:users].assign(item_id=item)])


def test_an_item_that_dwarfs_the_rest_is_named(caplog):
    (warning,) = warnings_of(caplog, with_item("POSTAGE", 60))
    assert "'POSTAGE'" in warning.message
    assert "--exclude-items" in warning.message


@pytest.mark.parametrize("text", ["(not set)", "(Not Provided)", "[object Object]", "<NA>", r"\N"])
def test_what_a_program_writes_for_a_missing_id_is_left_out_and_counted(text):
    for events in (with_item(text, 12), with_user(text, 12)):
        log = read_log(events)
        assert (log.tokens, log.dropped) == (read_log(LINES).tokens, {"placeholder_id": 12})
    assert not read_log(with_item(text, 12), exclude_items="none").dropped


def test_a_leading_item_spelt_like_a_missing_one_is_refused_unless_the_catalogue_has_it(engine):
    events = with_item("NULL", 12)
    assert "'NULL' has 2.9% of the tokens" in refusal_of(events)
    sources = Sources(events, items=pd.DataFrame({"item_id": ["NULL"]}))
    assert "NULL" in read_inputs(engine, sources, resolve()).catalogue.keys.to_pylist()


@pytest.mark.parametrize("rows", [4, 12, 60, 480])
def test_a_clean_log_gets_no_warning_though_its_ids_begin_at_zero(rows, caplog):
    numbered = {name: LINES[name].factorize()[0] for name in ("user_id", "item_id")}
    assert not warnings_of(caplog, LINES.assign(**numbered)[:rows])


def test_an_excluded_user_leaves_no_trace_whatever_else_is_wrong_with_the_row(tmp_path):
    text = "user_id,item_id,weight,event\n1,a,1,buy\n0,a,1,buy\n0,,1,buy\n0,b,x,buy\n0,b,1,view\n"
    listed = saved(tmp_path, "User ID\n0.0\n\n77\n", "users.csv")
    settings = {"exclude_users": listed, "types": {"buy": 1}}
    inputs = inputs_of(saved(tmp_path, text), **settings)
    assert inputs.account.events["rows_dropped"] == {"excluded_user": 4}
    assert [key.as_py() for b in inputs.corpus.pairs.collect() for key in b.user_keys] == ["1"]


def test_the_fingerprint_goes_by_the_content_of_the_list_of_users(tmp_path):
    lists = "user_id\nu1\nx\n", "user_id\nx\nu1\nx\n", "user_id\nu1\ny\n", "user_id\n"
    prints = [
        inputs_of(LINES, exclude_users=saved(tmp_path, text, f"{at}.csv")).account.fingerprint
        for at, text in enumerate(lists)
    ]
    assert prints[0] == prints[1]
    assert len(set(prints)) == 3


@given(
    st.datetimes(datetime(1971, 1, 1), datetime(2099, 1, 1)),
    st.integers(-48, 56),
    st.sampled_from([WEB_LOG, "[%Y.%j %I%p%M%S%z]", "%a %b %d %H:%M:%S %z %Y"]),
)
def test_a_time_is_read_back_by_its_format(moment, quarters, spelling):
    moment = moment.replace(microsecond=0, tzinfo=timezone(timedelta(minutes=15 * quarters)))
    events = pa.table({"user_id": [1], "item_id": [1], "timestamp": [moment.strftime(spelling)]})
    assert read_log(events, time_format=spelling).micros == [to_micros(moment)]


def test_a_format_takes_the_time_zone_and_iso_text_but_no_other_order_of_days():
    times = ["04/03/2024 10h", "2024-03-04 10:00", "03/14/2024"]
    events = pd.DataFrame({"user_id": 1, "item_id": 1, "timestamp": times})
    log = read_log(events, time_format="%d/%m/%Y %Hh", timezone="Europe/Berlin")
    assert log.micros[1:] == 2 * [to_micros(datetime(2024, 3, 4, 9, tzinfo=UTC))]
    assert log.account["rows_without_time"] == 1


def test_unreadable_times_name_the_setting_with_or_without_a_window(caplog):
    events = LINES.assign(timestamp="04/Mar/2024:10:00:00 +0000")
    assert "480 rows" in refusal_of(events)
    assert "events.time_format" in refusal_of(events)
    assert read_log(events, time_format="none").account["rows_without_time"] == 480
    with pytest.raises(InputError, match=r"events\.time_format"):
        read_log(events, since="2024-01-01")


@pytest.mark.parametrize("spelling", ["dd/MMM/yyyy", "%H:%M", "%Y-%m-%d %Q", "%F %Z", "%Y%m%d%d"])
def test_a_format_that_reads_no_date_is_refused(spelling):
    with pytest.raises(SettingsError, match=r"events\.time_format cannot be"):
        resolve({"events.time_format": spelling})


def test_an_export_trains_as_its_clean_log_and_its_model_reads_both(tmp_path, capsys):
    lines = pd.concat([LINES, LINES[:8].assign(user_id="guest", Name="#1")])
    export = as_baskets(lines.assign(Name=lines.Name + (lines.index % 2).astype(str)), "|".join)
    export = on_first_rows(
        export.assign(Name=export.Name.str[:-1]).sort_values("Name"), ["user_id"]
    )
    export["timestamp"] = pd.to_datetime(export.timestamp, utc=True).dt.strftime(WEB_LOG)
    listed = saved(tmp_path, "user_id\nguest\n", "users.csv")
    reading = {"order_col": "Name", "item_separator": "|", "time_format": WEB_LOG}
    settings = {**QUICK, "events": {**reading, "exclude_users": listed}}
    run = urnlda.train(export, output=tmp_path / "a", settings=settings, run_id="r")
    assert_same_tables(run, urnlda.train(LINES, output=tmp_path / "b", settings=QUICK, run_id="r"))

    local = {"training.engine": "local", "events.exclude_users": listed}
    clean = saved(tmp_path, lines.drop(columns="Name").to_csv(index=False))
    for at, events in enumerate((export, clean)):
        scored = urnlda.score(events, run, output=tmp_path / f"s{at}", settings=local)
        assert scored.manifest["events"]["rows_dropped"] == {"excluded_user": 8}
        assert "rows_without_time" not in scored.manifest["events"]
        for name in tables_of(scored):
            assert table(scored, name).equals(table(run, name))
    targets = pd.DataFrame({"audience_id": ["a"], "item_id": ["baby-1"]})
    chosen = urnlda.audience(clean, run, targets, size=100, output=tmp_path / "c", settings=local)
    assert {"u0"} <= set(chosen.audiences.user_id) <= set(LINES.user_id)
    flags = [f"--model={run.path}", f"--events={clean}", "--engine=local"]
    assert main(["evaluate", *flags, f"--exclude-users={listed}"]) == 0
    assert json.loads(capsys.readouterr().out)["rows"]["events"]["dropped"] == {"excluded_user": 8}
    assert main(["evaluate", *flags, "--set=events.order_col=Order"]) == 2


def test_a_log_past_the_limit_on_tokens_is_refused_and_the_cap_on_users_counts():
    events = pd.DataFrame({"user_id": range(90_000), "item_id": 1, "weight": 1e9})
    with pytest.raises(
        InputError, match="900,000,000,000 tokens, and the limit is 100,000,000,000"
    ):
        inputs_of(events, repeats="count", max_tokens_per_user=10**7)
    few = inputs_of(events.assign(user_id=1), repeats="count", max_tokens_per_user=10**7)
    assert (few.corpus.sizes.total_tokens, len(few.corpus.pairs)) == (10**7, 2)


@pytest.mark.parametrize(
    ("first_row", "secret", "is_printed"),
    [
        ("jo@example.invalid,\x1b[2Jmug", "jo@", False),
        ("Jo Doe,\x1b]0;mug\x07", "Jo Doe", True),
        ("user_id,item_id,weight\n\x1b[2Jjo@example.invalid,a,x", "jo@", False),
    ],
)
def test_a_row_is_never_stored_and_reaches_the_terminal_escaped(
    first_row, secret, is_printed, tmp_path, capsys
):
    path = saved(tmp_path, f"{first_row}\nann,tea\n")
    flags = [f"--events={path}", f"--output={tmp_path}/out", "--run-id=r", "--engine=local"]
    assert main(["train", *flags]) == 2
    said = capsys.readouterr().err
    assert said.replace("\n", "").isprintable()
    assert (secret in said) == is_printed
    status = json.loads((tmp_path / "out/_failed/r/status.json").read_text())
    assert str(path) in status["message"]
    assert secret not in status["message"]


def test_a_logged_name_reaches_the_terminal_escaped(tmp_path, capsys):
    path = saved(tmp_path, on_first_rows(LINES).to_csv(index=False).replace("Name", "\x1b[2JNo"))
    assert (
        main(
            [
                "build-graph",
                "--from=events",
                f"--events={path}",
                f"--output={tmp_path}/g",
                "--engine=local",
            ]
        )
        == 2
    )
    assert r"the same '\x1b[2JNo'" in capsys.readouterr().err
