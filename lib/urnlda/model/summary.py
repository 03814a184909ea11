"""The part of a model that is small: a few numbers for each topic."""

from datetime import datetime
from functools import cached_property
from typing import Annotated, Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel, Field, PositiveInt, ValidationError, model_validator

from urnlda.contracts import FORMAT_VERSION
from urnlda.kernels.fold_in import LEADING, TopicArrays, largest
from urnlda.model.stored import MODEL, ReadBytes, damaged, read_document
from urnlda.settings import EventSettings, RecommendSettings

_OPTIONAL_RULES = ("event_col", "types", "partition_col")


class Summary(BaseModel):
    """`_model/model.json`. The lists are by a topic's position, and ids rise with position."""

    format_version: int = FORMAT_VERSION
    run_id: str
    events: EventSettings
    recommend: RecommendSettings
    end: datetime | None
    """The moment that decay counts from."""
    items: PositiveInt
    """Rows of `_model/items`: the training items, then those known through the graph alone."""
    beta: float
    topic_ids: list[Annotated[int, Field(ge=0, lt=2**31)]] = Field(min_length=1)
    alpha: list[float]
    scale: list[float]
    floor: list[float]
    share: list[float]

    @model_validator(mode="after")
    def _one_value_per_topic(self) -> Self:
        lists = (self.topic_ids, self.alpha, self.scale, self.floor, self.share)
        if len({len(values) for values in lists}) > 1:
            raise ValueError("its lists differ in length")
        return self

    @cached_property
    def arrays(self) -> TopicArrays:
        columns = (np.array(values) for values in (self.alpha, self.scale, self.floor))
        return TopicArrays._make((*columns, self.beta))

    def document(self) -> dict[str, Any]:
        """Without the rules that it does not use, which an older reader of this format refuses."""
        unused = {name for name in _OPTIONAL_RULES if not getattr(self.events, name)}
        return self.model_dump(mode="json", exclude={"events": unused})

    def fallback(self) -> dict[int, float]:
        """The profile of a user of whom nothing is known: the largest topics and their shares."""
        return {self.topic_ids[k]: self.share[k] for k in largest(np.array(self.share), LEADING)}


def require_in_range(table: pa.Table, summary: Summary, path: str) -> None:
    """Of some rows of `_model/items`. The kernels trust their lists, and would crash on these."""
    limits = {
        ("topics", "counts"): len(summary.alpha),
        ("graph_items", "graph_weights"): summary.items,
        ("cooccurrence_items", "cooccurrence_weights"): summary.items,
    }
    for (name, paired), limit in limits.items():
        if name in table.column_names:
            numbers, weights = pc.list_flatten(table[name]), pc.list_flatten(table[paired])
            low, high = (each or 0 for each in pc.min_max(numbers).as_py().values())
            if low < 0 or high >= limit or numbers.null_count or len(numbers) != len(weights):
                raise damaged(path, f"its {name} do not fit {MODEL}")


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
