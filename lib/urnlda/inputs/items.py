"""The catalogue, and lists of item ids or user ids."""

import logging
import operator
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from urnlda.dataflow.blocks import Blocks, Result
from urnlda.dataflow.engine import Engine
from urnlda.dataflow.frames import is_list
from urnlda.dataflow.records import fold
from urnlda.inputs.columns import WantedColumn, optional
from urnlda.inputs.faults import (
    KEPT,
    Ids,
    Rows,
    Tally,
    describe,
    judge_rows,
    read_ids,
    stop_if_unreadable,
)
from urnlda.inputs.levels import level_rows, levels_of
from urnlda.inputs.sources import Source, Table, open_source
from urnlda.inputs.titles import TitleCounts, Titles, as_phrases
from urnlda.kernels.arrays import BoolArray
from urnlda.model.item_levels import ItemLevels
from urnlda.settings import CsvSettings, Settings
from urnlda.stored.manifest import ItemsAccount
from urnlda.values.ids import TEXT

log = logging.getLogger(__name__)

# These go by a column's name. Its values would not tell a genre from a supplier or a price band.
_TITLE = re.compile(r"(item|product|display|app|movie|film|game|book|thread|article)?(title|name)")
_CATEGORY = re.compile(
    r"(item|product|main|primary|prime|top|parent)?(sub)?"
    r"(category|categories|genres?|tags?|department|aisle|section|forum|(?<=product)type)"
    r"(names?|path|list)?(l|level)?\d?"
)
_TEXT = re.compile(r"(item|product|short)?(text|description|summary|overview|synopsis|keywords)")


class _CatalogueCsv(CsvSettings):
    columns_setting = "items.columns"


def open_items(
    engine: Engine, table: Table, role: str, settings: Settings, **others: WantedColumn
) -> Source:
    named, csv = settings.items.item_col, settings.csv
    ids = WantedColumn(
        [named] if named else ["item_id", settings.events.item_col], "--set items.item_col"
    )
    # Where csv.columns has users, those are the events' columns.
    if settings.items.columns or settings.events.user_col in (csv.columns or ()):
        csv = _CatalogueCsv.model_validate(csv.model_dump() | {"columns": settings.items.columns})
    return open_source(engine, table, role, {"item_id": ids, **others}, csv)


def read_items(
    source: Source, role: str, settings: Settings, keep: Callable[[Rows, Ids, BoolArray], Result]
) -> tuple[Blocks[Result], Tally]:
    """Return what `keep` makes of each chunk, its ids, and whether each row is usable."""
    origin, kind = source.origin, "user" if "user_id" in source.columns else "item"

    def check(rows: Rows) -> tuple[Result, Tally]:
        ids = read_ids(rows[f"{kind}_id"], f"{kind}_id", origin)
        reasons = [(f"no_{kind}", ids.codes < 0)]
        verdicts = judge_rows(rows, {f"{kind}_id": ids}, reasons, origin, settings.csv)
        return keep(rows, ids, verdicts.is_one_of(KEPT)), verdicts.tally

    chunks = source.scan(check).cached()
    tally = chunks.map(lambda chunk: chunk[1]).reduce(Tally.__add__)
    stop_if_unreadable(origin, tally, settings.csv)
    if tally.dropped:
        log.info("Rows dropped from the %s: %s.", role, describe(tally.dropped))
    return chunks.map(lambda chunk: chunk[0]), tally


class DescribingColumns(NamedTuple):
    """The columns of a catalogue that say what its items are, as the catalogue spells them."""

    title: str | None
    categories: list[str]  # each holds a category, a path of them, or tags
    texts: list[str]  # descriptions


def describing_columns(engine: Engine, table: Table, settings: Settings) -> DescribingColumns:
    """Find a catalogue's title, categories and descriptions by their names. No row is read."""
    given = settings.items.title_col
    title = optional(given, ["title", settings.events.title_col], "--set items.title_col")
    source = open_items(engine, table, "items", settings, title=title)

    def named(pattern: re.Pattern[str]) -> list[str]:
        return sorted(each for each in source.unused if pattern.fullmatch(fold(each)))

    others = named(_TITLE) if given is None else []
    found = source.columns.get("title") or min(others, key=len, default=None)
    return DescribingColumns(found, named(_CATEGORY), named(_TEXT))


class ItemTitles(NamedTuple):
    titles: Titles | None
    column: str | None
    tally: Tally
    name_texts: Titles | None  # all of `topics.name_cols` together
    name_columns: list[Titles]  # each column that names draw on, but for the titles
    has_title_terms: bool  # whether names draw on the titles' words too
    categories: list[str] | None  # the columns taken for those, unless `topics.name_cols` is set
    levels: ItemLevels | None
    keys: pa.Array  # every id that is listed


class _CatalogueRows(NamedTuple):
    """What some rows of the catalogue say. Each field adds up."""

    titles: TitleCounts
    name_texts: list[list[TitleCounts]]  # by chunk and then by column
    levels: list[tuple[pa.Table, pa.DataType]]
    keys: list[pa.Array]


def _usable_keys(ids: Ids, is_usable: BoolArray) -> pa.Array:
    return ids.keys.take(np.unique(ids.codes[is_usable]))


def _columns_for_names(
    engine: Engine, table: Table, settings: Settings, before: ItemsAccount | None
) -> tuple[WantedColumn, list[WantedColumn]]:
    """Choose the title and the other columns for names: as given, as before, or else as found."""
    found = describing_columns(engine, table, settings)
    usual = [
        before.get("title_column") if before else found.title,
        "title",
        settings.events.title_col,
    ]
    title = optional(settings.items.title_col, usual, "--set items.title_col")
    if given := settings.topics.name_cols:
        return title, [WantedColumn([name], "--name-col") for name in given]
    categories = before.get("category_columns", found.categories) if before else found.categories
    option = "--name-col, since the previous run's names drew on that column"
    return title, [WantedColumn([name], option) for name in categories]


def read_titles(
    engine: Engine, table: Table, settings: Settings, before: ItemsAccount | None = None
) -> ItemTitles:
    """Read the catalogue. `before` is the previous run's account of it, whose columns are kept."""
    title, named = _columns_for_names(engine, table, settings, before)
    for_names = {f"name {at}": each for at, each in enumerate(named)}
    level_col = settings.items.level_col
    level = optional(level_col, [], "--item-level")
    source = open_items(engine, table, "items", settings, title=title, level=level, **for_names)
    origin = source.origin

    def counts(rows: Rows, ids: Ids, is_usable: BoolArray) -> _CatalogueRows:
        titles = TitleCounts.of(ids, rows["title"], is_usable) if "title" in rows else TitleCounts()
        texts = [TitleCounts.of(ids, as_phrases(rows[name]), is_usable) for name in for_names]
        levels = (
            [(level_rows(ids, rows["level"], is_usable, origin), rows["level"].type)]
            if level_col
            else []
        )
        return _CatalogueRows(titles, [texts], levels, [_usable_keys(ids, is_usable)])

    chunks, tally = read_items(source, "items", settings, counts)
    titles, texts, pieces, keys = chunks.reduce(
        lambda *both: _CatalogueRows._make(map(operator.add, *both))
    )
    levels = None
    if level_col:
        tables, kinds = zip(*pieces, strict=True)
        levels = levels_of(pa.concat_tables(tables), kinds, level_col, origin)
    by_column = [sum(each, TitleCounts()) for each in zip(*texts, strict=True)]
    spelt, is_given = [source.columns[each] for each in for_names], bool(settings.topics.name_cols)
    title_column = source.columns.get("title")
    others = (each for name, each in zip(spelt, by_column, strict=True) if name != title_column)
    return ItemTitles(
        titles.commonest(),
        title_column,
        tally,
        sum(by_column, TitleCounts()).all_texts() if is_given else None,
        [*filter(None, map(TitleCounts.all_texts, others))],
        not is_given or title_column in spelt,
        None if is_given else spelt,
        levels,
        pa.concat_arrays(keys),
    )


def read_item_keys(engine: Engine, table: Table, role: str, settings: Settings) -> pa.Array:
    """Return the distinct ids of a list of items, as text."""
    return _keys(open_items(engine, table, role, settings), role, settings)


def read_user_keys(engine: Engine, table: Table, role: str, settings: Settings) -> pa.Array:
    """Return the distinct ids of a list of users, as text."""
    wanted = WantedColumn(["user_id", settings.events.user_col], "a first line that says user_id")
    csv = settings.csv.model_copy(update={"columns": None})  # Those are another table's.
    csv = settings.csv if settings.csv.columns == ["user_id"] else csv
    return _keys(open_source(engine, table, role, {"user_id": wanted}, csv), role, settings)


def _keys(source: Source, role: str, settings: Settings) -> pa.Array:
    chunks, _ = read_items(source, role, settings, lambda _, *own: _usable_keys(*own))
    return chunks.reduce(lambda *both: pa.concat_arrays(both).unique())


def read_item_values(
    engine: Engine, table: Table, columns: Sequence[str], option: str, settings: Settings
) -> list[pa.Table]:
    """Return for each column the distinct rows of `key` and `value`, both as text.

    A cell may hold a list of values. Every item also has a row whose value is null.
    """
    wanted = {f"column {at}": WantedColumn([name], option) for at, name in enumerate(columns)}
    source = open_items(engine, table, "items", settings, **wanted)
    origin = source.origin

    def values(cells: pa.Array, keys: pa.Array, name: str) -> pa.Table:
        if is_list(cells.type):
            keys, cells = keys.take(pc.list_parent_indices(cells)), pc.list_flatten(cells)
        found = read_ids(cells, f"column '{name}'", origin)
        texts = found.keys.take(pa.array(found.codes, mask=found.codes < 0))
        return pa.table({"key": keys, "value": texts})

    def of_chunk(rows: Rows, ids: Ids, is_usable: BoolArray) -> list[pa.Table]:
        some = np.flatnonzero(is_usable)
        keys = ids.keys.take(ids.codes[some])
        listed = pa.table({"key": keys, "value": pa.nulls(len(keys), TEXT)})
        return [
            pa.concat_tables([listed, values(rows[ours].take(some), keys, name)])
            for ours, name in zip(wanted, columns, strict=True)
        ]

    chunks, _ = read_items(source, "items", settings, of_chunk)
    joined = chunks.reduce(lambda *both: list(map(pa.concat_tables, zip(*both, strict=True))))
    return [each.group_by(["key", "value"], use_threads=False).aggregate([]) for each in joined]
