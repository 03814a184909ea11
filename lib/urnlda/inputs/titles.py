"""An item's title: the catalogue's, or else the commonest in the events."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from urnlda.dataflow.frames import is_list, plain
from urnlda.inputs.faults import Ids, as_mask
from urnlda.kernels.arrays import BoolArray
from urnlda.kernels.keys import mixed
from urnlda.values.ids import TEXT, hashes, places
from urnlda.values.totals import Groups
from urnlda.values.words import CONTROL, ENTITY, without_controls, without_entities


def as_text(column: pa.Array) -> pa.Array:
    if pa.types.is_nested(column.type):
        return pa.array([each if each is None else str(each) for each in column.to_pylist()], TEXT)
    return column.cast(TEXT)


def _changed(texts: pa.Array, pattern: str, change: Callable[[str], str]) -> pa.Array:
    """Apply `change` to the texts that have `pattern`, once for each different one."""
    has_it = pc.match_substring_regex(texts, pattern).fill_null(False)
    different = texts.filter(has_it).unique()
    if not len(different):
        return texts
    changed = pa.array([change(text) for text in different.to_pylist()], TEXT)
    return pc.coalesce(changed.take(pc.index_in(texts, different)), texts)


def _clean(text: str) -> str:
    """Decode entities and drop control characters, but for the line breaks that part tags."""
    return "\n".join(filter(None, map(without_controls, without_entities(text).split("\n"))))


def as_phrases(column: pa.Array) -> pa.Array:
    """Turn a list of tags into one text, with a line for each."""
    if is_list(column.type) and not pa.types.is_nested(column.type.value_type):
        tags = column.cast(pa.large_list(TEXT)).to_pylist()
        return pa.array(["\n".join(filter(None, each or ())) for each in tags], TEXT)
    return column


class TitleCounts(Groups):
    """For each item and title, its rows, and the least and greatest of its users' hashes."""

    @classmethod
    def of_rows(
        cls, items: Ids, titles: pa.Array, is_counted: BoolArray, users: Ids | None = None
    ) -> "TitleCounts":
        titles = pc.utf8_trim(_changed(as_text(titles), f"{ENTITY}|{CONTROL}", _clean), " ")
        some = np.flatnonzero(is_counted & as_mask(pc.not_equal(titles, "")))
        columns = {"key": items.keys.take(items.codes[some]), "title": titles.take(some)}
        columns["rows"] = np.ones(len(some), np.int64)
        user = users.hashes()[some] if users else np.zeros(len(some), np.uint64)
        rows = pa.table({**columns, "first_user": user, "last_user": user})
        return cls.of(rows, rows="sum", first_user="min", last_user="max")

    def of_several_users(self) -> "TitleCounts":
        """Leave out each title that only one user's rows give, since it may be personal."""
        return TitleCounts(self.table.filter(self["first_user"] != self["last_user"]), self.ways)

    def commonest(self) -> "Titles":
        """Return the title on most of an item's rows, and the first by text among equals."""
        ordered = self.table.sort_by([("rows", "descending"), ("title", "ascending")])
        best = ordered.group_by("key", use_threads=False).aggregate([("title", "first")])
        keys, titles = map(plain, best.columns)
        return Titles(keys, _changed(titles, "\n", without_controls))

    def all_texts(self) -> "Titles":
        """Return each item's different texts, a line for each."""
        ordered = self.table.sort_by("title").group_by("key", use_threads=False)
        keys, texts = map(plain, ordered.aggregate([("title", "list")]).columns)
        return Titles(keys, pc.binary_join(texts, pa.scalar("\n", TEXT)))


@dataclass
class Titles:
    keys: pa.Array
    texts: pa.Array

    def digest(self) -> int:
        return int(mixed(hashes(self.keys), hashes(self.texts)).sum())


def titles_of(keys: pa.Array, sources: Sequence[Titles]) -> pa.Array:
    """Take each id's title from the first of `sources` that has one for it in either spelling."""
    titles = pa.nulls(len(keys), TEXT)
    for source in sources:
        at = places(keys, source.keys)
        titles = pc.coalesce(titles, source.texts.take(pa.array(at, mask=at < 0)))
    return titles
