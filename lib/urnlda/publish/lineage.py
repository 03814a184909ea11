"""Topic ids that last: which of this run's topics carry on which of the previous run's."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from urnlda.kernels.arrays import Int64Array
from urnlda.model.rankings import TopLists, unit_rows

_TOPICS_AT_ONCE = 500
_LINKS_PER_TOPIC = 50


class Link(NamedTuple):
    """A row of `topic_lineage`."""

    topic_id: int | None
    previous_topic_id: int | None
    similarity: float | None
    change: str


class Named(NamedTuple):
    """An earlier run's topics."""

    lists: TopLists
    ids: Sequence[int]


class Lineage(NamedTuple):
    topic_ids: Int64Array  # (topics,) by position
    links: list[Link]


def _similar_pairs(now: TopLists, before: TopLists, least: float) -> list[tuple[float, int, int]]:
    """(cosine, position now, position before), from the most similar."""
    items = np.union1d(now.items, before.items)
    left, right = (_with_empty(unit_rows(each, items)) for each in (now, before))
    pairs = []
    for first in range(0, left.shape[0], _TOPICS_AT_ONCE):
        cosines = (left[first : first + _TOPICS_AT_ONCE] @ right.T).toarray().round(9).clip(max=1)
        for topic, row in enumerate(cosines, first):
            close = np.flatnonzero(row >= least)
            # Among equals, such as empty topics, the nearest in position come first.
            best = close[np.lexsort((abs(close - topic), -row[close]))][:_LINKS_PER_TOPIC]
            pairs += [(float(row[other]), topic, int(other)) for other in best]
    return sorted(pairs, key=lambda pair: (-pair[0], *pair[1:]))


def _with_empty(rows: sparse.csr_array) -> sparse.csr_array:
    """One more column, in which the topics that list no item are alike."""
    is_empty = sparse.csr_array((np.diff(rows.indptr) == 0).astype(float)[:, None])
    return sparse.hstack([rows, is_empty], format="csr")


def _carry(
    pairs: list[tuple[float, int, int]], old_ids: Sequence[int], ids: Int64Array
) -> list[tuple[float, int]]:
    """Fill in `ids`, closest pair first. Returns the cosine and position of each that was."""
    given, filled = set(), []
    for cosine, topic, other in pairs:
        if ids[topic] < 0 and other not in given:
            ids[topic] = old_ids[other]
            given.add(other)
            filled.append((cosine, topic))
    return filled


def trace(
    now: TopLists, before: Named | None, replaced: Named | None, next_id: int, least: float
) -> Lineage:
    """All lists number their items alike.

    A new topic takes the id that it had in the run that this one replaces, or else one from
    `next_id` on.
    """
    pairs = _similar_pairs(now, before.lists, least) if before else []
    before_ids = before.ids if before else []
    ids, links = np.full(len(now.starts) - 1, -1), []
    for cosine, topic in _carry(pairs, before_ids, ids):
        links.append(Link(int(ids[topic]), int(ids[topic]), cosine, "kept"))
    new, carried = np.flatnonzero(ids < 0), set(ids.tolist())
    if replaced:
        taken = set(before_ids)
        offers = _similar_pairs(now, replaced.lists, least)
        _carry([pair for pair in offers if replaced.ids[pair[2]] not in taken], replaced.ids, ids)
    ids[ids < 0] = next_id + np.arange((ids < 0).sum())
    # Reversed, so that the most similar link of each topic is the one that stays.
    splits = {
        topic: Link(int(ids[topic]), before_ids[other], cosine, "split")
        for cosine, topic, other in reversed(pairs)
    }
    merges = {
        other: Link(int(ids[topic]), before_ids[other], cosine, "merged")
        for cosine, topic, other in reversed(pairs)
    }
    links += [
        splits.get(topic, Link(int(ids[topic]), None, None, "born")) for topic in new.tolist()
    ]
    links += [
        merges.get(other, Link(None, old_id, None, "retired"))
        for other, old_id in enumerate(before_ids)
        if old_id not in carried
    ]
    return Lineage(ids, links)
