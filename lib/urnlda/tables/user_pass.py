"""The one pass over the blocks of users, which writes their tables and adds up what they tell."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import pyarrow as pa

from urnlda.corpus.numbered import NumberedPairs, number_pairs
from urnlda.corpus.pairs import Pairs
from urnlda.dataflow.blocks import Blocks, TableRows, add_totals
from urnlda.evaluation.withheld import Measurer, Measures
from urnlda.kernels.arrays import BoolArray
from urnlda.model.catalogue import Catalogue
from urnlda.model.item_blocks import ModelRows
from urnlda.recommend.candidates import CandidateList
from urnlda.recommend.recommender import Recency, Recommender, UserHistories
from urnlda.recommend.row_maker import RowMaker
from urnlda.settings import Settings
from urnlda.stored.blocked_model import BlockedModel
from urnlda.stored.summary import Summary
from urnlda.tables.spec import tables_from
from urnlda.tables.user_tables import USER_TABLES, UserSlice
from urnlda.topics.activity import Periods, TopicActivity, profile_details
from urnlda.values.ids import typed_ids

log = logging.getLogger(__name__)


_ROWS_PER_SLICE = 2_000_000


class Destination(NamedTuple):
    """Where the users' tables go, and the run and job that write them."""

    folder: str
    run_id: str
    job: str
    user_type: pa.DataType


@dataclass
class UserTotals:
    """What the pass over the users adds up, block by block."""

    tables: frozenset[str] = frozenset()
    profiles: int = 0
    fallback_profiles: int = 0
    activity: TopicActivity | None = None
    measures: Measures | None = None

    def __add__(self, other: "UserTotals") -> "UserTotals":
        return UserTotals(
            self.tables | other.tables,
            self.profiles + other.profiles,
            self.fallback_profiles + other.fallback_profiles,
            add_totals(self.activity, other.activity),
            add_totals(self.measures, other.measures),
        )


class _Scorer(NamedTuple):
    """What every block needs, beside the model's rows of its own items."""

    summary: Summary
    catalogue: Catalogue
    recommender: Recommender
    row_maker: RowMaker | None
    settings: Settings
    to: Destination
    periods: Periods | None
    measurer: Measurer | None
    recency: Recency | None  # None for a log without times


def write_user_tables(
    pairs: Blocks[Pairs],
    model: BlockedModel,
    is_allowed: BoolArray,
    settings: Settings,
    to: Destination,
    periods: Periods | None = None,
    measurer: Measurer | None = None,
    *,
    has_times: bool,
) -> UserTotals:
    """Write the users' tables. `periods` asks for trends, and `measurer` for the model's scores."""
    summary, recommends = model.summary, settings.recommend.count > 0
    candidates = CandidateList.of_model(model, is_allowed & recommends, settings.recommend.novelty)
    recommender = Recommender.of(summary, candidates, settings.recommend, settings.events)
    scorer = pairs.runner.share(
        _Scorer(
            summary,
            model.catalogue,
            recommender,
            RowMaker.of(model, is_allowed, recommender.cap) if settings.recommend.rows else None,
            settings,
            to,
            periods,
            measurer,
            Recency.of(summary, settings.topics.recent_half_life_days) if has_times else None,
        )
    )
    numbered = pairs.map(lambda block: number_pairs(block, scorer.value.catalogue))
    items = model.items if recommends else model.items.without_neighbours()
    with_rows = items.beside(numbered, lambda block: block.items)
    totals: UserTotals = with_rows.write(to.folder, lambda both: _slices(*both, scorer.value))
    users, fallbacks = totals.profiles, totals.fallback_profiles
    log.info(f"  Profiles for {users:,} users, of whom {fallbacks:,} have no known item.")
    return totals


def _slices(block: NumberedPairs, rows: ModelRows, scorer: _Scorer) -> Iterator[TableRows]:
    summary, catalogue, recommender, row_maker, settings, to, periods, measurer, recency = scorer
    per_profile, wanted = settings.topics.per_profile, settings.recommend
    users, item_ids, pairs = UserHistories.of_block(block, rows), catalogue.ids(), block.pairs
    user_ids, values = typed_ids(pairs.user_keys, to.user_type), pairs.values
    values = None if values is None else values[block.places[pairs.amounts[block.places] > 0]]
    per_user = wanted.count, wanted.rows * wanted.row_items, per_profile, len(summary.themes), 20
    step = _ROWS_PER_SLICE // max(per_user)
    for first in range(0, max(len(user_ids), 1), step):
        some, ids = users.between(first, first + step), user_ids.slice(first, step)
        own_values = (
            None if values is None else values[users.liked.starts[first] :][: len(some.liked.rows)]
        )
        recent = some.recent_amounts(recency) if recency else None
        details = profile_details(some, own_values, summary, periods, recent, per_profile)
        found = recommender.recommend(some, rows, leading=per_profile, details=details)
        home = row_maker.rows(some, rows, wanted, recent) if row_maker else None
        scored = UserSlice(ids, some, found, details, recommender, summary, item_ids, home)
        tables = tables_from(USER_TABLES, scored, to.run_id, to.job)
        activity, fallbacks = (
            TopicActivity.of(found, details, some, summary),
            int((some.sizes == 0).sum()),
        )
        yield tables, UserTotals(frozenset(tables), len(ids), fallbacks, activity)
    if measurer:
        yield {}, UserTotals(measures=measurer.measure(block, rows))
