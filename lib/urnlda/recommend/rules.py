"""`--rules`: what is never offered, what is never a reason, and what a list has few of."""

import logging
import re
from collections.abc import Collection, Sequence
from typing import Annotated, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from urnlda.dataflow.engine import Engine
from urnlda.dataflow.frames import plain
from urnlda.dataflow.records import fold
from urnlda.errors import InputError, SettingsError
from urnlda.inputs.faults import as_mask
from urnlda.inputs.items import read_item_values
from urnlda.inputs.sources import Table
from urnlda.inputs.toml_entries import AS_LIST, parse_entries, read_file
from urnlda.kernels.arrays import BoolArray, Int64Array
from urnlda.kernels.caps import Caps
from urnlda.kernels.keys import mixed, owners
from urnlda.model.catalogue import Catalogue
from urnlda.model.item_levels import ItemLevels
from urnlda.model.item_rules import ItemRules
from urnlda.model.top_lists import TopLists
from urnlda.notices import warn
from urnlda.settings import Settings, Whole
from urnlda.values.ids import TEXT, exact_places, hashes, id_text
from urnlda.values.words import caseless

log = logging.getLogger(__name__)

_MOSTLY, _NEARLY_ALL = 0.5, 0.9

_Value = Annotated[
    str,
    BeforeValidator(lambda value: id_text(value) if isinstance(value, int | float) else value),
]


class _Rule(BaseModel):
    model_config = ConfigDict(extra="forbid")

    column: str = Field(min_length=1)
    optional: bool = False
    """Whether its items come and go, so that it may hold for none, and a blank is a plain no."""


class Marking(_Rule):
    """One `[[never]]` or `[[private]]`."""

    values: Annotated[list[_Value], AS_LIST, Field(min_length=1)]

    @property
    def comparable_values(self) -> list[str]:
        return list(map(_comparable, self.values))


class _Cap(_Rule):
    """One `[[at_most]]`."""

    count: Whole = Field(ge=1, le=1_000_000)


class RuleColumn(NamedTuple):
    """A column of the catalogue, as a row for each value of each item."""

    keys: pa.Array  # Every item also has a row whose value is null.
    values: pa.Array  # as `_comparable` gives them

    @property
    def names_items(self) -> bool:
        """Whether nearly every value is that of one item, as in a column of ids or barcodes."""
        return len(self.values.unique()) > _NEARLY_ALL * len(self.keys.unique())

    def has_one_of(self, values: Sequence[str]) -> BoolArray:
        return as_mask(pc.is_in(self.values, pa.array(values, TEXT)))


class RuleFile(NamedTuple):
    """The rules, and the columns of the catalogue that they speak of."""

    path: str
    never: list[Marking]
    private: list[Marking]
    at_most: list[_Cap]
    columns: dict[str, RuleColumn]
    were_filled: Collection[str] = ()  # the `filled_columns` of earlier runs

    @property
    def markings(self) -> list[tuple[str, Marking]]:
        """Each entry that names values, with the word that begins it."""
        return [("never", each) for each in self.never] + [
            ("private", each) for each in self.private
        ]

    def values(self) -> dict[str, bool]:
        """Return `StoredRules.values`."""
        found: dict[str, bool] = {}
        for word, rule in self.markings:
            values = rule.comparable_values
            is_there = pc.is_in(pa.array(values, TEXT), self.columns[rule.column].values)
            keys = (value_key(word, rule, each) for each in values)
            found |= zip(keys, is_there.to_pylist(), strict=True)
        return found

    def applied_to(self, catalogue: Catalogue, levels: ItemLevels | None) -> ItemRules:
        """Find the items that each rule holds for. A parent has all its variants' values."""
        size = len(catalogue.keys)
        numbers = {
            name: item_numbers(each, catalogue, levels) for name, each in self.columns.items()
        }

        def having(name: str, is_wanted: BoolArray | slice) -> BoolArray:
            return np.bincount(numbers[name][is_wanted] + 1, minlength=size + 1)[1:] > 0

        def marked(rules: list[Marking]) -> BoolArray:
            found = np.zeros(size, bool)
            for rule in rules:
                found |= having(
                    rule.column, self.columns[rule.column].has_one_of(rule.comparable_values)
                )
            return found

        members = [np.empty(0, np.int64)]
        for at, rule in enumerate(self.at_most):
            items, values = numbers[rule.column], self.columns[rule.column].values
            codes = exact_places(values, values.drop_null().unique().sort())
            is_member = (items >= 0) & (codes >= 0)
            members.append((items << 32 | codes * len(self.at_most) + at)[is_member])
        pairs = np.unique(np.concatenate(members))
        starts = np.searchsorted(pairs >> 32, np.arange(size + 1))
        counts = [rule.count for rule in self.at_most]
        caps = Caps.of(starts, pairs.astype(np.int32), counts)

        is_checked = having(next(iter(self.columns)), slice(None))
        for name in self.filled_columns():
            is_checked &= having(name, as_mask(self.columns[name].values.is_valid()))
        is_named = marked(self.never)
        is_banned, is_unchecked = is_named | ~is_checked, ~is_named & ~is_checked
        rules = ItemRules(is_banned, is_banned | marked(self.private), caps, counts, is_unchecked)
        _say(rules, catalogue)
        return rules

    def filled_columns(self) -> list[str]:
        """List the columns in which a blank is a gap, as in a category, and not a plain no.

        A column that once was one stays so, since a broken export can look like any other kind.
        """
        names = {rule.column for _, rule in self.markings if not rule.optional}
        earlier = {*map(fold, self.were_filled)}
        return sorted(name for name in names if fold(name) in earlier or self._is_category(name))

    def _is_category(self, name: str) -> bool:
        """Tell a category from a flag that only the rules' values fill, and from tags."""
        column = self.columns[name]
        named = [
            v for _, rule in self.markings if rule.column == name for v in rule.comparable_values
        ]
        filled = column.keys.filter(column.values.is_valid())
        has_others = len(filled) > column.has_one_of(named).sum()
        return has_others and len(filled.unique()) > _NEARLY_ALL * len(filled)


def value_key(word: str, rule: Marking, value: str) -> str:
    return f"{word} {rule.column} {value}"


def item_numbers(column: RuleColumn, catalogue: Catalogue, levels: ItemLevels | None) -> Int64Array:
    """Return the model's number for the item of each of the column's rows, or -1."""
    return catalogue.numbers(levels.applied_to(column.keys) if levels else column.keys)


def _comparable(value: str) -> str:
    """Return a value without what exports change: letter case, spacing and a number's `.0`."""
    return re.sub(r"^(-?\d+)\.0+$", r"\1", " ".join(caseless(value).split()))


def _say(rules: ItemRules, catalogue: Catalogue) -> None:
    """Log what the rules do, and refuse a catalogue that leaves them little to check."""
    unchecked, banned = int(rules.is_unchecked.sum()), int(rules.is_banned.sum())
    said = (
        f"The rules cannot be checked for {unchecked:,} items, which --items lacks or leaves blank"
    )
    if catalogue.tokens[rules.is_unchecked].sum() > _MOSTLY * catalogue.tokens.sum():
        raise InputError(
            f"{said}. They have most of the tokens, and none of them could be offered. Export the "
            "whole catalogue, with ids like "
            f"{catalogue.keys[int(rules.is_unchecked.argmax())].as_py()!r}. If a blank just means "
            "no, add `optional = true` to the entry."
        )
    if banned == len(rules.is_banned):
        raise SettingsError(
            "[[never]] holds for every item, so none could be offered. Check --rules."
        )
    private, capped = (
        int(rules.is_private.sum()) - banned,
        np.count_nonzero(np.diff(rules.caps.starts)),
    )
    log.info(
        f"Rules: {banned - unchecked:,} items are never offered, {private:,} are private, "
        f"and {capped:,} are under a cap."
    )
    if unchecked:
        warn(f"{said}. They are not offered, and are no reason.")


def read_rules(engine: Engine, items: Table | None, settings: Settings) -> RuleFile | None:
    """Read the rules and their columns, or return None if there are no rules."""
    if not (path := settings.recommend.rules):
        return None
    kinds: dict[str, type[BaseModel]] = {"never": Marking, "private": Marking, "at_most": _Cap}
    found = parse_entries(read_file(engine, path), path, "--rules", kinds)
    found = {word: sorted(own, key=repr) for word, own in found.items()}
    if not (names := sorted({rule.column for own in found.values() for rule in own})):
        return None
    if items is None:
        raise SettingsError("--rules names columns of --items. Give --items too.")
    tables = read_item_values(engine, items, names, f"`column` in {path}", settings)
    columns = dict(zip(names, map(_as_column, tables), strict=True))
    for cap in found["at_most"]:
        if not (cap.optional or len(columns[cap.column].values.drop_null())):
            raise InputError(
                f"In {path}, [[at_most]] caps nothing, since no item has a {cap.column!r}. Fill "
                "that column of --items, or add `optional = true` to the entry."
            )
    return RuleFile(path, **found, columns=columns)


def _as_column(rows: pa.Table) -> RuleColumn:
    distinct = plain(rows["value"]).dictionary_encode()
    values = pa.array(list(map(_comparable, distinct.dictionary.to_pylist())), TEXT)
    return RuleColumn(plain(rows["key"]), values.take(distinct.indices))


def rules_digest(rules: ItemRules, catalogue: Catalogue) -> int:
    """Hash what the rules say of each item, whatever the order of the file or the catalogue."""
    ids, marks = hashes(catalogue.keys), rules.is_private.astype(np.uint64) + rules.is_banned
    groups = rules.caps.groups
    capped = groups.astype(np.uint64) << np.uint64(32) | rules.caps.limits[groups].astype(np.uint64)
    return int(mixed(ids, marks).sum()) + int(mixed(ids[owners(rules.caps.starts)], capped).sum())


def private_topics(is_private: BoolArray, lists: TopLists) -> BoolArray:
    """Tell for each topic whether its leading items are mostly private or banned."""
    topic, weights = owners(lists.starts), lists.probabilities
    private, total = (
        np.bincount(topic, each, len(lists.starts) - 1)
        for each in (weights * is_private[lists.items], weights)
    )
    return private > _MOSTLY * total


def naming_lists(is_private: BoolArray, lists: TopLists) -> TopLists:
    """Keep the items that may name each topic. Only a private topic is named by private items."""
    is_kept = ~is_private[lists.items] | private_topics(is_private, lists)[owners(lists.starts)]
    return lists.kept(is_kept)
