"""Ratings, and the place on their scale from which a user likes an item."""

from collections import Counter

import numpy as np
import pyarrow as pa

from urnlda.errors import InputError
from urnlda.inputs.faults import LEAST_ROWS, DropReasons, Origin, require_flat
from urnlda.inputs.misreads import ItemRanges
from urnlda.inputs.sources import Source
from urnlda.inputs.weights import read_weights
from urnlda.kernels.arrays import Float64Array
from urnlda.settings import OFF, Settings, resolve
from urnlda.values.ids import TEXT
from urnlda.values.times import is_blank

_BULK, _NEARLY_ALL = 0.99, 0.999
"""A rating is a stray if it is twice as far from 0 as the bulk, or further than nearly all."""
_MOST_DISLIKES = 0.75  # of the ratings, on a scale that was not given


def read_ratings(
    column: pa.Array, origin: Origin, decimal: str | None
) -> tuple[Float64Array, DropReasons]:
    """Read a column of ratings, with NaN where there is none. Such a row is a plain event."""
    cure = "Name a field inside it, as in --rating-col rating.value, or give --rating-col none."
    require_flat(column, "the rating", origin, cure)
    ratings, (*reasons, (_, is_unread)) = read_weights(column, origin, decimal)
    if column.type == TEXT:
        reasons.append(("unreadable_rating", is_unread & ~np.asarray(is_blank(column))))
    return ratings, reasons


def require_users_own(items: ItemRanges, liked_from: float, column: str, origin: Origin) -> None:
    """Refuse a column that makes some items dislikes for all, since each has just one value."""
    least, most = (items[name][items["rows"] >= LEAST_ROWS] for name in ("least", "most"))
    if len(most) >= LEAST_ROWS and (least == most).all() and (most < liked_from).any():
        raise InputError(
            f"The column '{column}' of {origin.name} has one value for each item. If it is the "
            "item's average, give --rating-col none. If users gave it, give --rating-col "
            f"{column}."
        )


def count_ratings(ratings: Float64Array) -> Counter[float]:
    """Count the rows of each rating, to three digits or so, so that the counts stay small."""
    rounded = ratings[~np.isnan(ratings)].clip(-60_000, 60_000).astype(np.float16)
    values, rows = np.unique(rounded, return_counts=True)
    return Counter(dict(zip(values.tolist(), rows.tolist(), strict=True)))


def middle_of_scale(counts: Counter[float], column: str, origin: Origin) -> float:
    """Find the middle of the scale, or refuse a column that does not look like ratings.

    A scale starts at 1 or lower, so a log of fours and fives alone has no dislikes.
    """
    values, rows = map(np.array, zip(*sorted(counts.items()), strict=True))
    ends = np.quantile(abs(values), [_BULK, _NEARLY_ALL], weights=rows, method="inverted_cdf")
    bulk, nearly_all = ends.clip(1)
    scale = values[(abs(values) < 2 * bulk) & (abs(values) <= nearly_all)]
    least, most = min(scale[0], 1), scale[-1]
    middle = round(float(least + most) / 2, 2)
    low = rows[values < middle]
    if len(scale) <= 3 or low.sum() < LEAST_ROWS:  # Thumbs may be mostly down.
        return middle
    said = f"The column '{column}' of {origin.name} runs from {values[0]:g} to {values[-1]:g}"
    cure = "give events.liked_from, the least rating that is no dislike"
    if values[0] <= 0 and 3 * low[1:].sum() < 2 * low[0]:
        raise InputError(
            f"{said}, and {low[0] / rows.sum():.0%} of it is {values[0]:g}. If that means not "
            f"rated, leave those cells empty, or give --rating-col none. If it is a rating, {cure}."
        )
    if low.sum() > _MOST_DISLIKES * rows.sum():
        raise InputError(
            f"{said}, and {low.sum() / rows.sum():.0%} of it would be dislikes. If it holds "
            f"counts, give --weight-col {column} or --rating-col none. If it holds ratings, {cure}."
        )
    return middle


def with_earlier_scale(settings: Settings, liked_from: float | None, source: Source) -> Settings:
    """Keep to an earlier run's `liked_from`, and refuse a log that has since lost its ratings."""
    if liked_from is None or settings.events.rating_col == OFF:
        return settings
    if "rating" not in source.columns:
        raise InputError(
            f"The previous run read ratings, and {source.origin.name} has none, so dislikes would "
            "count as likes. Name their column with --rating-col, or give --rating-col none."
        )
    is_given = settings.events.liked_from is not None
    return settings if is_given else resolve(settings, {"events.liked_from": liked_from})
