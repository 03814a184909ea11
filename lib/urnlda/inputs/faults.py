"""Why a row is left out, and when that stops the job."""

from collections.abc import Mapping

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from urnlda.contracts import MAX_ID_LENGTH
from urnlda.errors import InputError
from urnlda.inputs.delimited import wrong_encoding
from urnlda.inputs.source import UNCLOSED, Source
from urnlda.settings import CsvSettings

_UNREADABLE = ("malformed", "unreadable_time", "unreadable_weight")
_UNREADABLE_SHARE = 0.2
_FATAL = {
    "unclosed_quote": "has a quoted field that seems to swallow the rows after it. Close it, "
    "or --set csv.escape=backslash if Spark wrote it, or --set csv.trust_quotes=true",
    "long_id": f"has an id of more than {MAX_ID_LENGTH} characters. Check its quotes",
    "ambiguous_date": "has dates that may be day-first or month-first. Say which, as in "
    "--set events.date_order=day-first",
    "ambiguous_number": "has numbers whose mark may be decimal or may group thousands. Name the "
    "decimal mark, as in --set csv.decimal=point or --set csv.decimal=comma",
}


def first_reason(*reasons: tuple[str, Column]) -> Column:
    """The name of the first condition that holds, or null."""
    return F.coalesce(*(F.when(condition, name) for name, condition in reasons))


def id_faults(source: Source, csv: CsvSettings, *keys: str) -> list[tuple[str, Column]]:
    """The reasons that every table of ids shares."""
    longest = F.greatest(F.lit(0), *(F.length(key) for key in keys))
    # Spark decodes what it cannot as U+FFFD, which would make two ids one.
    text = F.concat_ws("", *keys) if csv.trust_encoding else F.col("shown")
    is_undecoded = text.contains("\ufffd") | F.col("malformed").rlike("\ufffd")
    return [
        ("wrong_encoding", F.lit(source.is_text) & is_undecoded),
        ("unclosed_quote", F.col("malformed") == UNCLOSED),
        ("long_id", longest > MAX_ID_LENGTH),
        ("malformed", F.col("malformed").isNotNull()),
    ]


def stop_if_unreadable(
    source: Source, rows: DataFrame, counts: Mapping[str | None, int], csv: CsvSettings
) -> None:
    """`counts` are by `rows`' column `reason`, and its column `shown` describes a row."""

    def examples(*reasons: str) -> str:
        found = rows.where(F.col("reason").isin(*reasons)).select("shown").limit(3).collect()
        return "".join(f"\n  {row.shown[:200]!r}" for row in found)

    if "wrong_encoding" in counts:
        more = (
            " If it really has U+FFFD outside its ids, --set csv.trust_encoding=true. For example:"
        )
        raise wrong_encoding(source.name, csv.encoding, more + examples("wrong_encoding"))
    for reason, message in _FATAL.items():
        if reason in counts:
            raise InputError(f"{source.name} {message}. For example:{examples(reason)}")
    unreadable = {reason: counts[reason] for reason in _UNREADABLE if reason in counts}
    considered = sum(n for why, n in counts.items() if why not in ("outside_window", "empty_row"))
    if sum(unreadable.values()) > _UNREADABLE_SHARE * considered:
        raise InputError(
            f"Too many of the {considered:,} rows of {source.name} cannot be read "
            f"({describe(unreadable)}). Check the columns' names, and csv.delimiter. "
            f"For example:{examples(*unreadable)}"
        )


def describe(counts: Mapping[str, int]) -> str:
    """'135,080 no user, 12 outside window'"""
    ordered = sorted(counts.items(), key=lambda pair: (-pair[1], pair[0]))
    return ", ".join(f"{count:,} {reason.replace('_', ' ')}" for reason, count in ordered)


def shown(frame: DataFrame) -> Column:
    """A row as it was given, for a message."""
    given = [F.col(name).cast("string") for name in frame.columns if name != "malformed"]
    fields = F.concat_ws(" | ", *(F.coalesce(each, F.lit("")) for each in given))
    is_unsplit = F.col("malformed").isNotNull() & F.coalesce(*given).isNull()
    # Through a pattern, which makes text of the raw bytes that broken JSON is kept as.
    return F.when(is_unsplit, F.regexp_replace("malformed", "^", "")).otherwise(fields)
