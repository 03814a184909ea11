"""The checks that ask whether the events, users and titles are those that earlier runs had.

A log's past does not change, whatever happens to its newest days. So growth, a sale and a window
that slides all pass, since each check looks only at the days that both runs cover.
"""

from collections.abc import Sequence
from datetime import datetime

import numpy as np
import pyarrow.compute as pc

from urnlda.corpus.numbered import is_sampled
from urnlda.corpus.sample import Sample
from urnlda.gate.comparison import NO_FIGURE, Comparison, Night, share_kept, share_of
from urnlda.gate.day_sums import fewest_shared
from urnlda.gate.input_figures import SampledInput, advantage, shuffled
from urnlda.gate.run_figures import DISLIKES, RunFigures
from urnlda.kernels.fold_in import histories, profiles
from urnlda.kernels.keys import group_sums
from urnlda.model.catalogue import Catalogue
from urnlda.stored.earlier_models import matched_numbers
from urnlda.values.days import local_day
from urnlda.values.times import to_micros
from urnlda.values.words import folded_words

_LEAST_USERS, _LEAST_TITLES, _SAMPLED_TITLES = 20, 10, 1000
_PROFILE_MARGIN = 0.05  # by which two distances between profiles must differ to count
_LEAST_SHARED_HISTORY = 0.5
_EVENT_RULES = (
    "events.types",
    "events.timezone",
    "events.time_col",
    "events.time_format",
    "events.item_separator",
    "items.level_col",
)
_PROFILE_RULES = (
    "events.types",
    "events.repeats",
    "events.half_life_days",
    "items.level_col",
    DISLIKES,
)
_TITLE_RULES = ("events.title_col", "items.title_col", "items.level_col")
_IS_NOISE = "the previous run predicted no better than popularity"
_UNREADABLE = "the previous run's tables cannot be read"
_FEW_USERS = "too few users have events on the days of both runs"


def events_kept(night: Night, earlier: RunFigures, least: float) -> Comparison | str:
    run, sampled = night.run, night.sampled
    if not (run.newest and earlier.newest):
        return "the events have no times"
    if (stored := earlier.measured.get("day_sums")) is None:
        return NO_FIGURE
    if reason := run.changed_setting(earlier, _EVENT_RULES) or (earlier.is_noise and _IS_NOISE):
        return reason
    if not (kept := fewest_shared(sampled.day_sums, stored)):
        return "too few events are on the days of both runs"
    finding = "on the previous run's last days, {:.0%} of the events are the same in both runs"
    return share_kept(kept, least, finding)


def _shared_pairs(sampled: SampledInput, earlier: RunFigures, share: float) -> Sample:
    """Return the pairs of `share` of the users that an earlier run should have seen too."""
    pairs = sampled.pairs.take(np.flatnonzero(is_sampled(sampled.pairs.keys, share)))
    if not (sampled.calendar and (newest := earlier.newest)):
        return pairs
    zone, days = earlier.settings.events.timezone, pairs.days

    def day(time: str) -> int:
        return local_day(to_micros(datetime.fromisoformat(time)), zone)

    is_shared = days.days < day(newest)  # The last day may have been partial.
    if since := earlier.window[0]:
        is_shared &= days.days >= day(since)
    return pairs.take(np.flatnonzero((group_sums(is_shared, days.starts) > 0) | (days.counts == 0)))


def users_kept(night: Night, earlier: RunFigures, least: float) -> Comparison | str:
    """Estimate the share of the users that both runs have, of the run that has fewer."""
    sampled = night.sampled
    if not (then := night.content.profiles(earlier)):
        return _UNREADABLE
    before, now = np.unique(then.keys), np.unique(_shared_pairs(sampled, earlier, then.share).keys)
    if (fewer := min(len(before), len(now))) < _LEAST_USERS:
        return _FEW_USERS
    kept = share_of(len(np.intersect1d(before, now)), fewer)
    return share_kept(kept, least, "{:.0%} of the users are the same as the previous run's")


def profiles_kept(night: Night, earlier: RunFigures, least: float) -> Comparison | str:
    """Estimate the share of the users whose profile is nearer their own earlier one than another's.

    This run's events are folded into the earlier model, so that both profiles have the same topics.
    """
    run, _, sampled, content = night
    if reason := run.changed_setting(earlier, _PROFILE_RULES) or (earlier.is_noise and _IS_NOISE):
        return reason
    then, model = content.profiles(earlier), content.model(earlier)
    if not (then and model):
        return _UNREADABLE
    pairs, summary = _shared_pairs(sampled, earlier, then.share), model.summary
    numbers = _earlier_numbers(model.catalogue, sampled.catalogue)[pairs.items]
    some = np.flatnonzero((numbers >= 0) & np.isin(pairs.keys, then.keys))
    keys, user = np.unique(pairs.keys[some], return_inverse=True)
    rows = np.flatnonzero(np.isin(then.keys, keys) & np.isin(then.topic_ids, summary.topic_ids))
    sizes = len(some), then.items[rows][np.unique(then.keys[rows], return_index=True)[1]].sum()
    if len(keys) < _LEAST_USERS:
        return _FEW_USERS
    if min(sizes) < _LEAST_SHARED_HISTORY * max(sizes):
        return "the two runs share too little of the users' histories"
    items, item = np.unique(numbers[some], return_inverse=True)
    cells = summary.published_rows(model.items.rows_of(items).topics)
    users = histories(user, item, pairs.amounts[some], len(keys))
    now = profiles(users, cells, summary.arrays, summary.events.max_tokens_per_user)
    owner = np.searchsorted(keys, then.keys[rows])
    topic = np.searchsorted(summary.topic_ids, then.topic_ids[rows])

    def nearness(of: np.ndarray) -> np.ndarray:
        return -np.bincount(owner, np.abs(now[of[owner], topic] - then.weights[rows]), len(keys))

    kept = advantage(nearness(np.arange(len(keys))), nearness(shuffled(len(keys))), _PROFILE_MARGIN)
    if kept["standard_error"] > _LEAST_USERS**-0.5:
        return "the profiles are all alike"
    return share_kept(kept, least, "{:.0%} of the users have about the profile that they had")


def _earlier_numbers(earlier: Catalogue, catalogue: Catalogue) -> np.ndarray:
    """Return the number in `earlier` of each item of `catalogue` that it trained on, or else -1."""
    numbers, found = matched_numbers(earlier, catalogue), np.full(len(catalogue.keys), -1)
    found[numbers[numbers >= 0]] = np.flatnonzero(numbers >= 0)
    return found


def titles_kept(night: Night, earlier: RunFigures, least: float) -> Comparison | str:
    """Estimate the share of the titles that are the same, or nearer their own than another's.

    So a title may be edited, and all may get a new case or a brand's name.
    """
    run, _, sampled, content = night
    if reason := run.changed_setting(earlier, _TITLE_RULES):
        return reason
    if earlier.items and not run.items:
        return "--items is no longer given"
    if not (model := content.model(earlier)):
        return _UNREADABLE
    numbers = matched_numbers(model.catalogue, sampled.catalogue)
    has_title = pc.is_valid(model.titles).to_numpy(zero_copy_only=False)
    some = np.flatnonzero((numbers >= 0) & has_title)
    if len(some) < _LEAST_TITLES:
        return "the previous run had too few titles of this run's items"
    tokens = np.cumsum(model.catalogue.tokens[some])
    some = some[np.unique(np.searchsorted(tokens, np.linspace(0, tokens[-1], _SAMPLED_TITLES)))]
    before, now = (
        [frozenset(folded_words(text or "") or [text]) for text in titles.to_pylist()]
        for titles in (model.titles.take(some), sampled.titles.take(numbers[some]))
    )

    def likeness(order: Sequence[int]) -> np.ndarray:
        both = zip(now, (before[at] for at in order), strict=True)
        return np.array([len(one & other) / len(one | other) for one, other in both])

    own, chance = likeness(range(len(some))), likeness(shuffled(len(some)).tolist())
    kept = share_of(np.where(own == 1, 1, np.sign(own - chance)).sum(), len(some))
    return share_kept(kept, least, "{:.0%} of the items have about the title that they had")
