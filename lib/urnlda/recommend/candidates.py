"""What may be recommended, laid out once for all users."""

import logging
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from urnlda.errors import InputError
from urnlda.kernels.arrays import BoolArray, Float32Array, Int64Array
from urnlda.kernels.caps import NO_CAPS
from urnlda.kernels.fold_in import TopicArrays
from urnlda.kernels.keys import starts_of
from urnlda.kernels.shortlist import MOST_BOOST, Candidates
from urnlda.model.catalogue import Catalogue
from urnlda.model.item_blocks import NO_FACTS, ItemFacts
from urnlda.model.item_rules import ItemRules
from urnlda.model.top_lists import ListedCells, TopLists, lists_from_blocks, top_lists
from urnlda.stored.blocked_model import BlockedModel

log = logging.getLogger(__name__)


_CANDIDATE_CELLS = 4_000_000
_POPULAR_CANDIDATES = 50_000
_LEAST_BOOST = 0.4
_DISCOUNT_POWER = 0.2  # A rare item says more of a user than a best seller does.
_MOSTLY = 0.9


class ItemStats(NamedTuple):
    """What is known of every item. Each array is of (items,), by the model's numbers."""

    id_ranks: np.ndarray
    tokens: Int64Array
    is_allowed: BoolArray
    facts: ItemFacts = NO_FACTS
    rules: ItemRules | None = None
    novelty: float = 0.0  # as the setting
    sales_fact: str | None = None  # that orders the best sellers, if it is not the usual one

    @classmethod
    def of(cls, model: BlockedModel, is_allowed: BoolArray, novelty: float) -> "ItemStats":
        catalogue = model.catalogue
        return cls(
            catalogue.id_ranks(),
            catalogue.tokens,
            is_allowed,
            model.facts,
            model.rules,
            novelty,
            model.summary.sales_fact,
        )


class CandidateList(NamedTuple):
    arrays: Candidates
    is_mostly_unsold: bool  # as the function of that name

    @classmethod
    def of_model(
        cls, model: BlockedModel, is_allowed: BoolArray, novelty: float = 0.0
    ) -> "CandidateList":
        topics = model.summary.arrays
        lists = TopLists(
            np.zeros(len(topics.alpha) + 1, np.int64), np.empty(0, np.int64), np.empty(0)
        )
        if is_allowed.any():
            lists = lists_from_blocks(model.items.blocks, topics, _depth(topics), is_allowed)
        stats = ItemStats.of(model, is_allowed, novelty)
        return cls.of_lists(lists, stats, topics, model.summary.is_shown)

    @classmethod
    def of_cells(
        cls, allowed: ListedCells, stats: ItemStats, topics: TopicArrays, is_shown: BoolArray
    ) -> "CandidateList":
        """Lay out the candidates from the allowed items' cells, for a model in this process."""
        return cls.of_lists(top_lists(allowed, topics, _depth(topics)), stats, topics, is_shown)

    @classmethod
    def of_lists(
        cls,
        lists: TopLists,
        stats: ItemStats,
        topics: TopicArrays,
        is_shown: BoolArray | None = None,
    ) -> "CandidateList":
        """Lay out the candidates from each topic's best allowed items.

        A hidden topic offers nothing.
        """
        lengths, facts = np.diff(lists.starts), stats.facts
        is_shown = np.ones(len(lengths), bool) if is_shown is None else is_shown
        is_kept = np.repeat(is_shown, lengths)
        sales, boosts = stats.tokens / stats.tokens.sum(), np.empty(0, np.float32)
        if "trend" in facts:
            sales = facts[stats.sales_fact or "sales_7"].astype(float)
            boosts = np.sqrt(np.sqrt(facts["trend"])).clip(_LEAST_BOOST, MOST_BOOST)
        popular = _most_popular(sales, stats.is_allowed, stats.id_ranks)
        arrays = Candidates(
            starts_of(lengths * is_shown),
            lists.items[is_kept].astype(np.int32),
            (lists.probabilities - np.repeat(topics.floor, lengths))[is_kept].astype(np.float32),
            stats.is_allowed,
            stats.id_ranks.astype(np.int32),
            (stats.tokens.clip(1) ** -_DISCOUNT_POWER).astype(np.float32),
            popular.astype(np.int32),
            sales[popular],
            np.column_stack(list(facts.values())) if facts else np.empty((0, 0), np.float32),
            boosts,
            _novelty(stats),
            stats.rules.is_private if stats.rules else np.empty(0, bool),
            stats.rules.caps if stats.rules else NO_CAPS,
        )
        return cls(arrays, is_mostly_unsold(stats.tokens, stats.is_allowed))

    def by_sales(self, sales: np.ndarray) -> "CandidateList":
        """Order the best sellers by other shares of the sales."""
        popular = _most_popular(sales, self.arrays.is_allowed, self.arrays.id_ranks)
        arrays = self.arrays._replace(
            popular=popular.astype(np.int32), popularity=sales[popular].astype(float)
        )
        return self._replace(arrays=arrays)


def is_mostly_unsold(tokens: Int64Array, is_allowed: BoolArray) -> bool:
    """Tell whether the allowed items are a narrow list, nearly all of which are new."""
    is_unsold = tokens[is_allowed] <= 1
    return bool(2 * len(is_unsold) < len(tokens) and is_unsold.sum() > _MOSTLY * len(is_unsold))


def _novelty(stats: ItemStats) -> Float32Array:
    """Return the root of what each item's score is multiplied by.

    Items that sell less than the mean are all about alike, so that none wins by rarity alone.
    """
    if not stats.novelty:
        return np.empty(0, np.float32)
    mean = stats.tokens.sum() / np.count_nonzero(stats.tokens)
    return ((1 + stats.tokens / mean) ** (-stats.novelty / 2)).astype(np.float32)


def _depth(topics: TopicArrays) -> int:
    return _CANDIDATE_CELLS // len(topics.alpha)


def _most_popular(sales: np.ndarray, is_allowed: BoolArray, id_ranks: np.ndarray) -> Int64Array:
    """List the allowed best sellers. Only those that can place are sorted, to spare memory."""
    least = min(np.sort(sales[is_allowed])[-_POPULAR_CANDIDATES:], default=0)
    some = np.flatnonzero(is_allowed & (sales >= least))
    return some[np.lexsort((id_ranks[some], -sales[some]))[:_POPULAR_CANDIDATES]]


def require_known(candidates: pa.Array | None, catalogue: Catalogue) -> None:
    """Refuse a candidate list that has none of the model's items."""
    if candidates is None:
        return
    if not (known := catalogue.allowed(candidates, None).sum()):
        theirs, ours = (pc.min(each).as_py() for each in (candidates, catalogue.keys))
        found = "There are none" if theirs is None else f"They have ids like {theirs!r}"
        raise InputError(
            f"The model knows none of the candidates. {found}, and the model has ids like "
            f"{ours!r}. Give both the same ids, or leave out --candidates."
        )
    log.info(f"Candidates: the model knows {known:,}.")
