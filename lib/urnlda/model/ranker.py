"""A learnt ranking as it is stored, and the choice between it and the fixed mix."""

from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from pydantic import BaseModel, model_validator

from urnlda.kernels.features import FEATURES
from urnlda.kernels.fold_in import Histories
from urnlda.kernels.forest import LEAVES, SPLITS, Forest
from urnlda.kernels.recommend import Forests
from urnlda.kernels.shortlist import Candidates, Mix, Users
from urnlda.model.days import PairDays
from urnlda.settings import RecommendSettings

SHORTLIST = 100
FACTS = ("popularity", "sales_2", "sales_7", "sales_30", "trend", "repeat_share")
"""Of each item. A ranking that knows no times has the first alone."""
_MOSTLY = 0.9
_NEGLIGIBLE, _NEGLIGIBLE_IF_LEARNT = 0.02, 0.15


class Trees(BaseModel):
    """`Forest`, with each of its arrays flat."""

    features: list[int]
    thresholds: list[float]
    leaves: list[float]

    @classmethod
    def of(cls, forest: Forest) -> Self:
        return cls(**{name: each.ravel().tolist() for name, each in forest._asdict().items()})

    @property
    def forest(self) -> Forest:
        return Forest(
            np.array(self.features, np.int32).reshape(-1, SPLITS),
            np.array(self.thresholds, np.float32).reshape(-1, SPLITS),
            np.array(self.leaves, np.float32).reshape(-1, LEAVES),
        )


class Ranker(BaseModel):
    inputs: list[str]
    """What the trees' features stand for."""
    last_day: int | None
    """The day that ages count from, if it was learnt from times."""
    new: Trees
    repeats: Trees
    without_repeats: bool
    with_repeats: bool
    """Whether it beat the fixed mix at lists of each kind."""

    @model_validator(mode="after")
    def _is_safe_to_walk(self) -> Self:
        if self.inputs != inputs_of(self.last_day is not None):
            raise ValueError("its inputs are not those of this format")
        for features, thresholds, leaves in self.forests:
            is_in_range = ((features >= 0) & (features < len(self.inputs))).all()
            if not (is_in_range and len(features) == len(thresholds) == len(leaves)):
                raise ValueError("its trees are not whole")
        return self

    @cached_property
    def forests(self) -> Forests:
        return Forests(self.new.forest, self.repeats.forest)


def inputs_of(has_times: bool) -> list[str]:
    return [*FEATURES, *(FACTS if has_times else FACTS[:1])]


class Ranking(NamedTuple):
    """How lists are made."""

    mix: Mix
    forests: Forests | None = None
    last_day: int | None = None

    @classmethod
    def fixed(cls, settings: RecommendSettings) -> "Ranking":
        return cls(Mix(settings.count, *settings.weights, settings.allow_repeats, _NEGLIGIBLE))

    @classmethod
    def of(cls, settings: RecommendSettings, ranker: Ranker | None) -> "Ranking":
        fixed = cls.fixed(settings)
        if settings.is_fixed or not ranker:
            return fixed
        is_better = ranker.with_repeats if settings.allow_repeats else ranker.without_repeats
        return fixed.learnt(ranker.forests, ranker.last_day) if is_better else fixed

    def learnt(self, forests: Forests | None, last_day: int | None) -> "Ranking":
        mix = self.mix._replace(shortlist=SHORTLIST, negligible=_NEGLIGIBLE_IF_LEARNT)
        return Ranking(mix, forests, last_day)

    def among(self, candidates: Candidates) -> "Ranking":
        """The trees have seen no item without events, so a shelf of those goes by the fixed mix."""
        is_unsold = candidates.popularity_discount[candidates.is_allowed] == 1
        is_narrow = 2 * len(is_unsold) < len(candidates.is_allowed)
        if is_narrow and is_unsold.sum() > _MOSTLY * len(is_unsold):
            return Ranking(self.mix._replace(shortlist=0, negligible=_NEGLIGIBLE))
        return self

    def timed(self, users: Users, days: PairDays) -> Users:
        """`users`, with the ages of `days` if this ranking knows times."""
        if self.last_day is None:
            return users
        ages = days.ages(users.histories.starts, self.last_day)
        return users._replace(age_starts=days.starts, ages=ages)


def some_users(users: Users, first: int, end: int) -> Users:
    starts = users.histories.starts[first : end + 1]
    own = slice(starts[0], starts[-1])
    known = Histories(starts - starts[0], users.histories.rows[own], users.histories.amounts[own])
    unwanted, aged = (
        users.unwanted_starts[first : end + 1],
        users.age_starts[own.start : own.stop + 1],
    )
    return Users(known, unwanted, users.unwanted, aged, users.ages)
