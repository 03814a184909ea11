"""The catalogue, and lists of item ids or user ids."""

import functools
import logging
import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from urnlda.dataflow.blocks import Blocks, Result
from urnlda.dataflow.engine import Engine
from urnlda.dataflow.frames import is_list
from urnlda.dataflow.records import fold
from urnlda.errors import InputError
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
from urnlda.inputs.levels import levels_of
from urnlda.inputs.sources import Source, Table, open_source
from urnlda.inputs.titles import TitleCounts, Titles, as_phrases, as_text
from urnlda.kernels.arrays import BoolArray
from urnlda.model.item_levels import ItemLevels
from urnlda.settings import CsvSettings, Settings
from urnlda.stored.manifest import ItemsAccount
from urnlda.values.ids import TEXT
from urnlda.values.totals import Groups, added

log = logging.getLogger(__name__)

# These go by a column's name. Its values would not tell a genre from a supplier or a price band.
_TITLE = re.compile(r"(item|product|display|app|movie|film|game|book|thread|article)?(title|name)")
_CATEGORY = re.compile(
    r"(item|product|main|primary|prime|top|parent)?(sub)?"
    r"(category|categories|genres?|tags?|department|aisle|section|forum|(?<=product)type)"
    r"(names?|path|list)?(l|level)?\d?"
)
_TEXT = re.compile(r"(item|product|short)?(text|description|summary|overview|synopsis|keywords)")
_SENTENCE_END, _KEYWORDS_LENGTH = r"[.!?](\s|<|$)|[。！？।]", 500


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
    """Return what `keep` makes of each chunk, its first ids, and whether a row has all its ids."""
    origin, names = source.origin, [name for name in source.columns if name.endswith("_id")]

    def check(rows: Rows) -> tuple[Result, Tally]:
        ids = {name: read_ids(rows[name], name, origin) for name in names}
        reasons = [(f"no_{name.removesuffix('_id')}", ids[name].codes < 0) for name in names]
        verdicts = judge_rows(rows, ids, reasons, origin, settings.csv)
        return keep(rows, ids[names[0]], verdicts.is_one_of(KEPT)), verdicts.tally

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


def _describing_columns(engine: Engine, table: Table, settings: Settings) -> DescribingColumns:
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
    name_texts: Titles | None  # all of `topics.name_cols` together, or else of the categories
    name_columns: list[Titles]  # each column that names draw on, but for the titles
    has_title_terms: bool  # whether names draw on the titles' words too
    categories: list[str] | None  # the columns taken for those, unless `topics.name_cols` is set
    keywords: list[str]  # the descriptions that were taken in their place
    levels: ItemLevels | None
    keys: pa.Array  # every id that is listed
    describing: DescribingColumns


def _columns_for_names(
    found: DescribingColumns, settings: Settings, before: ItemsAccount | None
) -> tuple[WantedColumn, list[WantedColumn], list[str]]:
    """Choose the title and the other columns for names: as given, as before, or else as found.

    The last result has the descriptions, which stand in for categories where there are none.
    """
    first = before.get("title_column") if before else found.title
    usual = [first, "title", settings.events.title_col]
    title = optional(settings.items.title_col, usual, "--set items.title_col")
    if given := settings.topics.name_cols:
        return title, [WantedColumn([name], "--name-col") for name in given], []
    categories = before.get("category_columns", found.categories) if before else found.categories
    option = "--name-col, since the previous run's names drew on that column"
    texts = before.get("keyword_columns", found.texts) if before else found.texts
    texts = [each for each in found.texts if each in texts and not categories]
    return title, [WantedColumn([name], option) for name in categories], texts


def _keywords(descriptions: pa.Array) -> pa.Array:
    """Keep the start of each description that is a list of keywords, and not made of sentences."""
    starts = pc.utf8_slice_codeunits(as_text(as_phrases(descriptions)), 0, _KEYWORDS_LENGTH)
    return pc.if_else(pc.match_substring_regex(starts, _SENTENCE_END), None, starts)


def read_titles(
    engine: Engine, table: Table, settings: Settings, before: ItemsAccount | None = None
) -> ItemTitles:
    """Read the catalogue. `before` is the previous run's account of it, whose columns are kept."""
    describing = _describing_columns(engine, table, settings)
    title, named, described = _columns_for_names(describing, settings, before)
    named += [WantedColumn([name], "--name-col") for name in described]
    for_names = {f"name {at}": each for at, each in enumerate(named)}
    as_terms = _keywords if described else as_phrases
    level_col = settings.items.level_col
    level = optional(level_col, [], "--item-level")
    source = open_items(engine, table, "items", settings, title=title, level=level, **for_names)
    origin = source.origin

    def of_chunk(rows: Rows, ids: Ids, is_usable: BoolArray) -> dict[str, Any]:
        found: dict[str, Any] = {"keys": ids.distinct(is_usable)}
        for name in for_names:
            found[name] = TitleCounts.of_rows(ids, as_terms(rows[name]), is_usable)
        if "title" in rows:
            found["title"] = TitleCounts.of_rows(ids, rows["title"], is_usable)
        if level_col:
            values = read_ids(rows["level"], "--item-level", origin).texts()
            pairs = pa.table({"key": ids.texts(), "value": values}).filter(is_usable)
            found["levels"], found["kinds"] = Groups.of(pairs), {rows["level"].type}
        return found

    chunks, tally = read_items(source, "items", settings, of_chunk)
    found, levels = chunks.reduce(added), None
    if level_col:
        levels = levels_of(found["levels"].table, found["kinds"], level_col, origin)
    spelt, is_given = [source.columns[each] for each in for_names], bool(settings.topics.name_cols)
    by_column, title_column = [found[each] for each in for_names], source.columns.get("title")
    others = (each for name, each in zip(spelt, by_column, strict=True) if name != title_column)
    return ItemTitles(
        found["title"].commonest() if title_column else None,
        title_column,
        tally,
        functools.reduce(added, by_column).all_texts() if by_column else None,
        [each.all_texts() for each in others],
        not is_given or title_column in spelt,
        None if is_given else [each for each in spelt if each not in described],
        described,
        levels,
        found["keys"],
        describing,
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
    chunks, tally = read_items(source, role, settings, lambda _, ids, some: ids.distinct(some))
    if role != "candidates" and (rows := tally.reasons["malformed"]):
        raise InputError(
            f"{source.origin.name} has rows that cannot be split into its columns ({rows:,} in "
            "all), so the ids that they hold would be left in. Give each id a row of its own."
        )
    return chunks.reduce(added)


def read_item_values(
    engine: Engine, table: Table, columns: Sequence[str], option: str, settings: Settings
) -> list[pa.Table]:
    """Return for each column the distinct rows of `key` and `value`, both as text.

    A cell may hold a list of values. Every item also has a row whose value is null.
    """
    wanted = {f"column {at}": WantedColumn([name], option) for at, name in enumerate(columns)}
    source = open_items(engine, table, "items", settings, **wanted)
    origin = source.origin

    def values(cells: pa.Array, keys: pa.Array, name: str) -> Groups:
        listed = pa.table({"key": keys, "value": pa.nulls(len(keys), TEXT)})
        if is_list(cells.type):
            keys, cells = keys.take(pc.list_parent_indices(cells)), pc.list_flatten(cells)
        texts = read_ids(cells, f"column '{name}'", origin).texts()
        return Groups.of(pa.concat_tables([listed, pa.table({"key": keys, "value": texts})]))

    def of_chunk(rows: Rows, ids: Ids, is_usable: BoolArray) -> dict[str, Groups]:
        keys, names = ids.texts().filter(is_usable), zip(wanted, columns, strict=True)
        return {ours: values(rows[ours].filter(is_usable), keys, name) for ours, name in names}

    chunks, _ = read_items(source, "items", settings, of_chunk)
    return [each.table for each in chunks.reduce(added).values()]
