"""Whether a list of users or items to leave out spells its ids as the table does."""

import itertools
import re
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from urnlda.errors import InputError
from urnlda.inputs.columns import without_emails
from urnlda.inputs.faults import LEAST_ROWS, ROUNDED_ID
from urnlda.values.ids import UUID_TEXT, IdSample, exact_places, is_listed, places, readable
from urnlda.values.totals import Totals

_UNSEEN = r"[\p{Cc}\p{Cf}]"  # such as a NUL, a zero-width space or a mark of direction
_FEW_WORDS = 10  # A shorter list of plain words, like guest or POST, may name what is absent.


def _loosened(keys: pa.Array) -> pa.Array:
    """Return ids without what exports change: case, padding, quotes, zeros and a UUID's dashes."""
    keys = pc.replace_substring_regex(keys, _UNSEEN, "")
    keys = pc.utf8_trim(pc.utf8_lower(pc.utf8_trim_whitespace(keys)), "\"'")
    keys = pc.replace_substring_regex(keys, UUID_TEXT, r"\1\2\3\4\5")
    return pc.replace_substring_regex(keys, r"^0*(\d+)(?:\.0*)?$", r"\1")


def _matching(keys: pa.Array, pattern: str) -> pa.Array:
    return keys.filter(pc.match_substring_regex(keys, pattern))


def _shapes(keys: pa.Array) -> set[tuple[bool, ...]]:
    """Return the kinds of id among these: whether they have digits, letters, an @, or are long."""
    marks = (r"\d", r"\pL", "@", r"^.{32}")
    has = (pc.match_substring_regex(keys, mark).to_pylist() for mark in marks)
    return set(zip(*has, strict=True))


def _are_alike(listed: pa.Array, ids: pa.Array) -> bool:
    """Tell whether any listed id has the shape of these ids, and the prefix that they all share."""
    listed, ids = readable(listed), readable(ids)
    first, last = pc.min_max(ids).as_py().values()
    shared = itertools.takewhile(lambda both: both[0] == both[1], zip(first, last, strict=False))
    prefix = re.sub(r"\d.*", "", "".join(each for each, _ in shared)) * (len(ids) >= LEAST_ROWS)
    return bool(_shapes(listed.filter(pc.starts_with(listed, prefix))) & _shapes(ids))


@dataclass
class ListMatches(Totals):
    """How the ids of some rows match a list."""

    exact: pa.Array  # places in the list
    loose: pa.Array  # of the entries that some id matches only in another spelling
    respelt: pa.Array  # those ids
    ids: IdSample

    @classmethod
    def of(cls, keys: pa.Array, kind: pa.DataType, listed: pa.Array) -> "ListMatches":
        at = exact_places(_loosened(keys), _loosened(listed))
        is_exact = is_listed(keys, listed, kind)
        if len(unplaced := np.flatnonzero(is_exact & (at < 0))):
            at[unplaced] = places(keys.take(unplaced), listed)
        exact, loose = (np.unique(at[(at >= 0) & each]) for each in (is_exact, ~is_exact))
        return cls(
            pa.array(exact), pa.array(loose), keys.filter((at >= 0) & ~is_exact), IdSample.of(keys)
        )

    def require_same_spelling(self, listed: pa.Array, flag: str, table: str) -> None:
        """Refuse a list that misses those whom it means. One whose ids are just absent passes."""
        missed = np.setdiff1d(self.loose, self.exact)
        rounded, ids = _matching(listed, ROUNDED_ID), self.ids.keys
        is_few_words = len(listed) < _FEW_WORDS and not _matching(listed, r"[\d@]")
        # Where the log has as many of the listed ids in both spellings, those are different ids.
        if 2 * len(missed) > len(self.loose):
            fault = (
                f"{len(missed):,} ids in {flag} match those of {table} only in another letter "
                "case, spacing or way of writing a number"
            )
            listed = listed.take(missed).sort()[:1]
            ids = self.respelt.filter(pc.is_in(_loosened(self.respelt), _loosened(listed)))
        elif rounded and ids and not _matching(ids, ROUNDED_ID):
            fault, listed = f"A spreadsheet has rounded {len(rounded):,} ids in {flag}", rounded
        elif ids and not (self.exact or is_few_words or _are_alike(listed, ids)):
            fault = f"The ids in {flag} are of another kind than those of {table}"
        else:
            return
        said = f"{fault}, so they would be left in. Spell them as that table does."
        ours, theirs = (without_emails(pc.min(each).as_py())[:60] for each in (listed, ids))
        raise InputError(
            f"{said}\n  The list has ids like {ours!r}, and the table like {theirs!r}."
        )
