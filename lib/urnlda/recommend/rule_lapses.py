"""Refusing rules that miss the items which they were written for, as after a renamed category."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from urnlda.errors import InputError
from urnlda.kernels.arrays import BoolArray
from urnlda.model.catalogue import Catalogue
from urnlda.model.item_levels import ItemLevels
from urnlda.model.item_rules import ItemRules, StoredRules
from urnlda.notices import warn
from urnlda.recommend.rules import RuleColumn, RuleFile, item_numbers, value_key
from urnlda.stored.earlier_models import EarlierModel
from urnlda.values.ids import exact_places
from urnlda.values.words import near_miss

_MOST_COMPARISONS = 50_000  # of an unmatched value with a known one
_MOST_NAMED = 5
_LEAST_MOVED = 3  # Fewer items may simply have been corrected.


class AppliedRules(NamedTuple):
    """A rule file, and what it says of the items of one catalogue."""

    file: RuleFile
    items: ItemRules
    catalogue: Catalogue
    levels: ItemLevels | None


def require_matches(file: RuleFile, earlier: Sequence[EarlierModel]) -> None:
    """Refuse a value that looks misspelt, or a new entry that holds for no item. Warn of the rest.

    In a column of ids, a value that matches nothing is just an item that is not stocked.
    """
    values, stored = file.values(), _stored_rules(earlier)
    share = _MOST_COMPARISONS // max(len(file.markings), 1)
    known_by_column: dict[tuple[str, str], list[str] | None] = {}
    for word, rule in file.markings:
        own = {each: value_key(word, rule, each) for each in rule.comparable_values}
        absent = [each for each in own if not values[own[each]]]
        if rule.optional or not absent:
            continue
        said = (
            f"In {file.path}, [[{word}]] names {_listed(absent)}, which no item has as its "
            f"{rule.column!r}."
        )
        if (word, rule.column) not in known_by_column:
            known_by_column[word, rule.column] = _unnamed_values(file, word, rule.column)
        if (known := known_by_column[word, rule.column]) is not None:
            tried = absent[: share // max(len(known), 1)]
            close = next(filter(None, (near_miss(each, known) for each in tried)), None)
            is_new = not any(
                rules.values is None or rules.values.keys() & own.values() for rules in stored
            )
            if close or (is_new and len(absent) == len(own)):
                hint = f"Did you mean {close!r}?" if close else f"Its values are {_listed(known)}."
                raise InputError(
                    f"{said} {hint} Correct the rule, or add `optional = true` to an entry that "
                    "may hold for no item."
                )
        warn(said)


def _unnamed_values(file: RuleFile, word: str, name: str) -> list[str] | None:
    """List a column's values that no such entry names, or return None for a column of ids."""
    if (column := file.columns[name]).names_items:
        return None
    entries = (each for own, each in file.markings if own in (word, "never"))
    named = {value for each in entries for value in each.comparable_values}
    return sorted({*column.values.drop_null().unique().to_pylist()} - named)


def matched_values(rules: AppliedRules, earlier: Sequence[EarlierModel]) -> dict[str, bool]:
    """Return `StoredRules.values`. While the catalogue lacks items, it may only lack a value's."""
    may_lack = rules.items.is_unchecked.any()
    stored = [each.values or {} for each in _stored_rules(earlier) if may_lack]
    values = rules.file.values().items()
    return {key: is_there or any(each.get(key) for each in stored) for key, is_there in values}


def without_lapses(
    rules: AppliedRules, earlier: Sequence[EarlierModel], *, is_forced: bool
) -> AppliedRules:
    """Hold the rules to those of earlier runs, so that no item is released by accident.

    A blank stays a gap in each column where it was one. Rules are refused if they release items
    because their value has been renamed. A few items that move to a value which many others have,
    as out of `recalled`, are released.
    """
    were_filled = [name for each in _stored_rules(earlier) for name in each.filled_columns]
    file = rules.file._replace(were_filled=were_filled)
    if file.filled_columns() != rules.file.filled_columns():
        rules = rules._replace(file=file, items=file.applied_to(rules.catalogue, rules.levels))
    for model in earlier:
        _require_no_lapse(rules, model, is_forced=is_forced)
    return rules


def _stored_rules(earlier: Sequence[EarlierModel]) -> list[StoredRules]:
    return [each.summary.rules for each in earlier if each.summary.rules]


def _require_no_lapse(applied: AppliedRules, earlier: EarlierModel, *, is_forced: bool) -> None:
    file, rules, catalogue, levels = applied
    stored, then = earlier.summary.rules, earlier.trained.rules
    if not (stored and then):
        return

    def free_now(were: BoolArray, are: BoolArray) -> BoolArray:
        found = np.zeros(len(are) + 1, bool)  # The last place stands for an unknown item.
        found[earlier.numbers[were]] = True
        return found & np.append(~are, False)

    values = file.values()
    before = dict.fromkeys(values, True) if stored.values is None else stored.values
    eased = {
        key.partition(" ")[0] for key, matched in before.items() if matched and key not in values
    }
    for word, rule in (each for each in file.markings if not each[1].optional):
        were, are = then.is_banned & ~then.is_unchecked, rules.is_banned
        if word == "private":
            were, are = then.is_private & ~then.is_banned, rules.is_private
        column = file.columns[rule.column]
        keys = {each: value_key(word, rule, each) for each in rule.comparable_values}
        lost = [each for each, key in keys.items() if before.get(key) and not values[key]]
        lost = [] if word in eased and column.names_items else lost
        is_released = free_now(were | (then.is_unchecked & bool(lost)), are)
        if not is_released.any() or (not lost and (is_forced or word in eased)):
            continue
        rows = is_released[item_numbers(column, catalogue, levels)]
        is_many = is_released.sum() >= max(_LEAST_MOVED, 0 if lost else were.sum() / 2)
        if is_many or _have_values_of_their_own(column, rows):
            now = _listed(column.values.filter(rows).drop_null().unique().sort().to_pylist())
            way_on = f"take {_listed(lost)} out of it" if lost else "add --force-publish once"
            raise InputError(
                f"In {file.path}, [[{word}]] no longer holds for {is_released.sum():,} items that "
                f"it held for in the run {earlier.summary.run_id}. Their {rule.column!r} is now "
                f"{now}. Correct --items or the rule. To release them, {way_on}, or add "
                "`optional = true` to an entry whose items come and go."
            )


def _have_values_of_their_own(column: RuleColumn, is_released: BoolArray) -> bool:
    """Tell whether most items with some value are released. `is_released` is by the rows."""
    codes = exact_places(column.values, column.values.drop_null().unique()) + 1
    totals = np.bincount(codes)
    released = np.bincount(codes[is_released], minlength=len(totals))
    return not column.names_items and bool((2 * released > totals)[1:].any())


def _listed(values: Sequence[str]) -> str:
    more = f" and {len(values) - _MOST_NAMED:,} more" * (len(values) > _MOST_NAMED)
    return ", ".join(repr(each[:60]) for each in values[:_MOST_NAMED]) + more or "blank"
