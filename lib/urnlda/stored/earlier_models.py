"""The models of earlier runs, which a run starts from and takes its topic ids from."""

from typing import NamedTuple

import numpy as np

from urnlda.kernels.arrays import Int64Array
from urnlda.model.catalogue import Catalogue
from urnlda.stored.blocked_model import BlockedModel
from urnlda.stored.summary import Summary

LEAST_OVERLAP = 0.5
"""The share of a run's tokens whose items a model must know, to be worth starting from."""


class EarlierModel(NamedTuple):
    trained: BlockedModel  # with its topics as they were trained
    numbers: Int64Array  # (its items,) this run's number for each, or -1
    overlap: float  # the share of this run's tokens whose item it knows
    identity: str  # as `StoredRun.identity`
    has_same_input: bool
    is_found_again: bool  # whether a cold start of this run would repeat its sweeps exactly
    has_same_settings: bool = False  # of the model and the graph, which both have or both lack
    may_name_a_user: bool = False  # whether its names may come from items that this run bars

    @property
    def summary(self) -> Summary:
        return self.trained.summary


class EarlierModels(NamedTuple):
    start: EarlierModel | None = None  # for a warm start
    before: EarlierModel | None = None  # whose topic ids carry on
    replaced: EarlierModel | None = None  # that of the run which this one replaces
    later: EarlierModel | None = None  # for a backfill, the one whose ids the curation file has
    next_topic_id: int = 0
    next_theme_id: int = 0

    @property
    def with_ids(self) -> list[EarlierModel]:
        """The models whose topic ids this run's topics may take, from the first choice."""
        return [each for each in (self.before, self.replaced, self.later) if each]


def matched_numbers(earlier: Catalogue, catalogue: Catalogue) -> Int64Array:
    """Return the number in `catalogue` of each item that `earlier` trained on, or else -1."""
    found = np.where(earlier.tokens > 0, catalogue.numbers(earlier.keys), -1)
    # The earlier model may have had both spellings of an id, of which the catalogue has one.
    is_first = np.zeros(len(found), bool)
    is_first[np.unique(found, return_index=True)[1]] = True
    return np.where(is_first, found, -1)
