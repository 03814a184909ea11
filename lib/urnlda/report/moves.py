"""Which shares rose or fell by more than chance would move them."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from urnlda.chance import standard_errors
from urnlda.stored.manifest import Manifest

_SPANS = {"day": 7, "week": 4, "month": 1}
NEARLY_EMPTY = 0.2  # of the median period's activity
_TRIES_PER_ROW = 8  # It may rise or fall, in a topic's or a theme's lists, lately or between runs.
_LEAST_USERS = 5
_NOISE_PERIODS = 26


class Series(NamedTuple):
    """The trends of some topics or themes."""

    starts: list[str]  # (periods,) dates
    activity: np.ndarray  # (periods,)
    ends_early: bool
    shares: np.ndarray  # (rows, periods)
    users: np.ndarray  # (rows, periods)

    @property
    def is_thin(self) -> np.ndarray:
        """Tell which periods have too little activity for their shares to mean anything."""
        return self.activity < NEARLY_EMPTY * np.median(self.activity if self.starts else 0)

    def grouped(self, groups: list[list[int]]) -> "Series":
        """Add up each group's rows. It has at least the users of its busiest row."""
        shape = len(groups), len(self.starts)
        return self._replace(
            shares=np.reshape([self.shares[rows].sum(axis=0) for rows in groups], shape),
            users=np.reshape([self.users[rows].max(axis=0) for rows in groups], shape),
        )


Moves = dict[int, tuple[float, float]]
"""By row, the share before and the share after."""


def read_series(manifest: Manifest, rows: pa.Table | None, topics: int) -> Series:
    """Arrange `topic_trends` by topic. Where the tokens are not known, the users stand in."""
    if not rows:
        return Series([], np.empty(0), False, np.empty((topics, 0)), np.empty((topics, 0)))
    rows = rows.sort_by([("topic_id", "ascending"), ("period_start", "ascending")])
    starts = list(map(str, rows["period_start"][: len(rows) // topics].to_pylist()))
    shares, users = (rows[name].to_numpy().reshape(topics, -1) for name in ("share", "n_users"))
    tokens = manifest.get("trend_tokens")
    activity = np.array([tokens[each] for each in starts]) if tokens else users.sum(axis=0)
    return Series(starts, activity.clip(1e-3), manifest["trend_ends_early"], shares, users)


def compared_periods(series: Series, unit: str) -> np.ndarray:
    """Return the latest whole periods and as many before them, as positions of shape (2, span)."""
    is_whole = ~series.is_thin
    is_whole[-1:] &= not series.ends_early
    whole = np.flatnonzero(is_whole)
    span = min(_SPANS.get(unit, 0), len(whole) // 2)
    return whole[len(whole) - 2 * span :].reshape(2, span)


def _beyond_chance(
    before: np.ndarray, after: np.ndarray, variance: np.ndarray, users: np.ndarray
) -> Moves:
    limit = standard_errors(_TRIES_PER_ROW * len(before))
    is_real = (abs(after - before) > limit * np.sqrt(variance) + 1e-6) & (users >= _LEAST_USERS)
    return {
        at: (round(float(before[at]), 7), round(float(after[at]), 7))
        for at in np.flatnonzero(is_real).tolist()
    }


def _dispersion(series: Series, compared: np.ndarray) -> np.ndarray:
    """Measure how many times more each share varies from period to period than lone tokens would.

    The step between the two spans is left out, since it is what is being judged.
    """
    used = np.flatnonzero(~series.is_thin[: compared.max() + 1])[-_NOISE_PERIODS:]
    is_noise = used[1:] != compared[1, 0]
    first, second = used[:-1][is_noise], used[1:][is_noise]
    shares, activity = series.shares, series.activity
    mean = (shares[:, first] + shares[:, second]) / 2
    expected = mean * (1 - mean) * (1 / activity[first] + 1 / activity[second])
    seen = (shares[:, second] - shares[:, first]) ** 2
    return seen.sum(axis=1) / expected.sum(axis=1).clip(1e-12)


def recent_moves(series: Series, compared: np.ndarray) -> Moves:
    """Compare the shares of two spans, in which each period weighs as much as its activity.

    A user brings several tokens at once, so chance is the larger of what such baskets would cause
    and what the series itself shows from one period to the next.
    """
    if not compared.size:
        return {}
    totals = series.activity[compared].sum(axis=1)
    tokens = (series.shares * series.activity)[:, compared].sum(axis=2)
    users = series.users[:, compared].sum(axis=2)
    pooled, basket = tokens.sum(axis=1) / totals.sum(), (tokens / users.clip(1)).max(axis=1)
    dispersion = np.maximum(basket, _dispersion(series, compared)).clip(1)
    variance = dispersion * (pooled * (1 - pooled)).clip(0) * (1 / totals).sum()
    before, after = (tokens / totals).T
    return _beyond_chance(before, after, variance, users.max(axis=1))


def moves_between_runs(
    before: np.ndarray, after: np.ndarray, inherited: np.ndarray, users: np.ndarray
) -> Moves:
    """Compare two runs' shares, as if each run had drawn each topic's users anew.

    `inherited` is what each topic took in by merges, less what it gave up by splits. A move must
    be real, and go the same way, both with that and without it.
    """

    def moves_from(start: np.ndarray) -> Moves:
        mean = (start + after) / 2
        return _beyond_chance(start, after, 2 * mean**2 * (1 - mean).clip(0) / users.clip(1), users)

    expected = (before + inherited).clip(0)
    is_same_way, unexplained = (after > before) == (after > expected), moves_from(expected)
    return {
        at: move for at, move in moves_from(before).items() if at in unexplained and is_same_way[at]
    }
