"""The `user_topics` and `recommendations` tables, from one pass over the blocks of users."""

import logging
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from urnlda.corpus.numbered import Numbered, number_pairs
from urnlda.corpus.pairs import Pairs
from urnlda.dataflow.blocks import Blocks, Written, add_totals
from urnlda.errors import InputError
from urnlda.kernels.arrays import BoolArray
from urnlda.kernels.fold_in import Histories
from urnlda.kernels.keys import group_sums, starts_of
from urnlda.kernels.recommend import SOURCES, Candidates, Recommendations, Users, recommend
from urnlda.model.amounts import AMOUNT_UNIT
from urnlda.model.catalogue import Catalogue
from urnlda.model.ids import typed_ids
from urnlda.model.item_blocks import BlockedModel, ModelRows
from urnlda.model.rankings import (
    ItemStats,
    TopLists,
    candidate_depth,
    lists_from_blocks,
    make_candidates,
    mix_of,
)
from urnlda.model.summary import Summary
from urnlda.model.tables import labels, published_table

log = logging.getLogger(__name__)

_ROWS_PER_SLICE = 2_000_000

Measure = Callable[[Numbered, ModelRows], Any]
"""More to learn from a block in the same pass, as something that `+` adds up."""


@dataclass
class Scored:
    counts: Counter[str]  # profiles and fallback_profiles
    measures: Any = None

    def __add__(self, other: "Scored") -> "Scored":
        return Scored(self.counts + other.counts, add_totals(self.measures, other.measures))

    def metrics(self) -> Any:
        return {name: self.counts[name] for name in ("profiles", "fallback_profiles")}


class _Scorer(NamedTuple):
    """What every block needs, beside the rows of its own items."""

    summary: Summary
    catalogue: Catalogue
    candidates: Candidates
    user_type: pa.DataType
    run_id: str


def require_known(candidates: pa.Array | None, catalogue: Catalogue) -> None:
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


def candidates_of(model: BlockedModel, is_allowed: BoolArray) -> Candidates:
    arrays, catalogue = model.summary.arrays, model.catalogue
    lists = TopLists(np.zeros(len(arrays.alpha) + 1, np.int64), np.empty(0, np.int64), np.empty(0))
    if is_allowed.any():
        lists = lists_from_blocks(model.items.blocks, arrays, candidate_depth(arrays), is_allowed)
    return make_candidates(
        lists, ItemStats(catalogue.id_ranks(), catalogue.tokens, is_allowed), arrays
    )


def write_user_tables(
    pairs: Blocks[Pairs],
    user_type: pa.DataType,
    model: BlockedModel,
    is_allowed: BoolArray,
    folder: str,
    run_id: str,
    measure: Measure | None = None,
) -> Scored:
    recommends = model.summary.recommend.count > 0
    candidates = candidates_of(model, is_allowed & recommends)
    scorer = pairs.runner.share(
        _Scorer(model.summary, model.catalogue, candidates, user_type, run_id)
    )

    def tables(beside: tuple[Numbered, ModelRows]) -> Iterator[Written]:
        yield from _scored_slices(*beside, scorer.value)
        yield {}, Scored(Counter(), measure(*beside) if measure else None)

    numbered = pairs.map(lambda block: number_pairs(block, scorer.value.catalogue))
    items = model.items if recommends else model.items.without_neighbours()
    scored: Scored = items.beside(numbered, lambda block: block.items).write(folder, tables)
    users, fallbacks = scored.counts["profiles"], scored.counts["fallback_profiles"]
    log.info(f"  Profiles for {users:,} users, of whom {fallbacks:,} have no known item.")
    return scored


def _users(block: Numbered, rows: ModelRows) -> Users:
    amounts = block.pairs.amounts[block.places]
    is_unwanted = amounts == 0
    return Users(
        block.histories(amounts / AMOUNT_UNIT, rows.items),
        starts_of(group_sums(is_unwanted, block.starts)),
        block.items[block.rows[is_unwanted]],
    )


def _some_users(users: Users, first: int, end: int) -> Users:
    starts, rows, amounts = users.histories
    starts = starts[first : end + 1]
    own = slice(starts[0], starts[-1])
    known = Histories(starts - starts[0], rows[own], amounts[own])
    return Users(known, users.unwanted_starts[first : end + 1], users.unwanted)


def _scored_slices(block: Numbered, rows: ModelRows, scorer: _Scorer) -> Iterator[Written]:
    summary, users = scorer.summary, _users(block, rows)
    cap, mix = float(summary.events.max_tokens_per_user), mix_of(summary.recommend)
    user_ids, item_ids = typed_ids(block.pairs.user_keys, scorer.user_type), scorer.catalogue.ids()
    step = _ROWS_PER_SLICE // max(mix.length, 20)
    for first in range(0, max(len(user_ids), 1), step):
        some, ids = _some_users(users, first, first + step), user_ids.slice(first, step)
        found = recommend(some, rows, summary.arrays, cap, scorer.candidates, mix)
        sizes = np.diff(some.histories.starts)
        columns = {"user_topics": _profile_columns(found, ids, sizes, summary)}
        if mix.length:
            columns["recommendations"] = _recommendation_columns(found, ids, item_ids, summary)
        tables = {
            name: published_table(name, scorer.run_id, each) for name, each in columns.items()
        }
        yield tables, Scored(Counter(profiles=len(ids), fallback_profiles=int((sizes == 0).sum())))


def _profile_columns(
    found: Recommendations, user_ids: pa.Array, sizes: np.ndarray, summary: Summary
) -> dict[str, Any]:
    topics, weights = np.array(summary.topic_ids, np.int32)[found.topics], found.weights
    fallback, (users, leading) = summary.fallback(), topics.shape
    topics[sizes == 0], weights[sizes == 0] = list(fallback), list(fallback.values())
    user = np.repeat(np.arange(users), leading)
    return {
        "user_id": user_ids.take(user),
        "topic_id": topics.ravel(),
        "weight": weights.ravel(),
        "rank": np.tile(np.arange(1, leading + 1, dtype=np.int32), users),
        "n_items": sizes.astype(np.int32)[user],
        "source": labels(("model", "fallback"), (sizes == 0)[user]),
    }


def _recommendation_columns(
    found: Recommendations, user_ids: pa.Array, item_ids: pa.Array, summary: Summary
) -> dict[str, Any]:
    is_filled = found.items >= 0
    (user, place), sources = np.nonzero(is_filled), found.sources[is_filled]
    topics = np.array(summary.topic_ids, np.int32)[found.leaders[is_filled]]
    return {
        "user_id": user_ids.take(user),
        "item_id": item_ids.take(found.items[is_filled]),
        "score": found.scores[is_filled],
        "rank": (place + 1).astype(np.int32),
        "source": labels(SOURCES, sources),
        "topic_id": pa.array(topics, mask=sources != SOURCES.index("topic")),
    }
