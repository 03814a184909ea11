"""`_model/items`: one row for each item that the model knows."""

from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from urnlda.corpus.titles import with_titles
from urnlda.graph.cold import neighbour_mix, with_item_ids

COLUMNS = ("item", "item_id", "item_key", "title", "tokens", "topics", "counts")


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


def model_items(items: DataFrame, titles: list[DataFrame]) -> DataFrame:
    return with_titles(items, titles).select(*COLUMNS)
