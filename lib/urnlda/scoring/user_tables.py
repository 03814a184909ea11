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
from urnlda.kernels.keys import group_sums, starts_of
from urnlda.kernels.reasons import SOURCES
from urnlda.kernels.recommend import Asked, Recommendations, recommend
from urnlda.kernels.shortlist import Candidates, Users
from urnlda.model.amounts import AMOUNT_UNIT
from urnlda.model.catalogue import Catalogue
from urnlda.model.days import PairDays
from urnlda.model.ids import typed_ids
from urnlda.model.item_blocks import BlockedModel, ModelRows
from urnlda.model.ranker import Ranking, some_users
from urnlda.model.rankings import (
    ItemStats,
    TopLists,
    candidate_depth,
    lists_from_blocks,
    make_candidates,
)
from urnlda.model.summary import Summary
from urnlda.model.tables import labels, published_table
from urnlda.scoring.audiences import Audiences, Periods

log = logging.getLogger(__name__)

_ROWS_PER_SLICE = 2_000_000

Measure = Callable[[Numbered, ModelRows], Any]
"""More to learn from a block in the same pass, as something that `+` adds up."""


@dataclass
class Scored:
    counts: Counter[str]  # profiles and fallback_profiles
    audiences: Any = None
    measures: Any = None

    def __add__(self, other: "Scored") -> "Scored":
        audiences = add_totals(self.audiences, other.audiences)
        return Scored(
            self.counts + other.counts, audiences, add_totals(self.measures, other.measures)
        )

    def metrics(self) -> Any:
        return {name: self.counts[name] for name in ("profiles", "fallback_profiles")}


class Destination(NamedTuple):
    folder: str
    run_id: str
    user_type: pa.DataType


class _Scorer(NamedTuple):
    """What every block needs, beside the rows of its own items."""

    summary: Summary
    catalogue: Catalogue
    candidates: Candidates
    to: Destination
    periods: Periods | None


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
    stats = ItemStats(catalogue.id_ranks(), catalogue.tokens, is_allowed, model.facts)
    return make_candidates(lists, stats, arrays, model.summary.is_shown)


def write_user_tables(
    pairs: Blocks[Pairs],
    model: BlockedModel,
    is_allowed: BoolArray,
    to: Destination,
    periods: Periods | None = None,
    measure: Measure | None = None,
) -> Scored:
    recommends = model.summary.recommend.count > 0
    candidates = candidates_of(model, is_allowed & recommends)
    scorer = pairs.runner.share(_Scorer(model.summary, model.catalogue, candidates, to, periods))

    def tables(beside: tuple[Numbered, ModelRows]) -> Iterator[Written]:
        yield from _scored_slices(*beside, scorer.value)
        yield {}, Scored(Counter(), measures=measure(*beside) if measure else None)

    numbered = pairs.map(lambda block: number_pairs(block, scorer.value.catalogue))
    items = model.items if recommends else model.items.without_neighbours()
    scored: Scored = items.beside(numbered, lambda block: block.items).write(to.folder, tables)
    users, fallbacks = scored.counts["profiles"], scored.counts["fallback_profiles"]
    log.info(f"  Profiles for {users:,} users, of whom {fallbacks:,} have no known item.")
    return scored


def users_of(block: Numbered, rows: ModelRows) -> tuple[Users, PairDays]:
    """The users with no times, and the days of their pairs."""
    amounts = block.pairs.amounts[block.places]
    is_unwanted = amounts == 0
    users = Users.untimed(block.histories(amounts / AMOUNT_UNIT, rows.items))._replace(
        unwanted_starts=starts_of(group_sums(is_unwanted, block.starts)),
        unwanted=block.items[block.rows[is_unwanted]],
    )
    return users, block.pairs.days.take(block.places[~is_unwanted])


def _scored_slices(block: Numbered, rows: ModelRows, scorer: _Scorer) -> Iterator[Written]:
    summary, (users, days) = scorer.summary, users_of(block, rows)
    ranking = Ranking.of(summary.recommend, summary.ranker).among(scorer.candidates)
    cap = summary.events.max_tokens_per_user
    users, day_starts = ranking.timed(users, days), days.starts
    asked = Asked(summary.is_shown, summary.per_profile, pair_topics=scorer.periods is not None)
    rules = summary.arrays, float(cap), scorer.candidates, ranking.mix, ranking.forests, asked
    user_ids = typed_ids(block.pairs.user_keys, scorer.to.user_type)
    item_ids, topics = scorer.catalogue.ids(), len(summary.alpha)
    step = _ROWS_PER_SLICE // max(ranking.mix.length, summary.per_profile, 20)
    for first in range(0, max(len(user_ids), 1), step):
        some, ids = some_users(users, first, first + step), user_ids.slice(first, step)
        found, sizes = recommend(some, rows, *rules), np.diff(some.histories.starts)
        columns = {"user_topics": _profile_columns(found, ids, sizes, summary)}
        if ranking.mix.length:
            columns["recommendations"] = _recommendation_columns(found, ids, item_ids, summary)
        tables = {name: published_table(name, scorer.to.run_id, columns[name]) for name in columns}
        start, end = users.histories.starts[first] + some.histories.starts[[0, -1]]
        own = PairDays(days.counts[start:end], days.days[day_starts[start] : day_starts[end]])
        audiences = Audiences.of(found, some.histories.starts, own, scorer.periods, topics)
        counts = Counter(profiles=len(ids), fallback_profiles=int((sizes == 0).sum()))
        yield tables, Scored(counts, audiences)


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
    leaders, because = found.leaders[is_filled], found.because[is_filled]
    topics = np.array(summary.topic_ids, np.int32)[leaders]
    return {
        "user_id": user_ids.take(user),
        "item_id": item_ids.take(found.items[is_filled]),
        "score": found.scores[is_filled],
        "rank": (place + 1).astype(np.int32),
        "source": labels(SOURCES, sources),
        "topic_id": pa.array(topics, mask=~summary.gives_topic(sources, leaders)),
        "because_item_id": item_ids.take(pa.array(because, mask=because < 0)),
    }
