"""What a model keeps of its run's settings, in types that change only with the format.

A setting may be renamed, or get another default or range, and old models still open: only the
conversions, here and in `Summary`, have to follow.
"""

from datetime import datetime
from typing import Self

from pydantic import BaseModel


class _Stored(BaseModel):
    @classmethod
    def of(cls, settings: BaseModel) -> Self:
        return cls.model_validate(settings.model_dump())


class StoredEventSettings(_Stored):
    """How the model's run read its log. Nothing here belongs to one night's input but `until`."""

    user_col: str
    item_col: str
    time_col: str | None
    weight_col: str | None
    rating_col: str | None
    liked_from: float | None
    event_col: str | None
    types: dict[str, float]
    until: datetime | None
    timezone: str
    date_order: str | None
    order_col: str | None
    item_separator: str | None
    time_format: str | None
    returns: str
    repeats: str
    half_life_days: float | None
    max_tokens_per_user: int
    min_users_per_item: int | None
    trust_ids: bool


class StoredRecommendSettings(_Stored):
    """How the model's run made its lists."""

    count: int
    rows: int
    row_items: int
    novelty: float
    allow_repeats: bool
    graph_weight: float | None
    cooccurrence_weight: float | None
    neighbours: int
    similar: int
    max_tokens: int
