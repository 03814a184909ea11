"""The part of a model that is small: a few numbers for each topic."""

from datetime import datetime
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa
from pydantic import BaseModel, ValidationError, model_validator

from urnlda.contracts import FORMAT_VERSION
from urnlda.kernels.fold_in import LEADING, ItemRows, TopicArrays, largest
from urnlda.model.stored import MODEL, ReadBytes, damaged, read_document
from urnlda.settings import EventSettings


class Summary(BaseModel):
    """`_model/model.json`. The lists are by a topic's position, and ids rise with position."""

    format_version: int = FORMAT_VERSION
    run_id: str
    events: EventSettings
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


def item_rows(table: pa.Table) -> ItemRows:
    """The `topics` and `counts` lists of `_model/items` as flat arrays."""
    topics, counts = (table[name].combine_chunks() for name in ("topics", "counts"))
    starts = topics.offsets.to_numpy().astype(np.int64)
    return ItemRows(
        starts - starts[0],
        topics.flatten().to_numpy().astype(np.int32),
        counts.flatten().to_numpy().astype(np.float32),
    )
