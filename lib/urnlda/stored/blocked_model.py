"""A whole model, as a job holds it: its summary, its catalogue and its blocks of items."""

from typing import NamedTuple

import pyarrow as pa

from urnlda.kernels.arrays import BoolArray
from urnlda.kernels.shortlist import NeighbourRows
from urnlda.model.catalogue import Catalogue
from urnlda.model.item_blocks import NO_FACTS, ItemFacts, ModelBlocks
from urnlda.model.item_levels import ItemLevels
from urnlda.model.item_rules import ItemRules
from urnlda.stored.summary import Summary


class BlockedModel(NamedTuple):
    """A whole model, as a job holds it."""

    summary: Summary
    catalogue: Catalogue
    titles: pa.Array  # (items,) null where there is none
    items: ModelBlocks
    facts: ItemFacts = NO_FACTS  # the summary's `fact_columns`
    levels: ItemLevels | None = None
    rules: ItemRules | None = None
    is_candidate: BoolArray | None = None  # (items,) by the `--candidates` of the model's own run
    similar: NeighbourRows | None = None  # only for serving, and only if the model has them

    def published(self) -> "BlockedModel":
        """Turn a model that was read, with its topics as they were trained, into the published."""
        return self._replace(items=self.items.merged(self.summary.merged_into))

    def allowed(self, candidates: pa.Array | None, excluded: pa.Array | None = None) -> BoolArray:
        """Tell for each item whether it may be recommended, by the rules and by these lists."""
        is_allowed = self.catalogue.allowed(candidates, excluded)
        return is_allowed & ~self.rules.is_banned if self.rules else is_allowed

    @property
    def own_allowed(self) -> BoolArray:
        """What may be recommended by the rules, and by the candidates of the model's own run."""
        is_allowed = self.allowed(None)
        return is_allowed if self.is_candidate is None else is_allowed & self.is_candidate
