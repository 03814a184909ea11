"""What makes the rows of home pages, for `train`, `score` and `load`."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from urnlda.kernels.arrays import BoolArray, Float32Array, Float64Array
from urnlda.kernels.fold_in import TopicArrays
from urnlda.kernels.home_rows import HomeRows, RowLists, home_rows
from urnlda.kernels.keys import owners
from urnlda.model.item_blocks import ItemFacts, ModelRows
from urnlda.recommend.recommender import UserHistories
from urnlda.recommend.similar import TopicItems, TypicalItemQuery
from urnlda.settings import RecommendSettings
from urnlda.stored.blocked_model import BlockedModel

_DEPTH, _MOST_CELLS = 2000, 4_000_000  # of the typical items: for a topic, and for all
_AT_HOME = 0.1  # the least share of an item's tokens in a topic, for it to be in that topic's row


class RowMaker(NamedTuple):
    topics: TopicArrays
    cap: float  # the most tokens that a user counts for
    lists: RowLists
    follows_recent: bool

    @classmethod
    def of(
        cls, model: BlockedModel, is_allowed: BoolArray, cap: float, rows: ModelRows | None = None
    ) -> "RowMaker":
        """Lay out each topic's typical items. `rows` are the whole model's, if they are at hand."""
        summary, tokens = model.summary, model.catalogue.tokens
        is_topic = summary.is_interest & summary.is_public
        appeal = is_allowed * _in_season(model.facts)
        typical = TypicalItemQuery(
            appeal, is_topic, _AT_HOME, min(_DEPTH, _MOST_CELLS // len(is_topic))
        )
        found = typical.of_blocks(model.items.blocks) if rows is None else typical.of_rows(rows)
        found = _repeated_titles_last(found, model.titles)
        lists = RowLists(*found, summary.theme_of, np.array(summary.share), len(tokens))
        return cls(summary.arrays, cap, lists, summary.rows_follow_recent)

    def rows(
        self,
        users: UserHistories,
        rows: ModelRows,
        settings: RecommendSettings,
        recent: Float64Array | None,
    ) -> HomeRows:
        """Make the users' rows. `recent` are their recent amounts, if their events have times."""
        shape, own = (settings.rows, settings.row_items), (rows.items, rows.topics)
        recent = (
            users.with_lasting_totals(recent)
            if recent is not None and self.follows_recent
            else None
        )
        return home_rows(
            users.as_of(None),
            own,
            self.topics,
            self.cap,
            self.lists,
            shape,
            settings.allow_repeats,
            recent,
        )


def _repeated_titles_last(lists: TopicItems, titles: pa.Array) -> TopicItems:
    """Move an item to the end of its topic's list if an earlier one there has the same title."""
    listed, places = np.unique(lists.items, return_inverse=True)
    spelt = pc.replace_substring_regex(pc.utf8_lower(titles.take(listed)), r"\s+", " ")
    codes = spelt.dictionary_encode().indices.fill_null(-1).to_numpy()[places]
    topics, is_repeat = owners(lists.starts).astype(np.int64), codes >= 0
    is_repeat[np.unique(topics << 32 | (codes + 1), return_index=True)[1]] = False
    return lists._replace(items=lists.items[np.lexsort((is_repeat, topics))])


def _in_season(facts: ItemFacts) -> Float32Array | np.float32:
    """Return how each item's recent sales compare with those of the whole log, if that is known."""
    return facts["sales_30"] / facts["popularity"] if "sales_30" in facts else np.float32(1)
