"""A sample of the users, held in the driver. It is the same however they were partitioned."""

from typing import NamedTuple

import numpy as np

from urnlda.corpus.numbered import is_sampled
from urnlda.corpus.pairs import Pairs
from urnlda.corpus.tokens import Corpus
from urnlda.kernels.arrays import Float64Array, Int64Array, UInt64Array
from urnlda.kernels.keys import fractions, mixed
from urnlda.values.days import PairDays
from urnlda.values.item_lists import cells_of
from urnlda.values.pair_sums import AMOUNT_UNIT


class Sample(NamedTuple):
    """The pairs that have an amount, by user and then by item. Each array is (pairs,)."""

    keys: UInt64Array  # the user's hash
    items: Int64Array  # by the catalogue's numbers
    amounts: Float64Array
    earlier: Float64Array  # as in `Pairs`
    tokens: Int64Array  # that are trained on
    days: PairDays

    @property
    def users(self) -> Int64Array:
        """Each pair's user, numbered from 0."""
        return np.cumsum(self.keys != np.append(self.keys[:1], self.keys[:-1]))

    def take(self, chosen: np.ndarray) -> "Sample":
        keys, items, amounts, earlier, tokens = (each[chosen] for each in self[:5])
        return Sample(keys, items, amounts, earlier, tokens, self.days.take(chosen))

    def draws(self, seed: int, purpose: int = 0) -> Float64Array:
        """Draw a number in [0, 1) for each pair."""
        return fractions(mixed(mixed(mixed(self.keys, seed), purpose), self.items))


def sample_pairs(corpus: Corpus, share: float, most_items: int | None = None) -> Sample:
    """Sample the pairs of `share` of the users, or of more if those have no tokens.

    Only the `most_items` commonest items are kept.
    """
    shared = corpus.pairs.runner.share((corpus.catalogue, corpus.withheld > 0))
    kept = most_items or corpus.sizes.total_items

    def piece(pairs: Pairs) -> Sample:
        assert pairs.tokens is not None
        assert pairs.is_drawn is not None
        catalogue, withholds = shared.value
        users = np.flatnonzero(is_sampled(pairs.user_hashes, share))
        starts, own = cells_of(pairs.starts, users)
        items, amounts = catalogue.numbers(pairs.item_keys)[pairs.items[own]], pairs.amounts[own]
        whole = Sample(
            np.repeat(pairs.user_hashes[users], np.diff(starts)),
            items,
            amounts / AMOUNT_UNIT,
            np.ones(len(own)) if pairs.earlier is None else pairs.earlier[own].astype(float),
            pairs.tokens[own].astype(np.int64) * ~(pairs.is_drawn[own] & withholds[items]),
            pairs.days.take(own),
        )
        return whole.take(np.flatnonzero((items >= 0) & (items < kept) & (amounts > 0)))

    *columns, days = zip(*corpus.pairs.map(piece).collect(), strict=True)
    shared.destroy()
    joined = PairDays._make(map(np.concatenate, zip(*days, strict=True)))
    sample = Sample._make((*map(np.concatenate, columns), joined))
    if not sample.tokens.any() and share < 1:
        return sample_pairs(corpus, 4 * share, most_items)
    user = np.unique(sample.keys, return_inverse=True)[1]
    return sample.take(np.argsort(user << 32 | sample.items))
