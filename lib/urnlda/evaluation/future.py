"""How well lists foresee what their users took next, beside what a shop would try first."""

import math
from collections import Counter
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from urnlda.chance import is_beyond_chance
from urnlda.kernels.arrays import BoolArray, Float64Array, Int64Array
from urnlda.kernels.cells import FIXED_POINT
from urnlda.kernels.keys import owners
from urnlda.values.item_lists import best_cells

LENGTH, TOP_SELLERS = 20, 100
MEASURES = tuple(f"{name}_at_{LENGTH}" for name in ("recall", "precision", "ndcg"))
_DISCOUNTS = 1 / np.log2(np.arange(LENGTH) + 2)
_IN_WORDS = {"urnlda": "urnlda", "best_sellers": "best sellers", "buy_it_again": "buy-it-again"}


class LaterItems(NamedTuple):
    """What some users took after the cut."""

    keys: Int64Array  # user << 32 | item, of the items that the model knows
    sizes: Int64Array  # (users,) with the others


def best_sellers(order: Int64Array, barred: Int64Array, users: int) -> Int64Array:
    """Return (users, LENGTH) keys: the first items of `order` that are not `barred`, then -1."""
    depths = (LENGTH + np.bincount(barred >> 32, minlength=users)).clip(max=len(order))
    user = np.repeat(np.arange(users), depths)
    place = np.arange(len(user)) - np.repeat(np.cumsum(depths) - depths, depths)
    is_open = ~np.isin(user << 32 | order[place], barred)
    return _as_lists(
        user[is_open], order[place[is_open]], place[is_open], np.zeros(is_open.sum()), users
    )


def buy_it_again(
    own: Int64Array, habits: Float64Array, order: Int64Array, users: int
) -> Int64Array:
    """List each user's own items, to be bought again.

    `own` are keys of allowed items. Best sellers break ties, and fill the list.
    """
    filling, rank = best_sellers(order, own, users), np.zeros(order.max(initial=0) + 1, np.int64)
    rank[order] = np.arange(len(order))
    user = np.append(own >> 32, np.nonzero(filling >= 0)[0])
    items = np.append(own & 0xFFFFFFFF, filling[filling >= 0])
    return _as_lists(
        user, items, rank[items], np.append(habits, np.full(len(user) - len(own), -1)), users
    )


def _as_lists(
    user: Int64Array, items: Int64Array, ties: Int64Array, scores: Float64Array, users: int
) -> Int64Array:
    starts, best = best_cells(user, ties, scores, users, LENGTH)
    lists, row = np.full((users, LENGTH), -1), owners(starts)
    lists[row, np.arange(len(row)) - starts[row]] = items[best]
    return lists


@dataclass
class Outcome:
    """The outcome of one kind of list. It adds up exactly over blocks."""

    sums: Counter[tuple[str, ...]]
    offered: dict[str, BoolArray]  # (items,) for each contender

    @classmethod
    def of(
        cls, lists: dict[str, np.ndarray], wanted: LaterItems, is_top_seller: BoolArray
    ) -> "Outcome":
        """Score the lists against what the users took later.

        Each contender has (users, LENGTH) items. The first is urnlda.
        """
        users = np.flatnonzero(wanted.sizes)
        sizes, offered, recalls = wanted.sizes[users], {}, []
        sums: Counter[tuple[str, ...]] = Counter({("users",): len(users)})
        for name, own in lists.items():
            hits = np.isin(users[:, None] << 32 | own[users], wanted.keys)
            ideal = np.cumsum(_DISCOUNTS)[sizes.clip(max=LENGTH) - 1]
            values = (
                hits.sum(axis=1) / sizes,
                hits.mean(axis=1),
                (hits * _DISCOUNTS).sum(axis=1) / ideal,
            )
            recalls.append(values[0])
            gap = recalls[0] - recalls[-1]
            for measure, each in zip((*MEASURES, "gap"), (*values, abs(gap)), strict=True):
                for power in (1, 2):
                    sums[name, measure, str(power)] = int(np.rint(each**power * FIXED_POINT).sum())
            slots = np.bincount(own[users].ravel() + 1, minlength=len(is_top_seller) + 1)[1:]
            sums[name, "slots"] = int(slots.sum())
            sums[name, "top"] = int(slots[is_top_seller].sum())
            offered[name] = slots > 0
        return cls(sums, offered)

    def __add__(self, other: "Outcome") -> "Outcome":
        offered = {name: each | other.offered[name] for name, each in self.offered.items()}
        return Outcome(self.sums + other.sums, offered)

    def _mean(self, name: str, measure: str, power: int = 1) -> float:
        return self.sums[name, measure, str(power)] / FIXED_POINT / self.sums["users",]

    def _error(self, name: str, measure: str, mean: float) -> float:
        variance = max(self._mean(name, measure, 2) - mean**2, 0)
        return math.sqrt(variance / max(self.sums["users",] - 1, 1))

    def figures(self, catalogue: int) -> dict[str, dict[str, Any]]:
        """Return the figures to report. Each is None if no user took such an item."""
        users, found = self.sums["users",], {}
        for name, offered in self.offered.items():
            own: dict[str, Any] = {"users": users}
            for measure in MEASURES:
                own[measure] = mean = self._mean(name, measure) if users else None
                own[f"{measure}_standard_error"] = (
                    None if mean is None else self._error(name, measure, mean)
                )
            slots = self.sums[name, "slots"]
            found[name] = own | {
                f"coverage_at_{LENGTH}": int(offered.sum()) / catalogue if users else None,
                f"top_{TOP_SELLERS}_share": self.sums[name, "top"] / slots if slots else None,
            }
        return found

    def verdict(self) -> str:
        """Say how urnlda compares with its strongest rival, by recall."""
        if not self.sums["users",]:
            return "there was nothing to predict"
        recall = {name: self._mean(name, MEASURES[0]) for name in self.offered}
        ours, rival = recall.pop("urnlda"), max(recall, key=recall.__getitem__)
        gap, other = ours - recall[rival], _IN_WORDS[rival]
        if not is_beyond_chance(abs(gap), self._error(rival, "gap", gap)):
            return (
                f"urnlda and {other} are level within chance, at {ours:.3f} and {recall[rival]:.3f}"
            )
        winner, loser = ("urnlda", other) if gap > 0 else (other, "urnlda")
        low, high = sorted((ours, recall[rival]))
        return f"{winner} won, with {high:.3f} against {low:.3f} for {loser}"
