"""A block's pairs by a model's numbers, and the arrays that the kernels take."""

import logging
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from urnlda.corpus.pairs import Pairs
from urnlda.corpus.tokens import Corpus
from urnlda.dataflow.blocks import Blocks
from urnlda.kernels.arrays import BoolArray, Int32Array, Int64Array, UInt64Array
from urnlda.kernels.fold_in import Histories
from urnlda.kernels.keys import fractions, group_sums, grouped_twice, mixed, owners, starts_of
from urnlda.kernels.users import UserBlock
from urnlda.model.catalogue import Catalogue
from urnlda.values.item_lists import cells_of

log = logging.getLogger(__name__)

_SLICES = 16


class NumberedPairs(NamedTuple):
    """The pairs whose item a model knows, user after user, and within a user by that number."""

    pairs: Pairs
    starts: Int64Array  # (users + 1,)
    places: Int32Array  # (known pairs,) among `pairs`
    rows: Int32Array  # (known pairs,) into `items`
    items: Int64Array  # (distinct items,) rising

    def histories(self, amounts: np.ndarray, row_items: Int64Array) -> Histories:
        """Return the histories of the known pairs whose amount is above 0.

        `row_items` rises, and has all of `items`.
        """
        keep = amounts > 0
        rows = np.searchsorted(row_items, self.items)[self.rows[keep]]
        return Histories(
            starts_of(group_sums(keep, self.starts)), rows, amounts[keep].astype(float)
        )

    def tokens(self, withholds: BoolArray) -> tuple[Int64Array, Int64Array]:
        """Return each known pair's tokens that are trained on, and those that are withheld."""
        assert self.pairs.tokens is not None
        assert self.pairs.is_drawn is not None
        tokens = self.pairs.tokens[self.places].astype(np.int64)
        may_be = np.append(withholds, False)[self.items.clip(max=len(withholds))]
        withheld = tokens * (self.pairs.is_drawn[self.places] & may_be[self.rows])
        return tokens - withheld, withheld

    def user_block(self, tokens: np.ndarray) -> UserBlock:
        """Make a block that has the given number of tokens for each known pair."""
        return compact_block(self.pairs.user_hashes, self.starts, self.rows, self.items, tokens)


def number_pairs(pairs: Pairs, catalogue: Catalogue) -> NumberedPairs:
    numbers = catalogue.numbers(pairs.item_keys)
    is_used = np.zeros(len(catalogue.tokens) + 1, bool)
    is_used[numbers] = True
    items = np.flatnonzero(is_used[:-1])
    rows = np.where(numbers < 0, -1, np.cumsum(is_used, dtype=np.int32)[numbers] - 1)[pairs.items]
    known = np.flatnonzero(rows >= 0).astype(np.int32)
    user, rows = owners(pairs.starts)[known], rows[known]
    starts, order = grouped_twice(user, len(pairs.user_keys), rows, len(items))
    return NumberedPairs(pairs, starts, known[order], rows[order], items)


def compact_block(
    keys: UInt64Array, starts: Int64Array, rows: np.ndarray, items: np.ndarray, tokens: np.ndarray
) -> UserBlock:
    """Make a block that has each of `rows` once per token, less users and items with no tokens."""
    lengths, rows = group_sums(tokens, starts), np.repeat(rows, tokens)
    is_used = np.zeros(len(items), bool)
    is_used[rows] = True
    renumbered = (np.cumsum(is_used) - 1).astype(np.uint32)[rows]
    kept = items[is_used].astype(np.uint32)
    return UserBlock(keys[lengths > 0], starts_of(lengths[lengths > 0]), renumbered, kept)


def user_block(users: np.ndarray, items: np.ndarray, tokens: np.ndarray) -> UserBlock:
    """Make a block from pairs in any order: a user's number, an item's number and its tokens."""
    (keys, user), (distinct, row) = (
        np.unique(each, return_inverse=True) for each in (users, items)
    )
    starts, order = grouped_twice(user, len(keys), row, len(distinct))
    return compact_block(keys.astype(np.uint64), starts, row[order], distinct, tokens[order])


def training_blocks(corpus: Corpus, *, with_withheld: bool = False) -> Blocks[UserBlock]:
    shared = corpus.pairs.runner.share(
        (corpus.catalogue, (corpus.withheld > 0) & (not with_withheld))
    )

    def block(pairs: Pairs) -> UserBlock:
        catalogue, withholds = shared.value
        numbered = number_pairs(pairs, catalogue)
        return numbered.user_block(numbered.tokens(withholds)[0])

    return corpus.pairs.map(block)


def is_sampled(user_hashes: UInt64Array, share: float) -> BoolArray:
    """Tell for each user, by the id's hash, whether a sample of `share` has that user."""
    return fractions(mixed(user_hashes, 1)) < share


def sample_share(tokens: int, most: int, setting: str) -> float:
    """Return the share of the users that has about `most` tokens."""
    if most < tokens:
        log.info(f"  Using {most / tokens:.2%} of the users, to stay within {setting}.")
    return min(most / tokens, 1.0)


def sample_of_users(block: UserBlock, share: float, *, once_each: bool = False) -> UserBlock:
    """Keep a sample of the block's users. With `once_each`, a pair has one token."""
    keep = is_sampled(block.keys, share)[owners(block.starts)]
    if once_each:
        is_first = np.diff(block.rows.astype(np.int64), prepend=-1) != 0
        is_first[block.starts[:-1]] = True
        keep &= is_first
    return compact_block(block.keys, block.starts, block.rows, block.items, keep)


def joined_blocks(blocks: Iterable[UserBlock]) -> UserBlock:
    """Join the blocks into one, which is the same however the users were partitioned."""
    held = list(blocks)
    keys = np.concatenate([each.keys for each in held])
    items = np.unique(np.concatenate([each.items for each in held]))
    rows = np.concatenate([np.searchsorted(items, b.items).astype(np.uint32)[b.rows] for b in held])
    order, lengths = np.argsort(keys), np.concatenate([np.diff(each.starts) for each in held])
    starts, slices = starts_of(lengths), np.array_split(order, _SLICES)  # A task has little memory.
    rows = np.concatenate([rows[cells_of(starts, users)[1]] for users in slices])
    return UserBlock(keys[order], starts_of(lengths[order]), rows, items)
