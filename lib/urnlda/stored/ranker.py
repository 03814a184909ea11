"""A learnt ranking as `_model/model.json` holds it."""

from collections.abc import Sequence
from functools import cached_property
from typing import Literal, Self

import numpy as np
from pydantic import BaseModel, model_validator

from urnlda.kernels.best_items import Forests
from urnlda.kernels.features import FEATURES
from urnlda.kernels.forest import LEAVES, SPLITS, Forest

FACTS = ("popularity", "sales_2", "sales_7", "sales_30", "trend", "repeat_share")
"""What a ranking may know of each item. One that knows no times has the first alone."""
SalesFact = Literal["sales_2", "sales_7"]


class Trees(BaseModel):
    """A `Forest` with flat arrays. Its features are places in `Ranker.inputs`."""

    features: list[int]
    thresholds: list[float]
    leaves: list[float]

    @classmethod
    def of(cls, forest: Forest) -> Self:
        return cls(**{name: each.ravel().tolist() for name, each in forest._asdict().items()})

    def forest(self, rows: Sequence[int]) -> Forest:
        """Lay the trees out for the kernel, which has input `n` in the row `rows[n]`."""
        return Forest(
            np.array(rows, np.int32)[self.features].reshape(-1, SPLITS),
            np.array(self.thresholds, np.float32).reshape(-1, SPLITS),
            np.array(self.leaves, np.float32).reshape(-1, LEAVES),
        )

    def is_whole(self, inputs: int) -> bool:
        trees = len(self.leaves) / LEAVES
        is_even = (
            trees.is_integer() and len(self.features) == len(self.thresholds) == trees * SPLITS
        )
        return is_even and all(0 <= each < inputs for each in self.features)


class Ranker(BaseModel):
    inputs: list[str]
    """The name of each feature or fact that the trees may ask for."""
    last_day: int | None
    """The day that ages count from, if it was learnt from times."""
    new: Trees
    repeats: Trees
    without_repeats: bool
    with_repeats: bool
    """Whether it beat the fixed mix at lists of each kind."""

    @model_validator(mode="after")
    def _is_safe_to_walk(self) -> Self:
        if self.facts[:1] != [FACTS[0]] or not set(self.facts) <= set(FACTS):
            raise ValueError("it has inputs that this urnlda does not know")
        if not all(each.is_whole(len(self.inputs)) for each in (self.new, self.repeats)):
            raise ValueError("its trees are not whole")
        return self

    @property
    def facts(self) -> list[str]:
        """The inputs that are columns of `_model/items`."""
        return [name for name in self.inputs if name not in FEATURES]

    @cached_property
    def forests(self) -> Forests:
        rows = list(map([*FEATURES, *self.facts].index, self.inputs))
        return Forests(self.new.forest(rows), self.repeats.forest(rows))


class Trial(BaseModel):
    """Recall@20, on users whom the ranking was not learnt from."""

    users: int
    learnt: float
    fixed: float
    standard_error: float
    """Of the difference."""


class Challenge(BaseModel):
    """The recall of another way to choose items, and that of the usual way, on held-out days."""

    users: int
    recall: float
    rival_recall: float
    standard_error: float
    """Of the difference."""
    is_won: bool


class BestSellers(BaseModel):
    """How recent best sellers did against the run's own lists."""

    fact: SalesFact
    """The one that they are ordered by."""
    challenges: dict[str, Challenge]
    """By the kind of list."""

    def have_won(self, *, allow_repeats: bool) -> bool:
        return self.challenges["all_items" if allow_repeats else "new_items"].is_won


class RankingTest(BaseModel):
    """The last test of a learnt ranking against the fixed mix, which later warm runs may go by."""

    run_id: str
    tokens: int
    """How many that run had."""
    last_day: int | None
    runs_since: int = 0
    held_out_days: int | None
    """None for a random split."""
    trials: dict[str, Trial]
    """By the kind of list. There are none if the log was too small to learn trees from."""
    trees_run_id: str
    """The run that learnt the trees."""
    best_sellers: BestSellers | None = None
    recent_rows: Challenge | None = None
    """These two need a split by time."""

    @property
    def sales_fact(self) -> SalesFact | None:
        """The fact that orders the best sellers, if they have won at any kind of list."""
        best = self.best_sellers
        return best.fact if best and any(each.is_won for each in best.challenges.values()) else None
