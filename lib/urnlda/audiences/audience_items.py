"""Each audience's items, matched with those of a model."""

import logging
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from urnlda.corpus.pairs import Pairs
from urnlda.errors import InputError
from urnlda.inputs.targets import TargetList
from urnlda.kernels.arrays import BoolArray
from urnlda.kernels.keys import owners
from urnlda.model.catalogue import Catalogue
from urnlda.model.item_levels import ItemLevels
from urnlda.model.item_rules import ItemRules
from urnlda.notices import warn
from urnlda.values.ids import places, typed_ids

log = logging.getLogger(__name__)

_MOST_NAMED = 20


class AudienceItems(NamedTuple):
    """The audiences that have an item which the model knows, in the order of their ids' texts."""

    ids: pa.Array  # (audiences,) in the type that the targets gave them
    known: sparse.csr_matrix  # (the model's items, audiences) 1 where the audience has the item
    item_keys: pa.Array  # (listed items,) known or not, since a buyer of either is a buyer
    item_type: pa.DataType
    listed: sparse.csr_matrix  # (listed items, audiences)
    unknown_items: int
    banned_items: int
    left_out: list[str]  # the audiences with no item that is known and allowed

    def taken_by(self, pairs: Pairs, counts: BoolArray | None = None) -> sparse.csr_matrix:
        """Return (users, listed items), with 1 for each pair, or for each that `counts`."""
        item = places(pairs.item_keys, self.item_keys, self.item_type)[pairs.items]
        keep = (item >= 0) if counts is None else (item >= 0) & counts
        shape = len(pairs.user_keys), len(self.item_keys)
        return _marks(owners(pairs.starts)[keep], item[keep], shape)

    def buyers(self, taken: sparse.csr_matrix) -> BoolArray:
        """Turn rows of `taken_by` into (users, audiences): whether the user has any item of it."""
        return (taken @ self.listed).toarray() > 0


def match_targets(
    targets: TargetList, catalogue: Catalogue, levels: ItemLevels | None, rules: ItemRules | None
) -> AudienceItems:
    """Find the targets' items in a model, and say in the log which it lacks or bans."""
    keys = levels.applied_to(targets.item_keys) if levels else targets.item_keys
    numbers = catalogue.numbers(keys)
    is_known = numbers >= 0
    if not is_known.any():
        raise InputError(
            f"The model knows none of the items in {targets.name}. They have ids like "
            f"{keys[0].as_py()!r}, and the model has ids like {catalogue.keys[0].as_py()!r}. "
            "Give --targets the events' item ids. For a new item, train with --edges that have it."
        )
    spelt = pc.coalesce(catalogue.keys.take(pa.array(numbers, mask=~is_known)), keys)
    items, audiences = spelt.dictionary_encode(), targets.audience_keys.dictionary_encode()
    item, audience = items.indices.to_numpy(), audiences.indices.to_numpy()
    count = len(audiences.dictionary)
    is_offered = is_known & ~rules.is_banned[numbers] if rules else is_known
    if not is_offered.any():
        raise InputError(
            f"The model's rules ban every item that it knows in {targets.name}, so none gets an "
            "audience. Give other --targets."
        )
    is_served = np.bincount(audience[is_offered], minlength=count) > 0
    known = _marks(numbers[is_offered], audience[is_offered], (len(catalogue.keys), count))
    found = AudienceItems(
        typed_ids(audiences.dictionary.filter(is_served), targets.tally.id_type("audience_id")),
        known[:, is_served],
        items.dictionary,
        catalogue.id_type,
        _marks(item, audience, (len(items.dictionary), count))[:, is_served],
        len(np.unique(item[~is_known])),
        len(np.unique(item[is_known & ~is_offered])),
        audiences.dictionary.filter(~is_served).to_pylist(),
    )
    log.info(
        f"Targets: {count:,} audiences and {len(found.item_keys):,} items, of which the model "
        f"does not know {found.unknown_items:,} and bans {found.banned_items:,}."
    )
    if left_out := found.left_out:
        more = f" and {len(left_out) - _MOST_NAMED:,} more" if left_out[_MOST_NAMED:] else ""
        warn(
            "  These audiences get no users, since their items are all unknown or banned: "
            f"{', '.join(map(repr, left_out[:_MOST_NAMED]))}{more}. For an unknown item, check its "
            "id, or train with --edges that have it."
        )
    return found


def _marks(rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]) -> sparse.csr_matrix:
    return sparse.csr_matrix((np.ones(len(rows), np.int64), (rows, columns)), shape).sign()
