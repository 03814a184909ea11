"""What the gate measures of a run's input, on a sample of users of bounded size."""

import math
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from scipy import sparse

from urnlda.corpus.sample import Sample, sample_pairs
from urnlda.corpus.tokens import Corpus
from urnlda.gate.day_sums import DaySums, sum_days, to_store
from urnlda.graph.matching import Edges, Graph
from urnlda.inputs.events import Calendar
from urnlda.kernels.arrays import Float64Array, Int64Array
from urnlda.kernels.keys import fractions, mixed
from urnlda.model.catalogue import Catalogue
from urnlda.stored.manifest import Estimate, Figures, Returning, Variety

_SAMPLED_PAIRS = 300_000
_LEAST_RECENT_EVENTS, _GROWTH = 50, 1.4
_RECENT_DAYS, _LEAST_RETURNING = 14, 20
_LINKED_ITEMS, _SAMPLED_EDGES = 1000, 5000


class SampledInput(NamedTuple):
    """What the gate holds of a run's input."""

    pairs: Sample
    share: float  # of the users
    catalogue: Catalogue
    titles: pa.Array
    calendar: Calendar | None
    day_sums: DaySums


def sample_input(
    corpus: Corpus, catalogue: Catalogue, titles: pa.Array, calendar: Calendar | None
) -> SampledInput:
    share = min(_SAMPLED_PAIRS / corpus.counts["pairs"], 1.0)
    sums = sum_days(corpus.pairs, calendar.last_day) if calendar else {}
    return SampledInput(sample_pairs(corpus, share), share, catalogue, titles, calendar, sums)


def figures_of(sampled: SampledInput, graph: Graph | None, candidates: pa.Array | None) -> Figures:
    """Measure what later runs are compared with. None of it tells of a single user."""
    figures: Figures = {}
    if sampled.calendar:
        figures["day_sums"] = to_store(sampled.day_sums)
        if variety := _recent_variety(sampled, sampled.calendar.last_day):
            figures["recent_variety"] = variety
        if returning := _returning_users(sampled.pairs, sampled.calendar.last_day):
            figures["returning_users"] = returning
    if graph:
        figures["graph_fits"] = _graph_fits(sampled.pairs, graph)
    if candidates is not None:
        figures["candidates"] = int(sampled.catalogue.allowed(candidates, None).sum())
    return figures


def advantage(
    own: Float64Array, chance: Float64Array, margin: float = 0.0, repeats: int = 0
) -> Estimate:
    """Estimate the share of true matches, from each match's score and that of a random one.

    It is 1 if a match always scores higher, and 0 if it does so half of the time. Ties have no say,
    but for the `repeats`, in which the random match was the true one.
    """
    wins, losses = int((own > chance + margin).sum()), int((chance > own + margin).sum())
    count = max(wins + losses + repeats, 1)
    return {"value": round((wins - losses) / count, 4), "standard_error": round(count**-0.5, 4)}


def shuffled(count: int) -> Int64Array:
    """Return a fixed random order of `count` places."""
    return np.argsort(mixed(np.arange(count, dtype=np.uint64), 2))


def _recent_variety(sampled: SampledInput, last_day: int) -> Variety | None:
    """Find the run of newest events that has fewest items, against as many events before it."""
    pairs = sampled.pairs
    items, days = np.repeat(pairs.items, pairs.days.counts), pairs.days.days
    draws = fractions(
        mixed(mixed(np.repeat(pairs.keys, pairs.days.counts), items), days.astype(int))
    )
    some = np.flatnonzero((days <= last_day) & (draws * len(days) < _SAMPLED_PAIRS))
    items = items[some[np.argsort(draws[some] - days[some])]]
    found, count = [], _LEAST_RECENT_EVENTS
    while 2 * count <= len(items):
        found.append((count, *(len(np.unique(items[at : at + count])) for at in (0, count))))
        count = math.ceil(count * _GROWTH)
    if not found:
        return None
    count, now, before = min(found, key=lambda each: each[1] / each[2])
    leader = sampled.catalogue.keys[int(np.bincount(items[:count]).argmax())].as_py()
    return {"events": count, "items": now, "items_before": before, "leading_item": leader[:100]}


def _returning_users(pairs: Sample, last_day: int) -> Returning | None:
    """Find the run of newest days on which fewest users came back, against as many days before.

    The earlier count is expected, so that a wave of new users is no fault. It is scaled down for
    quiet days, which have both fewer users and fewer events.
    """
    is_dated = pairs.days.days <= last_day
    days, day = np.unique(pairs.days.days[is_dated], return_inverse=True)
    events = np.bincount(day)
    visits = np.unique(np.repeat(pairs.users, pairs.days.counts)[is_dated] << 32 | day)
    user, day = visits >> 32, visits & 0xFFFFFFFF
    last_visit = np.where(np.diff(user, prepend=-1) == 0, np.roll(day, 1), -1)

    def users_between(start: int, end: int) -> tuple[int, int]:
        before = last_visit[(day >= start) & (day < end) & (last_visit < start)]
        return len(before), int((before >= 0).sum())

    found: list[Returning] = []
    for count in range(1, min(_RECENT_DAYS, len(days) // 2) + 1):
        start = len(days) - count
        users, returning = users_between(start, len(days))
        earlier_users, earlier_returning = users_between(start - count, start)
        by_events = events[start:].sum() / events[start - count : start].sum()
        expected = int(earlier_returning * min(max(users / earlier_users, by_events), 1))
        if expected >= _LEAST_RETURNING:
            found.append({"days": count, "users": returning, "expected": expected})
    return min(found, key=lambda each: each["users"] / each["expected"], default=None)


def _graph_fits(pairs: Sample, graph: Graph) -> list[Estimate]:
    """Measure for each graph whether linked items share more users than others do."""
    items = len(graph.is_covered)
    users_of = sparse.csr_array(
        (np.ones(len(pairs.items)), (pairs.items, pairs.users)),
        (items, pairs.users.max(initial=0) + 1),
    )
    sizes = np.diff(users_of.indptr).clip(1)

    def cosines(src: Int64Array, dst: Int64Array) -> Float64Array:
        return np.asarray((users_of[src] * users_of[dst]).sum(axis=1) / np.sqrt(sizes[dst]))

    def fit(edges: Edges) -> Estimate:
        others = edges.dst[shuffled(len(edges.dst))]
        own, chance = cosines(edges.src, edges.dst), cosines(edges.src, others)
        return advantage(own, chance, repeats=int((others == edges.dst).sum()))

    return [fit(each) for each in _sampled_edges(graph)]


def _sampled_edges(graph: Graph) -> list[Edges]:
    """Sample each graph's edges from the most frequent items, whose users say most."""
    expected = graph.observed_rows * min(_LINKED_ITEMS / len(graph.is_covered), 1)
    share = _SAMPLED_EDGES * len(graph.chunks) / max(expected, 1)

    def sample(src: np.ndarray, dst: np.ndarray) -> Edges:
        some = np.flatnonzero((src >= 0) & (src < _LINKED_ITEMS))
        src, dst = src[some].astype(np.int64), dst[some].astype(np.int64)
        edges = Edges(np.zeros_like(src), src, dst, np.ones(len(src)))
        return edges.take(fractions(mixed(src.astype(np.uint64), dst)) < share)

    return [
        Edges.joined(chunks.map(lambda chunk: sample(*chunk.edges[:2])).collect()).distinct()
        for chunks in graph.chunks
    ]
