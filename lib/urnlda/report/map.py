"""Where each topic and theme stands on the page's map."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from urnlda.model.top_lists import nearest_rows

_LEAST_FOR_FORCES = 8
_NEIGHBOURS, _STRANGERS, _STEPS = 6, 6, 300
_MOST_BUBBLES = 2000
_LEAST_RADIUS, _GAP, _RIM = 0.35, 0.08, 0.3  # in radii of a topic of the mean share
_LIKENESS = 0.35  # how far a circle is drawn from the centre toward its like


class Bubbles(NamedTuple):
    """Circles in the unit square, as x, y and radius. One that is not drawn has a radius of 0."""

    topics: np.ndarray  # (topics, 3)
    themes: np.ndarray  # (themes, 3)


def topic_points(weights: sparse.csr_array) -> np.ndarray:
    """Place the topics in the unit square, as (topics, 2), with those that share items close.

    As in UMAP, each is drawn to its neighbours and pushed from a few random others.
    """
    topics, rng = weights.shape[0], np.random.default_rng(0)
    if topics < _LEAST_FOR_FORCES:
        turns = 2 * np.pi * np.arange(topics) / topics
        return (np.column_stack([np.sin(turns), np.cos(turns)]) + 1) / 2
    unit = sparse.diags_array(1 / np.sqrt(weights.sum(axis=1)).clip(1e-12)) @ weights.sqrt()
    others, cosines = nearest_rows(unit, _NEIGHBOURS)
    pulls = cosines / cosines.max(axis=1, keepdims=True).clip(1e-12)
    points = rng.normal(size=topics) + 1j * rng.normal(size=topics)
    for rate in np.linspace(0.5, 0.002, _STEPS):
        near = points[others] - points[:, None]
        far = points[rng.integers(topics, size=(topics, _STRANGERS))] - points[:, None]
        drawn = pulls * near * (abs(near) - 0.7) / (1 + abs(near) ** 2) / (abs(near) + 0.1)
        pushed = far / (0.1 + abs(far) ** 2) / (1 + abs(far) ** 2)
        points += rate * (drawn.sum(axis=1) - 2 * pushed.sum(axis=1) - 0.002 * points)
    plane = np.column_stack([points.real, points.imag])
    return (plane - plane.min(axis=0)) / np.ptp(plane, axis=0).clip(1e-9)


def _packed(points: np.ndarray, radii: np.ndarray) -> np.ndarray:
    """Pack circles around the origin with no overlap, each on the side where its point is.

    From the largest down, each takes the free place on a grid that is nearest to its aim.
    """
    size, offsets = np.sqrt((radii**2).sum()), points - points.mean(axis=0)
    aims = (_LIKENESS * size * offsets / abs(offsets).max().clip(1e-9)).astype(np.float32)
    steps = np.linspace(-2.5 * size, 2.5 * size, 160 + 3 * int(len(radii) ** 0.5), dtype=np.float32)
    room, centres = np.full((len(steps), len(steps)), np.inf, np.float32), np.zeros_like(points)

    def squares(x: float, y: float) -> np.ndarray:
        return (steps[:, None] - x) ** 2 + (steps - y) ** 2

    for at in np.argsort(-radii, kind="stable"):
        cost = np.where(room >= float(radii[at]), squares(*aims[at]), np.inf)
        centres[at] = x, y = steps[list(divmod(int(cost.argmin()), len(steps)))]
        np.minimum(room, np.sqrt(squares(x, y)) - float(radii[at]), out=room)
    reach = radii[:, None]
    return centres - ((centres + reach).max(axis=0) + (centres - reach).min(axis=0)) / 2


def bubbles(weights: sparse.csr_array, shares: np.ndarray, theme_of: np.ndarray) -> Bubbles:
    """Lay out the largest topics by share, each inside its theme, so that none covers another.

    A topic with a share of 0 is left out, and one whose theme is -1 stands alone.
    """
    topics, themes = np.zeros((len(shares), 3)), np.zeros((theme_of.max() + 1, 3))
    drawn = np.argsort(-shares, kind="stable")[: min(_MOST_BUBBLES, np.count_nonzero(shares))]
    if not len(drawn):
        return Bubbles(topics, themes)
    points, theme_of = topic_points(weights[drawn]), theme_of[drawn]
    radii = np.sqrt(shares[drawn] / shares[drawn].mean()).clip(_LEAST_RADIUS)
    keys, group_of = np.unique(
        np.where(theme_of < 0, -1 - np.arange(len(drawn)), theme_of), return_inverse=True
    )
    centres, middles, reach = np.zeros_like(points), np.zeros((len(keys), 2)), np.zeros(len(keys))
    for group, key in enumerate(keys):
        own = np.flatnonzero(group_of == group)
        if len(own) > 1:
            centres[own] = _packed(points[own], radii[own] + _GAP)
        middles[group] = points[own].mean(axis=0)
        reach[group] = (np.hypot(*centres[own].T) + radii[own]).max() + _RIM * (key >= 0)
    # Themes stand further apart, to leave room for their names.
    spaced = reach + np.where(keys >= 0, 0.12 * reach.mean(), _GAP)
    places = _packed(middles, spaced)
    side, middle = 2 * (abs(places) + spaced[:, None]).max(), [0.5, 0.5, 0]
    topics[drawn] = np.column_stack([centres + places[group_of], radii]) / side + middle
    themes[keys[keys >= 0]] = np.column_stack([places, reach])[keys >= 0] / side + middle
    return Bubbles(topics, themes)
