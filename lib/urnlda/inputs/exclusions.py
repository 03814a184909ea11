"""The lists of users and items that a job leaves out, and whether the log spells them alike."""

import logging
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from urnlda.dataflow.engine import Engine
from urnlda.errors import InputError
from urnlda.inputs.columns import Wanted, without_emails
from urnlda.inputs.faults import (
    KEPT,
    ROUNDED_ID,
    Rows,
    Tally,
    describe,
    judge_rows,
    read_ids,
    stop_if_unreadable,
)
from urnlda.inputs.id_sample import IdSample
from urnlda.inputs.sources import Table, open_source
from urnlda.kernels.arrays import Int64Array
from urnlda.settings import Settings
from urnlda.values.ids import exact_places, is_listed

log = logging.getLogger(__name__)
_UUID = r"^\{?([0-9a-f]{8})-([0-9a-f]{4})-([0-9a-f]{4})-([0-9a-f]{4})-([0-9a-f]{12})\}?$"
_FEW_WORDS = 10  # A shorter list of plain words, like guest or POST, may name what is absent.


def read_user_keys(engine: Engine, table: Table, role: str, settings: Settings) -> pa.Array:
    """Return the distinct ids of a list of users, as text."""
    wanted = Wanted(["user_id", settings.events.user_col], "a first line that says user_id")
    csv = settings.csv.model_copy(update={"columns": None})  # Those are another table's.
    source = open_source(engine, table, role, {"user_id": wanted}, csv)
    origin = source.origin

    def check(rows: Rows) -> tuple[pa.Array, Tally]:
        ids = read_ids(rows["user_id"], "user_id", origin)
        verdicts = judge_rows(rows, {"user_id": ids}, [("no_user", ids.codes < 0)], origin, csv)
        return ids.keys.take(np.unique(ids.codes[verdicts.is_one_of(KEPT)])), verdicts.tally

    keys, tally = source.scan(check).reduce(
        lambda one, other: (pa.concat_arrays([one[0], other[0]]).unique(), one[1] + other[1])
    )
    stop_if_unreadable(origin, tally, csv)
    if tally.dropped:
        log.info("Rows dropped from the %s: %s.", role, describe(tally.dropped))
    return keys


def _loosened(keys: pa.Array) -> pa.Array:
    """Return ids without what exports change: case, spaces, quotes, zeros and a UUID's dashes."""
    keys = pc.utf8_trim(pc.utf8_lower(pc.utf8_trim_whitespace(keys)), "\"'")
    keys = pc.replace_substring_regex(keys, _UUID, r"\1\2\3\4\5")
    return pc.replace_substring_regex(keys, r"^0*(\d+)(?:\.0*)?$", r"\1")


def _shapes(keys: pa.Array) -> set[tuple[bool, ...]]:
    """Return the kinds of id among these: whether they have digits, letters, an @, or are long."""
    marks = (r"\d", r"\pL", "@", r"^.{32}")
    has = (pc.match_substring_regex(keys, mark).to_pylist() for mark in marks)
    return set(zip(*has, strict=True))


@dataclass
class ListMatches:
    """How the ids of some rows match a list. Matches add up in any order."""

    exact: Int64Array  # places in the list
    loose: Int64Array  # of the entries that some id matches only in another spelling
    ids: IdSample

    @classmethod
    def of(cls, keys: pa.Array, kind: pa.DataType, listed: pa.Array) -> "ListMatches":
        at = exact_places(_loosened(keys), _loosened(listed))
        is_exact = is_listed(keys, listed, kind)
        exact, loose = (np.unique(at[(at >= 0) & each]) for each in (is_exact, ~is_exact))
        return cls(exact, loose, IdSample.of(keys))

    def __add__(self, other: "ListMatches") -> "ListMatches":
        exact, loose = np.union1d(self.exact, other.exact), np.union1d(self.loose, other.loose)
        return ListMatches(exact, loose, self.ids + other.ids)

    def require_same_spelling(self, listed: pa.Array, flag: str, table: str) -> None:
        """Refuse a list that misses those whom it means. One whose ids are just absent passes."""
        missed = np.setdiff1d(self.loose, self.exact)
        rounded = listed.filter(pc.match_substring_regex(listed, ROUNDED_ID))
        is_words = not pc.any(pc.match_substring_regex(listed, r"[\d@]")).as_py()
        # Where the log has as many of the listed ids in both spellings, those are different ids.
        if 2 * len(missed) > len(self.loose):
            fault = (
                f"{len(missed):,} ids in {flag} match those of {table} only in another letter "
                "case, spacing or way of writing a number"
            )
            listed = listed.take(missed)
        elif len(rounded) and not _is_any_rounded(self.ids.keys):
            fault, listed = f"A spreadsheet has rounded {len(rounded):,} ids in {flag}", rounded
        elif len(self.exact) or not len(self.ids.keys) or (is_words and len(listed) < _FEW_WORDS):
            return
        elif len(listed) and not _shapes(listed) & _shapes(self.ids.keys):
            fault = f"The ids in {flag} are of another kind than those of {table}"
        else:
            return
        said = f"{fault}, so they would be left in. Spell them as that table does."
        ours, theirs = (
            without_emails(pc.min(each).as_py())[:60] for each in (listed, self.ids.keys)
        )
        raise InputError(
            f"{said}\n  The list has ids like {ours!r}, and the table like {theirs!r}."
        )


def _is_any_rounded(keys: pa.Array) -> bool:
    return not len(keys) or pc.any(pc.match_substring_regex(keys, ROUNDED_ID)).as_py()
