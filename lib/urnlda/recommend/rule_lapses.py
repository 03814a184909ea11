"""Refusing rules that miss the items which they were written for, as after a renamed category."""

from collections.abc import Sequence

import numpy as np

from urnlda.errors import InputError
from urnlda.kernels.arrays import BoolArray
from urnlda.model.catalogue import Catalogue
from urnlda.model.earlier_models import EarlierModel
from urnlda.model.item_levels import ItemLevels
from urnlda.model.item_rules import ItemRules
from urnlda.notices import warn
from urnlda.recommend.rules import Marking, RuleFile, item_numbers, value_key
from urnlda.values.ids import exact_places
from urnlda.values.near_miss import near_miss

_MOST_COMPARISONS = 50_000  # of an unmatched value with a known one
_MOST_NAMED = 5


def require_matches(file: RuleFile, earlier: Sequence[EarlierModel]) -> None:
    """Refuse a value that looks misspelt, or a new entry that holds for no item. Warn of the rest.

    In a column of ids, a value that matches nothing is just an item that is not stocked.
    """
    values, stored = file.values(), [each.summary.rules for each in earlier if each.summary.rules]
    for word, rule in file.markings:
        own = {each: value_key(word, rule, each) for each in rule.comparable_values}
        absent, column = [each for each in own if not values[own[each]]], file.columns[rule.column]
        if rule.optional or not absent:
            continue
        said = (
            f"In {file.path}, [[{word}]] names {_listed(absent)}, which no item has as its "
            f"{rule.column!r}."
        )
        if not column.names_items:
            named = {
                v
                for w, each in file.markings
                if w in (word, "never")
                for v in each.comparable_values
            }
            known = sorted({*column.values.drop_null().unique().to_pylist()} - named)
            tried = absent[: _MOST_COMPARISONS // max(len(known), 1)]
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


def require_no_lapse(
    file: RuleFile,
    rules: ItemRules,
    catalogue: Catalogue,
    levels: ItemLevels | None,
    earlier: EarlierModel,
    *,
    is_forced: bool,
) -> None:
    """Refuse rules that release an earlier run's items because their value has been renamed.

    An item that moves to a value which many others have, such as out of `recalled`, is released.
    """
    stored, then = earlier.summary.rules, earlier.trained.rules
    if not (stored and then):
        return
    values = file.values()
    before = dict.fromkeys(values, True) if stored.values is None else stored.values
    is_eased = any(matched and key not in values for key, matched in before.items())
    for word, rule in file.markings:
        were, are = (
            each.is_banned if word == "never" else each.is_private for each in (then, rules)
        )
        is_released = np.zeros(len(are) + 1, bool)  # The last place stands for an unknown item.
        is_released[earlier.numbers[were & ~then.is_unchecked]] = True
        is_released &= np.append(~are, False)
        if not is_released.any():
            continue
        column = file.columns[rule.column]
        keys = {each: value_key(word, rule, each) for each in rule.comparable_values}
        lost = [each for each, key in keys.items() if before.get(key) and not values[key]]
        rows = is_released[item_numbers(column, catalogue, levels)]
        said = (
            f"In {file.path}, [[{word}]] no longer holds for {is_released.sum():,} items that it "
            f"held for in the run {earlier.summary.run_id}"
        )
        if lost and not (is_eased and column.names_items):
            raise InputError(
                f"{said}, and no item has {_listed(lost)} as its {rule.column!r} any more. Theirs "
                "is now "
                f"{_listed(column.values.filter(rows).drop_null().unique().sort().to_pylist())}. "
                "Correct --items, or put the right values in the old ones' place in the rule."
            )
        if not (is_eased or is_forced) and (new := _values_of_their_own(file, rule, rows)):
            raise InputError(
                f"{said}. They have a new {rule.column!r}, {_listed(new)}. Add that to the rule, "
                "or add --force-publish once to release them."
            )


def _values_of_their_own(file: RuleFile, rule: Marking, is_released: BoolArray) -> list[str]:
    """List the values that mostly released items have. `is_released` is by the column's rows."""
    column = file.columns[rule.column]
    if column.names_items:
        return []
    distinct = column.values.drop_null().unique().sort()
    codes = exact_places(column.values, distinct) + 1
    released, total = (
        np.bincount(each, minlength=len(distinct) + 1) for each in (codes[is_released], codes)
    )
    return list(distinct.filter((2 * released > total)[1:]).to_pylist())


def _listed(values: Sequence[str]) -> str:
    more = f" and {len(values) - _MOST_NAMED:,} more" * (len(values) > _MOST_NAMED)
    return ", ".join(repr(each[:60]) for each in values[:_MOST_NAMED]) + more or "blank"
