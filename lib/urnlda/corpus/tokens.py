"""Pairs to whole tokens, and the items that have any."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from urnlda.contracts import MAX_ITEMS
from urnlda.corpus.pairs import Pairs
from urnlda.corpus.placeholders import heavy_user_counts
from urnlda.dataflow.blocks import Blocks
from urnlda.dataflow.frames import plain
from urnlda.errors import InputError
from urnlda.kernels.arrays import Int64Array
from urnlda.kernels.keys import fractions, group_sums, mixed, narrow, owners, starts_of
from urnlda.model.catalogue import Catalogue
from urnlda.settings import EventSettings
from urnlda.values.ids import TEXT, exact_places, hashes, is_listed
from urnlda.values.pair_sums import AMOUNT_BITS, AMOUNT_UNIT
from urnlda.values.totals import Groups, added


class Sizes(NamedTuple):
    """N for every item, from the most frequent down, as runs of equal values."""

    tokens: Int64Array  # (runs,) falling
    items: Int64Array  # (runs,) how many items have that many tokens

    @classmethod
    def of(cls, tokens: Int64Array) -> "Sizes":
        sizes, items = np.unique(tokens[tokens > 0], return_counts=True)
        return cls(sizes[::-1], items[::-1])

    @property
    def total_items(self) -> int:
        return int(self.items.sum())

    @property
    def total_tokens(self) -> int:
        return int(self.items @ self.tokens)


class Corpus(NamedTuple):
    """The users' tokens in blocks, and the catalogue of their items."""

    pairs: Blocks[Pairs]
    catalogue: Catalogue
    withheld: Int64Array  # (items with tokens,) the tokens that are kept from training for the gate
    sizes: Sizes
    counts: Counter[str]  # as `pair_counts` gives them
    personal: pa.Array  # rare items that may be one user's own words, which no graph brings back


def whole_tokens(pairs: Pairs, amounts: Int64Array, cap: int) -> Int64Array:
    """Scale each user's amounts down to `cap`, and round them so that their sum is kept.

    Rounding is systematic, from an offset and in an order that the ids fix: a pair of 0.25 gets a
    token one time in four, and no user gets more than `cap`.
    """
    running, tokens = starts_of(amounts), amounts >> AMOUNT_BITS
    totals, user = np.diff(running[pairs.starts]), owners(pairs.starts)
    is_inexact = (totals > cap * AMOUNT_UNIT)[user] | (amounts & AMOUNT_UNIT - 1 > 0)
    some = np.flatnonzero(is_inexact)
    user, total = user[some], totals[user[some]]
    size = np.minimum(total / AMOUNT_UNIT, cap)
    offset = fractions(mixed(pairs.user_hashes, 0))[user]
    before, after = (
        np.floor((running[at] - running[pairs.starts[user]]) / total * size + offset)
        for at in (some, some + 1)
    )
    tokens[some] = after - before
    return tokens


def _without_rare(pairs: Pairs, rare: pa.Array | None) -> Int64Array:
    """Return the amounts, with 0 for a rare item."""
    if rare is None:
        return pairs.amounts
    return pairs.amounts * (exact_places(pairs.item_keys, rare) < 0)[pairs.items]


def with_tokens(pairs: Pairs, cap: int, withhold: float, rare: pa.Array | None) -> Pairs:
    """Give the pairs their tokens, and mark those to withhold.

    Pairs are drawn for the gate by a hash of the ids, so every run draws the same.
    """
    amounts = _without_rare(pairs, rare)
    draws = mixed(pairs.user_hashes[owners(pairs.starts)], hashes(pairs.item_keys)[pairs.items])
    tokens = narrow(whole_tokens(pairs, amounts, cap))
    return pairs._replace(tokens=tokens, is_drawn=fractions(draws) < withhold)


def pair_counts(pairs: Pairs) -> Counter[str]:
    """Count the pairs with an amount, and the pairs and rows that are dislikes or sum to nothing.

    The counts include those of `heavy_user_counts`.
    """
    is_void = (pairs.amounts == 0) & (pairs.rows > 0) & ~pairs.is_disliked
    return heavy_user_counts(pairs) + Counter(
        pairs=int(np.count_nonzero(pairs.amounts)),
        void_pairs=int(is_void.sum()),
        void_rows=int(pairs.rows[is_void].sum()),
        disliked_pairs=int(pairs.is_disliked.sum()),
        disliked_rows=int(pairs.rows[pairs.is_disliked].sum()),
    )


def _item_sums(pairs: Pairs, **values: np.ndarray) -> Groups:
    sums = {
        name: np.bincount(pairs.items, each, len(pairs.item_keys)).astype(np.int64)
        for name, each in values.items()
    }
    return Groups(pa.table({"key": pairs.item_keys, **sums}), dict.fromkeys(sums, "sum"))


def _rare_items(
    blocks: Blocks[Pairs], least: int | None, listed: pa.Array, id_type: pa.DataType
) -> tuple[pa.Array, pa.Array, Counter[str]]:
    """Find the items to drop, and those of them that are personal, and count what goes with them.

    An item that only one user has may be that user's own words, such as a search for an address.
    """

    def reach(pairs: Pairs) -> Groups:
        is_liked = pairs.amounts > 0
        return _item_sums(pairs, users=is_liked, rows=pairs.rows * is_liked)

    table = blocks.map(reach).reduce(Groups.__add__).table
    few = table.filter(table["users"].to_numpy() < (least or 2))
    is_personal = (few["users"].to_numpy() < 2) & ~is_listed(plain(few["key"]), listed, id_type)
    rare = few if least else few.filter(is_personal)
    rows, pairs = (int(rare[name].to_numpy().sum()) for name in ("rows", "users"))
    personal = plain(few["key"]).filter(is_personal)
    return plain(rare["key"]), personal, Counter(rare_rows=rows, rare_pairs=pairs)


def _token_totals(pairs: Pairs, cap: int, rare: pa.Array | None) -> dict[str, Any]:
    assert pairs.tokens is not None
    amounts = _without_rare(pairs, rare)
    counts = pair_counts(pairs) + Counter(
        users=int(np.count_nonzero(group_sums(pairs.tokens, pairs.starts))),
        capped_users=int((group_sums(amounts, pairs.starts) > cap * AMOUNT_UNIT).sum()),
    )
    items = _item_sums(pairs, tokens=pairs.tokens, drawn=pairs.tokens * pairs.is_drawn)
    return {"items": items, "counts": counts}


def build_corpus(
    blocks: Blocks[Pairs],
    id_type: pa.DataType,
    settings: EventSettings,
    withhold: float = 0.0,
    listed: Sequence[pa.Array] = (),
) -> Corpus:
    """Turn blocks of pairs into a corpus of tokens.

    Its catalogue is empty if no tokens are left. `listed` are lists of items that are public.
    """
    cap, rare_keys, counts = settings.max_tokens_per_user, None, Counter[str]()
    blocks = blocks.cached()
    personal = no_keys = pa.array([], TEXT)
    if (least := settings.min_users_per_item) != 1:
        public = pa.concat_arrays([no_keys, *listed])
        rare_keys, personal, counts = _rare_items(blocks, least, public, id_type)
    rare = blocks.runner.share(rare_keys or None)
    tokened = blocks.map(lambda pairs: with_tokens(pairs, cap, withhold, rare.value)).cached()
    totals = tokened.map(lambda pairs: _token_totals(pairs, cap, rare.value)).reduce(added)
    blocks.release()
    if len(table := totals["items"].table) > MAX_ITEMS:
        raise InputError(
            f"The events have {len(table):,} items, and the limit is {MAX_ITEMS:,}. "
            "Raise events.min_users_per_item."
        )
    tokens, drawn = (table[name].to_numpy() for name in ("tokens", "drawn"))
    # An item keeps its drawn pairs if it has no others, or the model would not know it.
    withheld = np.where(drawn < tokens, drawn, 0)
    items = pa.table({"key": table["key"], "tokens": tokens - withheld, "withheld": withheld})
    # Frequent items come first, where the z step keeps them in cache.
    items = items.filter(tokens > 0).sort_by([("tokens", "descending"), ("key", "ascending")])
    catalogue = Catalogue(items["key"].combine_chunks(), id_type, items["tokens"].to_numpy().copy())
    sizes, withheld = Sizes.of(catalogue.tokens), items["withheld"].to_numpy()
    return Corpus(tokened, catalogue, withheld, sizes, counts + totals["counts"], personal)


def count_known(pairs: Blocks[Pairs], catalogue: Catalogue) -> Counter[str]:
    """Add the users, and the pairs and rows whose item is unknown, to `pair_counts`."""
    known = pairs.runner.share(catalogue)
    return pairs.map(lambda block: _known_counts(block, known.value)).reduce(Counter.__add__)


def _known_counts(pairs: Pairs, catalogue: Catalogue) -> Counter[str]:
    is_unknown = (catalogue.numbers(pairs.item_keys) < 0)[pairs.items] & (pairs.amounts > 0)
    return pair_counts(pairs) + Counter(
        users=len(pairs.user_keys),
        unknown_pairs=int(is_unknown.sum()),
        unknown_rows=int(pairs.rows[is_unknown].sum()),
    )
