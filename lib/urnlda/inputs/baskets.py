"""A row that holds several items, as a list or in one cell of text, becomes a row for each."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from urnlda.dataflow.frames import is_list, list_lengths, plain
from urnlda.inputs.faults import FAULT, Rows, as_mask
from urnlda.kernels.arrays import Int64Array
from urnlda.kernels.keys import group_sums, owners, starts_of
from urnlda.values.ids import TEXT

SHARERS = "_sharers"
"""A column that says among how many rows this row's value is to be divided."""

_BRACKETED = r"(?s)^(\[.*\]|\{.*\})$"
_ESCAPES = {r"\t": "\t", r"\n": "\n"}
_USUAL_SEPARATORS = (",", ";", "|", *_ESCAPES, " ")
_LEAST_BASKETS, _LEAST_BASKET_SHARE, _LEAST_SHARE_SEEN_FIRST = 10, 0.1, 0.25


def lists_as_rows(rows: Rows) -> Rows:
    """Turn a row with a list of items into a row for each. One with an empty list has no item.

    Any other list must be as long, or be empty. A single item is a list of one.
    """
    if not any(is_list(column.type) for column in rows.values()):
        return rows
    items = rows["item_id"]
    lengths = list_lengths(items).clip(1) if is_list(items.type) else np.ones(len(items), np.int64)
    starts = starts_of(lengths)
    row = owners(starts)
    place, is_uneven, flat = np.arange(len(row)) - starts[row], np.zeros(len(row), bool), {}
    for name, column in rows.items():
        if is_list(column.type):
            own = list_lengths(column)
            is_uneven |= ((own != lengths) & (own > 0) & (name != "title"))[row]
            at = pa.array(starts_of(own)[row] + place, mask=place >= own[row])
            flat[name] = plain(column.flatten()).take(at)
        else:
            flat[name] = column.take(row)
    if is_uneven.any():
        given = flat.get(FAULT, pa.nulls(len(row), TEXT))
        flat[FAULT] = pc.if_else(is_uneven, pa.scalar("malformed", TEXT), given)
    if "value" in rows and not is_list(rows["value"].type):
        _share_values(flat, lengths[row])
    return lists_as_rows(flat)


def _share_values(rows: Rows, among: Int64Array) -> None:
    rows[SHARERS] = pa.array(among * (rows[SHARERS].to_numpy() if SHARERS in rows else 1))


def _parts(cells: pa.Array, separator: str) -> tuple[pa.Array, Int64Array]:
    """Return the parts of all cells, and where each cell's begin. Every cell has at least one.

    A cell like `["a", "b"]` loses its brackets, and its parts lose their quotes.
    """
    cells = pc.utf8_trim(cells.fill_null(""), " ")
    is_bracketed = as_mask(pc.match_substring_regex(cells, _BRACKETED))
    if is_bracketed.any():
        cells = pc.if_else(is_bracketed, pc.utf8_slice_codeunits(cells, 1, -1), cells)
    lists = pc.split_pattern(cells, separator)
    parts, starts = pc.utf8_trim_whitespace(lists.flatten()), starts_of(list_lengths(lists))
    if is_bracketed.any():
        parts = pc.if_else(is_bracketed[owners(starts)], pc.utf8_trim(parts, "\"'"), parts)
    return parts, starts


def cells_as_rows(rows: Rows, separator: str | None) -> tuple[Rows, int]:
    """Give each id in an item's cell a row, and count the cells that held more than one.

    A weight, value or title that has as many parts is matched to the ids part by part. Otherwise
    each id gets the whole weight, an equal share of the value, and no title.
    """
    if not separator or rows["item_id"].type != TEXT:
        return rows, 0
    separator = _ESCAPES.get(separator, separator)
    ids, starts = _parts(rows["item_id"], separator)
    is_kept = as_mask(pc.not_equal(ids, ""))
    sizes = group_sums(is_kept, starts)
    is_kept[starts[:-1][sizes == 0]] = True  # An empty basket is one row with no item.
    kept = np.flatnonzero(is_kept)
    row = owners(starts)[kept]
    flat = {name: column.take(row) for name, column in rows.items() if name != "item_id"}
    flat["item_id"] = ids.take(kept)
    may_be_in_a_number = not separator.strip(",. ")
    for name in rows.keys() & {"weight", "value", "title"}:
        is_matched, whole = np.zeros(len(row), bool), flat[name]
        if name == "title":
            flat[name] = whole = whole.take(pa.array(np.arange(len(row)), mask=sizes[row] > 1))
        if whole.type == TEXT:
            parts, own = _parts(rows[name], separator)
            fits = np.diff(own) == np.diff(starts)
            if may_be_in_a_number and name != "title":
                fits &= as_mask(pc.match_substring_regex(rows[name], _BRACKETED))
            is_matched = fits[row]
            at = pa.array(own[row] + kept - starts[row], mask=~is_matched)
            flat[name] = pc.coalesce(parts.take(at), whole)
        if name == "value":
            _share_values(flat, np.where(is_matched, 1, sizes[row].clip(1)))
    return {name: flat[name] for name in rows | flat}, int((sizes > 1).sum())


def likely_separator(ids: pa.Array) -> str | None:
    """Return the separator by which these ids look like baskets, if there is one.

    What comes later in one basket comes first in another. That is not so of the parts of an
    id like `shirt|red`.
    """
    least = max(_LEAST_BASKETS, _LEAST_BASKET_SHARE * len(ids))
    for spelling in _USUAL_SEPARATORS:
        separator = _ESCAPES.get(spelling, spelling)
        baskets = ids.filter(pc.match_substring(ids, separator))
        if len(baskets) < least:
            continue
        parts, starts = _parts(ids, separator)
        if separator == " " and not pc.all(pc.match_substring_regex(parts, r"\d|^$")).as_py():
            continue  # Those are the words of titles or searches.
        later = parts.take(np.delete(np.arange(len(parts)), starts[:-1]))
        seen_first = as_mask(pc.is_in(later, parts.take(starts[:-1]))).mean()
        bracketed = as_mask(pc.match_substring_regex(baskets, _BRACKETED)).sum()
        if seen_first >= _LEAST_SHARE_SEEN_FIRST or bracketed >= least:
            return spelling
    return None
