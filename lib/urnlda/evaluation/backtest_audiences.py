"""How many later buyers the audiences would have reached, beside the most active users."""

import math
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from scipy import sparse

from urnlda.audiences.best_users import Contestants, Quota, best_users
from urnlda.audiences.scores import BARRED, AudienceScorer, by_user, recency, with_topic_rows
from urnlda.chance import is_beyond_chance
from urnlda.corpus.numbered import NumberedPairs
from urnlda.corpus.pairs import Pairs
from urnlda.dataflow.blocks import Blocks
from urnlda.dataflow.frames import plain
from urnlda.kernels.arrays import Int64Array
from urnlda.model.item_blocks import ModelRows
from urnlda.stored.blocked_model import BlockedModel
from urnlda.values.ids import exact_places, hashes, id_texts

ACTIVITY_HALF_LIFE = 60  # days

_Block = tuple[tuple[NumberedPairs, ModelRows], Pairs]


class AudienceOutcome(NamedTuple):
    """The buyers that each way of choosing users found."""

    names: list[str]  # (audiences,)
    found: Int64Array  # (2, audiences) by urnlda, and among the most active
    error: float  # the standard error of the gap between the two totals
    size: int
    keep_buyers: bool

    def figures(self) -> dict[str, Any]:
        ours, theirs = self.found.sum(axis=1).tolist()
        return {
            "size": self.size,
            "buyers_found": {"urnlda": ours, "most_active": theirs},
            "ratio": ours / theirs if theirs else None,
            "gap_standard_error": self.error,
            "by_audience": {
                name: {"urnlda": own, "most_active": other}
                for name, (own, other) in zip(self.names, self.found.T.tolist(), strict=True)
            },
        }

    def verdict(self) -> str:
        """Say in a sentence which way found more buyers, if either clearly did."""
        ours, theirs = self.found.sum(axis=1).tolist()
        buyers = "buyers" if self.keep_buyers else "first-time buyers"
        opening = f"With {self.size:,} users in each audience,"
        if not ours + theirs:
            return f"{opening} neither urnlda nor the most active users had any {buyers}."
        if not is_beyond_chance(abs(ours - theirs), self.error):
            result = "the two are level within chance"
        else:
            result = "urnlda won" if ours > theirs else "the most active users won"
        return (
            f"{opening} urnlda found {ours:,} {buyers}, against {theirs:,} among the most active "
            f"users: {result}."
        )


def audience_outcome(
    model: BlockedModel,
    scorer: AudienceScorer,
    past: Blocks[Pairs],
    future: Blocks[Pairs],
    size: int,
) -> AudienceOutcome:
    """Score the audiences against `future`, whose users are partitioned as those of `past`."""
    shared, count, parts = past.runner.share(scorer), len(scorer.audiences.ids), len(past)
    blocks = with_topic_rows(past, model).map(lambda *both: both, future)
    quota = Quota(2 * count, size, scorer.user_type)
    chosen = best_users(blocks, lambda block: _both_ways(block, shared.value), quota)
    buyers = chosen.map(lambda rows: rows.filter(rows["mark"])).cached()
    found = buyers.map(lambda rows: np.bincount(rows["audience"].to_numpy(), minlength=2 * count))

    def leads(rows: pa.Table) -> Iterator[tuple[int, Int64Array]]:
        users = (hashes(id_texts(plain(rows["user_id"]))) >> np.uint64(1)).astype(np.int64)
        both = np.column_stack([users, np.where(rows["audience"].to_numpy() < count, 1, -1)])
        return ((part, both[users % parts == part]) for part in range(parts))

    # One user's large order can count in many audiences, so chance is measured by user.
    variance = buyers.exchange(leads, parts, _squared_leads).reduce(int.__add__)
    names, totals = id_texts(scorer.audiences.ids).to_pylist(), found.reduce(np.add)
    return AudienceOutcome(
        names, totals.reshape(2, count), math.sqrt(variance), size, scorer.keep_buyers
    )


def _both_ways(block: _Block, scorer: AudienceScorer) -> Iterator[Contestants]:
    """Score each audience by the model and then by activity, and mark the later buyers."""
    (numbered, rows), later = block
    past, audiences = numbered.pairs, scorer.audiences
    activity = by_user(past, recency(past, scorer.last_day, ACTIVITY_HALF_LIFE))
    taken = audiences.taken_by(later, later.amounts > 0)
    nothing = sparse.csr_matrix((1, taken.shape[1]), dtype=taken.dtype)  # for the place -1
    taken = sparse.vstack([taken, nothing], "csr")[exact_places(past.user_keys, later.user_keys)]
    for some, ids, scores in scorer.slices(numbered, rows):
        plain_scores = np.where(scores == BARRED, BARRED, activity[some, None])
        buys = audiences.buyers(taken[some])
        yield Contestants(ids, np.hstack([scores, plain_scores]), np.hstack([buys, buys]))


def _squared_leads(_: int, pieces: Iterable[Int64Array]) -> int:
    users, leads = np.concatenate([np.empty((0, 2), np.int64), *pieces]).T
    return int(np.square(np.bincount(np.unique(users, return_inverse=True)[1], leads)).sum())
