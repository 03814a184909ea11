"""The graphs' edges by the items' numbers, in the same ranges of items as the model."""

import functools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from urnlda.corpus.tokens import Corpus
from urnlda.dataflow.blocks import Blocks, Runner
from urnlda.errors import InputError
from urnlda.inputs.edges import EdgeRows, check_edges
from urnlda.inputs.faults import KEPT, Origin, Rows, Tally, describe, stop_if_unreadable
from urnlda.inputs.sources import Source
from urnlda.kernels.arrays import BoolArray, Float64Array, Int64Array
from urnlda.model.catalogue import Catalogue
from urnlda.model.item_blocks import partition_by_range
from urnlda.model.item_levels import ItemLevels
from urnlda.settings import Settings
from urnlda.values.ids import exact_places, is_listed


def run_starts(*keys: np.ndarray) -> Int64Array:
    """Return where each run of equal keys begins."""
    return np.flatnonzero(np.any([np.diff(key, prepend=-1) != 0 for key in keys], axis=0))


class Edges(NamedTuple):
    """Edges between items, as arrays of (edges,). `src` takes evidence from `dst`."""

    graph: np.ndarray  # These three are int64 once `joined`, and may be narrower before.
    src: np.ndarray
    dst: np.ndarray
    weight: Float64Array

    @classmethod
    def joined(cls, pieces: Iterable["Edges"]) -> "Edges":
        none = np.empty(0, np.int64)
        return cls._make(
            map(np.concatenate, zip((none, none, none, none / 1), *pieces, strict=True))
        )

    def take(self, chosen: np.ndarray) -> "Edges":
        return Edges._make(each[chosen] for each in self)

    def distinct(self) -> "Edges":
        """Return the distinct edges, by src, graph and dst.

        Of repeated edges, the heaviest counts.
        """
        if not len(self.src):
            return self
        rows = self.src * (self.graph.max() + 1) + self.graph
        ordered = self.take(pc.sort_indices(pa.array(rows << 30 | self.dst)).to_numpy())
        firsts = run_starts(ordered.src, ordered.graph, ordered.dst)
        return ordered.take(firsts)._replace(weight=np.maximum.reduceat(ordered.weight, firsts))


@dataclass
class _EdgeTotals:
    tally: Tally
    is_covered: BoolArray  # (items,) whether the item has an edge
    cold_keys: pa.Array

    def __add__(self, other: "_EdgeTotals") -> "_EdgeTotals":
        cold = pa.concat_arrays([self.cold_keys, other.cold_keys]).unique()
        return _EdgeTotals(self.tally + other.tally, self.is_covered | other.is_covered, cold)


class _Chunk(NamedTuple):
    edges: EdgeRows
    totals: _EdgeTotals


class Graph(NamedTuple):
    chunks: list[Blocks[_Chunk]]  # for each graph
    tally: Tally
    digests: list[int]
    is_covered: BoolArray
    cold_keys: pa.Array  # rising: the ids that have edges and no tokens, and are not excluded
    columns: Sequence[str] = ()  # of the catalogue, if the run made the graph from those

    @property
    def observed_rows(self) -> int:
        """The edges that have tokens at both ends."""
        return self.tally.reasons[KEPT] - self.tally.counts["cold"]


def read_graph(
    sources: Sequence[Source],
    catalogue: Catalogue,
    excluded: pa.Array | None,
    levels: ItemLevels | None,
    settings: Settings,
) -> Graph:
    shared = sources[0].chunks.runner.share((catalogue, levels))

    def check(origin: Origin, rows: Rows) -> _Chunk:
        edges, tally = check_edges(rows, origin, *shared.value, settings)
        is_covered = np.zeros(len(shared.value[0].tokens), bool)
        is_covered[edges.src[edges.src >= 0]] = True
        return _Chunk(edges, _EdgeTotals(tally, is_covered, edges.cold_keys))

    chunks: list[Blocks[_Chunk]] = []
    totals: list[_EdgeTotals] = []
    for source in sources:
        chunks.append(source.scan(functools.partial(check, source.origin)).cached())
        totals.append(chunks[-1].map(lambda chunk: chunk.totals).reduce(_EdgeTotals.__add__))
        stop_if_unreadable(source.origin, totals[-1].tally, settings.csv)
        _require_match(source.origin.name, totals[-1].tally, catalogue)
    summed = sum(totals[1:], totals[0])
    cold = summed.cold_keys.unique().sort()
    if excluded is not None:
        cold = cold.filter(~is_listed(cold, excluded, catalogue.id_type))
    digests = [each.tally.digest for each in totals]
    return Graph(chunks, summed.tally, digests, summed.is_covered, cold)


def _require_match(name: str, tally: Tally, catalogue: Catalogue) -> None:
    if tally.reasons[KEPT] or tally.counts["matched"]:
        return
    if "unmatched" not in tally.examples:
        raise InputError(
            f"{name} has no usable edges ({describe(tally.dropped) or 'it has no rows'}). "
            "Check its columns, or leave out --edges."
        )
    raise InputError(
        f"No item in {name} is in the events. The graph has ids like "
        f"{tally.examples['unmatched'][0]!r}, and the events have ids like "
        f"{catalogue.keys[0].as_py()!r}. Give both the same ids, or check --item-col."
    )


def without_personal_items(
    graph: Graph, corpus: Corpus, of_excluded_users: pa.Array, public: Sequence[pa.Array]
) -> Graph:
    """Keep the graph from bringing back what may be one user's own words, unless it is `public`.

    Where most of the graph's items with events are such, it was made from a log and not from a
    catalogue. Its other items may then be those of one user too, from outside the window.
    """
    cold, kind = graph.cold_keys, corpus.catalogue.id_type
    is_personal = is_listed(cold, corpus.personal, kind)
    is_barred = is_personal | is_listed(cold, of_excluded_users, kind)
    is_barred |= is_personal.sum() > graph.is_covered.sum()
    for listed in public:
        is_barred &= ~is_listed(cold, listed, kind)
    return graph._replace(cold_keys=cold.filter(~is_barred))


def with_cold_items(catalogue: Catalogue, graph: Graph | None) -> Catalogue:
    """Add to the catalogue the items that only the graph has."""
    if graph is None:
        return catalogue
    tokens = np.append(catalogue.tokens, np.zeros(len(graph.cold_keys), np.int64))
    return Catalogue(pa.concat_arrays([catalogue.keys, graph.cold_keys]), catalogue.id_type, tokens)


def edges_between(graph: Graph, items: Int64Array) -> Edges:
    """Collect in the driver the edges that have one of `items` at both ends."""
    is_wanted = graph.chunks[0].runner.share(
        np.bincount(items, minlength=len(graph.is_covered)) > 0
    )

    def between(chunk: _Chunk) -> Edges:
        src, dst, weight = chunk.edges[:3]
        is_kept = (src >= 0) & is_wanted.value[src.clip(0)] & is_wanted.value[dst]
        return Edges(np.zeros(len(src), np.int64), src, dst, weight).take(is_kept)

    return Edges.joined(
        edges._replace(graph=edges.graph + number)
        for number, chunks in enumerate(graph.chunks)
        for edges in chunks.map(between).collect()
    )


def edge_blocks(graph: Graph, bounds: Int64Array, home: Runner) -> Blocks[Edges]:
    """Return the distinct edges from each range of `with_cold_items`."""
    cold, observed = home.share(graph.cold_keys), len(graph.is_covered)

    def partitioned(number: int) -> Blocks[Edges]:
        def partition(rows: EdgeRows) -> Iterator[tuple[int, Edges]]:
            found = exact_places(rows.cold_keys, cold.value)
            src = rows.src.copy()
            src[src < 0] = np.where(found < 0, -1, found + observed)[-1 - src[src < 0]]
            edges = Edges(np.full(len(src), number, np.int16), src, rows.dst, rows.weight)
            edges = edges.take(src >= 0)
            return ((to, edges.take(own)) for to, own in partition_by_range(edges.src, bounds))

        rows = graph.chunks[number].map(lambda chunk: chunk.edges).on(home)
        return rows.exchange(partition, len(bounds) - 1, lambda _, got: Edges.joined(got))

    first, *others = map(partitioned, range(len(graph.chunks)))
    return first.map(lambda *each: Edges.joined(each).distinct(), *others).cached()
