"""What `--rules` say of each item, as a model keeps it."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel, PositiveInt

from urnlda.dataflow.frames import list_lengths
from urnlda.kernels.arrays import BoolArray
from urnlda.kernels.caps import Caps
from urnlda.kernels.keys import starts_of

_RULE_COLUMNS = "is_banned", "is_private", "capped_groups", "is_unchecked"


class StoredRules(BaseModel):
    """The small part of a model's rules, in `_model/model.json`."""

    caps: list[PositiveInt] = []
    """The count of each `[[at_most]]`. Group g is capped by the one at g modulo their number."""
    private_topics: list[int] = []
    """The topics that are mostly of private or banned items. No list or row names them."""
    values: dict[str, bool] | None = None
    """Each value that a rule names, and whether an item had it. None if that is not known."""
    filled_columns: list[str] = []
    """The columns in which a blank is a gap, and not a plain no. Later runs keep to that."""
    marks_unchecked: bool = True

    @property
    def columns(self) -> tuple[str, ...]:
        """The columns of `_model/items` that hold the rest of the rules."""
        return _RULE_COLUMNS if self.marks_unchecked else _RULE_COLUMNS[:-1]


class ItemRules(NamedTuple):
    """Which items are never offered, never a reason, or in a group with a cap."""

    is_banned: BoolArray  # (items,)
    is_private: BoolArray  # (items,) whether it is never a reason, as no banned item is
    caps: Caps
    counts: list[int]  # as `StoredRules.caps`
    is_unchecked: BoolArray  # (items,) whether it is banned only since the catalogue lacks it

    def columns(self, first: int, end: int) -> dict[str, pa.Array]:
        """Return `StoredRules.columns` for a range of items."""
        groups = pa.LargeListArray.from_arrays(self.caps.starts, self.caps.groups)
        whole = (
            pa.array(self.is_banned),
            pa.array(self.is_private),
            groups,
            pa.array(self.is_unchecked),
        )
        some = np.arange(first, end)
        return {name: each.take(some) for name, each in zip(_RULE_COLUMNS, whole, strict=True)}

    @classmethod
    def from_columns(cls, columns: Mapping[str, pa.Array], stored: StoredRules) -> "ItemRules":
        banned, private, groups = (columns[name] for name in _RULE_COLUMNS[:-1])
        numbers = pc.list_flatten(groups).to_numpy().astype(np.int32)
        caps = Caps.of(starts_of(list_lengths(groups)), numbers, stored.caps)
        unchecked = np.array(columns.get("is_unchecked", np.zeros(len(banned))), bool)
        return cls(np.array(banned, bool), np.array(private, bool), caps, stored.caps, unchecked)
