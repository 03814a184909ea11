"""The table `audiences`, and the pass over the users that writes it."""

import logging
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from urnlda.audiences.best_users import Contestants, Quota, best_users, ranks
from urnlda.audiences.scores import AudienceScorer, with_topic_rows
from urnlda.corpus.numbered import NumberedPairs
from urnlda.corpus.pairs import Pairs
from urnlda.dataflow.blocks import Blocks, TableRows
from urnlda.dataflow.frames import plain
from urnlda.model.item_blocks import ModelRows
from urnlda.stored.blocked_model import BlockedModel
from urnlda.tables.spec import ID, USER_ID, Column, ColumnValues, table, tables_from

log = logging.getLogger(__name__)


class ChosenUsers(NamedTuple):
    """Some whole audiences."""

    rows: pa.Table  # from `best_users`
    audience_ids: pa.Array  # of all


@table(
    "audiences",
    Column("audience_id", ID, "The audience, as in the targets."),
    USER_ID,
    Column("score", "double", "Orders one audience's users. It is not a probability."),
    Column("rank", "int", "From 1, by falling score, then by user_id."),
    jobs=("audience",),
    holds_user_data=True,
)
def audiences(chosen: ChosenUsers) -> ColumnValues:
    rows = chosen.rows
    return {
        "audience_id": chosen.audience_ids.take(rows["audience"].to_numpy()),
        "user_id": plain(rows["user_id"]),
        "score": rows["score"].to_numpy(),
        "rank": ranks(rows).astype(np.int32),
    }


def write_audiences(
    pairs: Blocks[Pairs],
    model: BlockedModel,
    scorer: AudienceScorer,
    size: int,
    folder: str,
    run_id: str,
) -> int:
    """Write the best `size` users of each audience, and return the number of rows."""
    shared, ids = pairs.runner.share(scorer), scorer.audiences.ids

    def scored(both: tuple[NumberedPairs, ModelRows]) -> Iterator[Contestants]:
        return (Contestants(each.ids, each.scores) for each in shared.value.slices(*both))

    def written(rows: pa.Table) -> list[TableRows]:
        chosen = ChosenUsers(rows, shared.value.audiences.ids)
        return [(tables_from([audiences], chosen, run_id, "audience"), len(rows))]

    quota = Quota(len(ids), size, scorer.user_type)
    count: int = best_users(with_topic_rows(pairs, model), scored, quota).write(folder, written)
    log.info(f"  {len(ids):,} audiences of up to {size:,} users: {count:,} rows.")
    return count
