"""`_model/items`: one row for each item that the model knows."""

import math

from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from urnlda.corpus.titles import with_titles
from urnlda.corpus.tokens import Corpus, sample_of_users
from urnlda.graph.cold import neighbour_mix, with_item_ids
from urnlda.graph.matching import Graph
from urnlda.graph.related import cooccurrence_neighbours, graph_neighbours
from urnlda.model.summary import NEIGHBOUR_COLUMNS
from urnlda.settings import RecommendSettings

_COLUMNS = ("item", "item_id", "item_key", "title", "tokens", "topics", "counts")
_MOST_COPIES = 8
_TOKENS_WORTH_A_COPY = 1_000_000


def with_cold_items(
    observed: DataFrame, count: int, edges: DataFrame, excluded: DataFrame | None
) -> DataFrame:
    """Number the items of `Graph.cold` after the `count` observed ones, with 0 tokens."""
    edges = with_item_ids(edges, observed.schema["item_id"].dataType.simpleString())
    if excluded is not None:
        edges = edges.join(excluded, "item_key", "left_anti")
    order = Window.partitionBy(F.isnull("item_key")).orderBy("item_key")
    numbers = {"item": F.row_number().over(order) + (count - 1), "tokens": F.lit(0).cast("bigint")}
    return observed.unionByName(neighbour_mix(edges, observed).withColumns(numbers))


def _usable_edges(graph: Graph, items: DataFrame) -> DataFrame:
    """graph, src, dst, weight"""
    edges = graph.observed.select("graph", "src", "dst", "weight")
    if not graph.cold_rows:
        return edges
    keyed = with_item_ids(graph.cold, items.schema["item_id"].dataType.simpleString())
    cold = keyed.join(items.select("item_key", "item"), "item_key")
    return edges.union(cold.select("graph", "item", "dst", "weight"))


def with_neighbours(
    items: DataFrame, corpus: Corpus, graph: Graph | None, settings: RecommendSettings
) -> DataFrame:
    """Add NEIGHBOUR_COLUMNS."""
    if count := settings.neighbours:
        pairs = sample_of_users(corpus, settings.max_tokens, "recommend.max_tokens")
        size = min(corpus.sizes.total_tokens, settings.max_tokens)
        cores = items.sparkSession.sparkContext.defaultParallelism
        tasks = min(cores, _MOST_COPIES, math.ceil(size / _TOKENS_WORTH_A_COPY))
        lists = [cooccurrence_neighbours(pairs, tasks, count)]
        if graph:
            edges = _usable_edges(graph, items)
            lists.append(graph_neighbours(edges, items.select("item", "tokens"), count))
        for each in lists:
            items = items.join(each, "item", "left")
    filled = {}
    for name in NEIGHBOUR_COLUMNS:
        none = F.array().cast("array<int>" if name.endswith("items") else "array<float>")
        filled[name] = F.coalesce(name, none) if name in items.columns else none
    return items.withColumns(filled)


def model_items(items: DataFrame, titles: list[DataFrame]) -> DataFrame:
    return with_titles(items, titles).select(*_COLUMNS, *NEIGHBOUR_COLUMNS)
