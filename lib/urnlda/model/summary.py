"""The part of a model that is small: a few numbers for each topic."""

from datetime import datetime
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel, ValidationError, model_validator

from urnlda.contracts import FORMAT_VERSION
from urnlda.kernels.arrays import Float32Array, Int32Array, Int64Array
from urnlda.kernels.fold_in import LEADING, ItemRows, TopicArrays, largest
from urnlda.kernels.recommend import NeighbourRows, no_neighbours
from urnlda.model.stored import MODEL, ReadBytes, damaged, read_document
from urnlda.settings import EventSettings, RecommendSettings

NEIGHBOUR_COLUMNS = ("graph_items", "graph_weights", "cooccurrence_items", "cooccurrence_weights")


class Summary(BaseModel):
    """`_model/model.json`. The lists are by a topic's position, and ids rise with position."""

    format_version: int = FORMAT_VERSION
    run_id: str
    events: EventSettings
    recommend: RecommendSettings
    end: datetime | None
    """The moment that decay counts from."""
    items: int
    """Rows of `_model/items`: the training items, then those known through the graph alone."""
    beta: float
    topic_ids: list[int]
    alpha: list[float]
    scale: list[float]
    floor: list[float]
    share: list[float]

    @model_validator(mode="after")
    def _one_value_a_topic(self) -> Self:
        lists = (self.topic_ids, self.alpha, self.scale, self.floor, self.share)
        if len({len(values) for values in lists}) > 1:
            raise ValueError("its lists differ in length")
        return self

    @cached_property
    def arrays(self) -> TopicArrays:
        columns = (np.array(values) for values in (self.alpha, self.scale, self.floor))
        return TopicArrays._make((*columns, self.beta))

    def fallback(self) -> dict[int, float]:
        """The profile of a user of whom nothing is known: the largest topics and their shares."""
        return {self.topic_ids[k]: self.share[k] for k in largest(np.array(self.share), LEADING)}


def read_summary(read: ReadBytes, run: str) -> Summary:
    path = f"{run}/{MODEL}"
    document = read_document(read, path)
    if document is None:
        raise damaged(run, f"it has no {MODEL}")
    try:
        return Summary.model_validate(document)
    except ValidationError as error:
        first = error.errors()[0]
        raise damaged(path, f"{'.'.join(map(str, first['loc']))} {first['msg']}") from None


def _flat(table: pa.Table, whole: str, real: str) -> tuple[Int64Array, Int32Array, Float32Array]:
    lengths = pc.list_value_length(table[whole]).to_numpy()
    return (
        np.append(0, np.cumsum(lengths, dtype=np.int64)),
        pc.list_flatten(table[whole]).to_numpy().astype(np.int32),
        pc.list_flatten(table[real]).to_numpy().astype(np.float32),
    )


def item_rows(table: pa.Table) -> ItemRows:
    """The `topics` and `counts` lists of `_model/items` as flat arrays."""
    return ItemRows(*_flat(table, "topics", "counts"))


def neighbour_rows(table: pa.Table) -> tuple[NeighbourRows, NeighbourRows]:
    """The items' neighbours in the graph and by co-occurrence, or none if they were not read."""
    if NEIGHBOUR_COLUMNS[0] not in table.column_names:
        return no_neighbours(len(table)), no_neighbours(len(table))
    graph, shared = NEIGHBOUR_COLUMNS[:2], NEIGHBOUR_COLUMNS[2:]
    return NeighbourRows(*_flat(table, *graph)), NeighbourRows(*_flat(table, *shared))
