"""The one `Recommender`, which serves every job, the ranking's own test and `load`."""

from typing import NamedTuple

import numpy as np

from urnlda.corpus.numbered import NumberedPairs
from urnlda.kernels.arrays import BoolArray, Float64Array, Int64Array
from urnlda.kernels.best_items import Forests, Recommendations, WantedOutputs, best_items
from urnlda.kernels.fold_in import Histories, TopicArrays
from urnlda.kernels.keys import owners, starts_of
from urnlda.kernels.profile_details import ProfileDetails
from urnlda.kernels.shortlist import Mix, Users
from urnlda.model.item_blocks import ModelRows
from urnlda.recommend.candidates import CandidateList
from urnlda.settings import EventSettings, RecommendSettings
from urnlda.stored.ranker import Ranker
from urnlda.stored.summary import Summary
from urnlda.values.days import PairDays, decays, local_day
from urnlda.values.pair_sums import AMOUNT_UNIT
from urnlda.values.times import to_micros

SHORTLIST = 100
"""A learnt ranking chooses from so many new items."""

_LEAST_DEPTH, _DEPTH_PER_PLACE = 300, 5  # items that are ranked for a list under caps
_NEGLIGIBLE, _NEGLIGIBLE_IF_LEARNT = 0.02, 0.15


class Recency(NamedTuple):
    """How a recent profile weighs a user's events."""

    half_life: float  # days
    last_day: int | None  # the model's, by which a date far in the future is known to be wrong

    @classmethod
    def of(cls, summary: Summary, half_life: float | None = None) -> "Recency":
        end, zone = summary.end, summary.events.timezone
        last_day = local_day(to_micros(end), zone) if end else None
        return cls(half_life or summary.recent_half_life_days, last_day)


class UserHistories(NamedTuple):
    liked: Histories
    days: PairDays  # of the liked pairs
    unwanted_starts: Int64Array  # (users + 1,)
    unwanted: Int64Array  # by the model's numbers: what each user disliked or returned

    @classmethod
    def of_liked(cls, liked: Histories, days: PairDays | None = None) -> "UserHistories":
        nothing = np.zeros(len(liked.starts), np.int64), np.empty(0, np.int64)
        return cls(liked, PairDays.none(len(liked.rows)) if days is None else days, *nothing)

    @classmethod
    def of_pairs(
        cls,
        starts: Int64Array,
        rows: Int64Array,
        row_items: Int64Array,
        amounts: Int64Array,
        days: PairDays,
    ) -> "UserHistories":
        """Sort pairs into liked and unwanted ones. A pair's item is `row_items[row]`."""
        is_liked = amounts > 0
        liked_starts = starts_of(is_liked)[starts]
        liked = Histories(liked_starts, rows[is_liked], amounts[is_liked] / AMOUNT_UNIT)
        liked_days = days if is_liked.all() else days.take(np.flatnonzero(is_liked))
        return cls(liked, liked_days, starts - liked_starts, row_items[rows[~is_liked]])

    @classmethod
    def of_block(cls, block: NumberedPairs, rows: ModelRows) -> "UserHistories":
        own_rows = np.searchsorted(rows.items, block.items)[block.rows]
        amounts, days = block.pairs.amounts[block.places], block.pairs.days.take(block.places)
        return cls.of_pairs(block.starts, own_rows, rows.items, amounts, days)

    @property
    def sizes(self) -> Int64Array:
        """How many liked items each user has."""
        return np.diff(self.liked.starts)

    def between(self, first: int, end: int) -> "UserHistories":
        """Return the users from `first` up to `end`."""
        starts = self.liked.starts[first : end + 1]
        own, counts = slice(starts[0], starts[-1]), self.days.counts
        liked = Histories(starts - starts[0], self.liked.rows[own], self.liked.amounts[own])
        days = PairDays(
            counts[own], self.days.days[int(counts[: own.start].sum()) :][: int(counts[own].sum())]
        )
        return UserHistories(liked, days, self.unwanted_starts[first : end + 1], self.unwanted)

    def recent_amounts(self, recency: Recency) -> Float64Array:
        """Return each pair's amount, halved for every half-life since its last day.

        Ages count from the user's own last day, so one who has been away still has a profile.
        """
        liked, days = self.liked, self.days
        if not len(days.days):
            return liked.amounts
        last_day = int(days.days.max()) if recency.last_day is None else recency.last_day
        is_timed, user = days.counts > 0, owners(liked.starts)
        ages = days.ages(liked.starts, last_day)[days.starts[1:] - 1]
        least = np.full(len(liked.starts), np.iinfo(np.int32).max, np.int32)
        np.minimum.at(least, user[is_timed], ages[is_timed])
        return liked.amounts * decays((ages - least[user]) * is_timed, recency.half_life)

    def with_lasting_totals(self, recent: Float64Array) -> Float64Array:
        """Scale recent amounts up to the users' tokens, since a row needs enough of those."""
        user = owners(self.liked.starts)
        totals = np.bincount(user, self.liked.amounts)[user]
        return recent * (totals / np.bincount(user, recent)[user])

    def as_of(self, last_day: int | None) -> Users:
        """Give the kernel's arrays, with ages in days before `last_day`, or with no times."""
        users = Users.untimed(self.liked)._replace(
            unwanted_starts=self.unwanted_starts, unwanted=self.unwanted
        )
        if last_day is None:
            return users
        ages = self.days.ages(self.liked.starts, last_day)
        return users._replace(age_starts=self.days.starts, ages=ages)


class Ranking(NamedTuple):
    """How a list is ordered: by the fixed mix of the sources, by trees, or by recent sales."""

    mix: Mix
    forests: Forests | None = None
    last_day: int | None = None  # from which ages count, for trees that know times

    @classmethod
    def fixed(cls, settings: RecommendSettings) -> "Ranking":
        return cls(Mix(settings.count, *settings.weights, settings.allow_repeats, _NEGLIGIBLE))

    @classmethod
    def of(cls, settings: RecommendSettings, ranker: Ranker | None) -> "Ranking":
        """Choose the stored trees where they beat the fixed mix, unless that was asked for."""
        fixed = cls.fixed(settings)
        if settings.is_fixed or not ranker:
            return fixed
        is_better = ranker.with_repeats if settings.allow_repeats else ranker.without_repeats
        return fixed.learnt(ranker.forests, ranker.last_day) if is_better else fixed

    def learnt(self, forests: Forests | None, last_day: int | None) -> "Ranking":
        mix = self.mix._replace(shortlist=SHORTLIST, negligible=_NEGLIGIBLE_IF_LEARNT)
        return Ranking(mix, forests, last_day)

    def of_best_sellers(self) -> "Ranking":
        return Ranking(self.mix._replace(is_personal=False))

    def deep_enough_for(self, candidates: CandidateList) -> "Ranking":
        """Look further down where caps or novelty will pass over many of the best."""
        mix = self.mix
        if len(candidates.arrays.caps.limits):
            mix = mix._replace(depth=max(_LEAST_DEPTH, _DEPTH_PER_PLACE * mix.length))
        if len(candidates.arrays.novelty):
            mix = mix._replace(negligible=mix.negligible / 3)
        return self._replace(mix=mix)


class Recommender(NamedTuple):
    """All that makes profiles and lists, but for the model's rows of the users' own items."""

    topics: TopicArrays
    is_shown: BoolArray  # (topics,) whether a profile may have the topic
    cap: float  # the most tokens that a user counts for
    candidates: CandidateList
    ranking: Ranking

    @classmethod
    def of(
        cls,
        summary: Summary,
        candidates: CandidateList,
        settings: RecommendSettings,
        events: EventSettings | None = None,
    ) -> "Recommender":
        """Set up a model's recommender. `events` are those of a job that has its own."""
        events = events or summary.events
        # The trees have seen no item without events, so a list of those goes by the fixed mix.
        ranking = Ranking.of(settings, None if candidates.is_mostly_unsold else summary.ranker)
        if summary.offers_best_sellers(settings) and not candidates.is_mostly_unsold:
            ranking = ranking.of_best_sellers()
        if ranking.last_day is not None and events.until and events.until != summary.events.until:
            last_day = local_day(to_micros(events.instant(events.until)) - 1, events.timezone)
            ranking = ranking._replace(last_day=last_day)
        cap, ranking = float(events.max_tokens_per_user), ranking.deep_enough_for(candidates)
        return cls(summary.arrays, summary.is_shown, cap, candidates, ranking)

    def recommend(
        self,
        users: UserHistories,
        rows: ModelRows,
        *,
        leading: int = 1,
        details: ProfileDetails | None = None,
        features: bool = False,
    ) -> Recommendations:
        """Make each user's list and a profile of `leading` topics, and other `WantedOutputs`."""
        mix, forests, last_day = self.ranking
        asked = WantedOutputs(self.is_shown, leading, features, details)
        return best_items(
            users.as_of(last_day),
            rows,
            self.topics,
            self.cap,
            self.candidates.arrays,
            mix,
            forests,
            asked,
        )
