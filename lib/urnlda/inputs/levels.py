"""Reading `--item-level` from the catalogue, and putting its values in the items' place."""

import itertools
from collections.abc import Collection, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from urnlda.dataflow.frames import plain
from urnlda.errors import InputError
from urnlda.inputs.faults import Ids, Origin
from urnlda.inputs.titles import Titles, titles_of
from urnlda.model.item_levels import ItemLevels
from urnlda.values.ids import TEXT, common_type, typed_ids

_WORDS_ALONE = r"^[\pL\pM][\pL\pM\s&/,'’-]*$"
_EDGE_MARKS = " -–—/,:;|("


def levels_of(
    rows: pa.Table, kinds: Collection[pa.DataType], name: str, origin: Origin
) -> ItemLevels:
    """Check the distinct rows of `key` and `value`. `kinds` are the types of the column `name`."""
    ordered = rows.drop_null().sort_by([("key", "ascending"), ("value", "ascending")])
    keys, values = map(plain, ordered.columns)
    if not len(keys):
        raise InputError(f"In {origin.name}, no item has a '{name}'. Check --item-level.")
    if (at := pc.index(pc.equal(keys[1:], keys[:-1]), True).as_py()) >= 0:
        raise InputError(
            f"In {origin.name}, the item {keys[at].as_py()!r} has both {values[at].as_py()!r} and "
            f"{values[at + 1].as_py()!r} as its '{name}'. Give each item one."
        )
    kind = common_type(kinds)
    # pandas turns a column of whole numbers into floats wherever one is missing.
    is_whole = pa.types.is_floating(kind) and not typed_ids(values, pa.int64()).null_count
    return ItemLevels(keys, values, pa.int64() if is_whole else kind)


def at_level(ids: Ids, levels: ItemLevels | None) -> Ids:
    """Put each id's value in its place."""
    if not levels:
        return ids
    distinct = levels.applied_to(ids.keys).dictionary_encode()
    codes = ids.per_row(distinct.indices.fill_null(-1).to_numpy(), -1)
    return Ids(distinct.dictionary, distinct.dictionary, codes)


def _by_value(levels: ItemLevels, sources: Sequence[Titles]) -> dict[str, list[str]]:
    """List the different texts of each value's items."""
    found: dict[str, dict[str, None]] = {}
    texts = titles_of(levels.keys, sources).to_pylist()
    for value, text in zip(levels.values.to_pylist(), texts, strict=True):
        found.setdefault(value, {})[text] = None
    return {value: list(filter(None, own)) for value, own in found.items()}


def _shared_words(titles: Sequence[str]) -> str:
    """Return the words that all of `titles` have, or else the first title."""
    shared = set.intersection(*(set(each.split()) for each in titles))
    text = " ".join(word for word in titles[0].split() if word in shared).strip(_EDGE_MARKS)
    if not text:  # Some scripts have no spaces, so take the letters that all begin with.
        letters = itertools.takewhile(lambda same: len({*same}) == 1, zip(*titles, strict=False))
        text = "".join(same[0] for same in letters).strip(_EDGE_MARKS)
    return text if len(text) > 1 else titles[0]


def level_titles(levels: ItemLevels, sources: Sequence[Titles]) -> Titles:
    """Give each value a title.

    It is that of the item with this id, or the value itself if that is made of words, as a product
    type is. Otherwise it is what the titles of the value's items have in common.
    """
    texts = _by_value(levels, sources)
    values = pa.array(list(texts), TEXT)
    is_itself = pc.equal(levels.applied_to(values), values)
    own = pc.if_else(is_itself, titles_of(values, sources), None)
    worded = pc.if_else(pc.match_substring_regex(values, _WORDS_ALONE), values, None)
    shared = pa.array([_shared_words(each) if each else None for each in texts.values()], TEXT)
    return Titles(values, pc.coalesce(own, worded, shared))


def level_texts(levels: ItemLevels, texts: Titles) -> Titles:
    """Give each value the `--name-col` texts of all its items, a line for each."""
    found = _by_value(levels, [texts])
    joined = ["\n".join(each) or None for each in found.values()]
    return Titles(pa.array(list(found), TEXT), pa.array(joined, TEXT))
