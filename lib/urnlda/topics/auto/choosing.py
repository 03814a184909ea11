"""`--topics auto`: which topics a log has, found on a sample of its users in the driver.

The search starts with more than enough topics, and merges those whose difference predicts nothing.
What is left is trained on beside a background topic, which takes those that predict no better.
"""

import logging
import math
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from urnlda.chance import standard_errors
from urnlda.corpus.numbered import user_block
from urnlda.corpus.tokens import Corpus
from urnlda.evaluation.coherence import TOP, npmi
from urnlda.kernels.arrays import Float64Array, Int64Array
from urnlda.kernels.fold_in import TopicArrays
from urnlda.kernels.keys import owners
from urnlda.kernels.shared_users import shared_users
from urnlda.model.top_lists import ListedCells, heads, top_lists
from urnlda.settings import USUAL_ALPHA_SUM, USUAL_MIN_COUNT, Settings
from urnlda.stored.earlier_models import EarlierModel
from urnlda.topics.auto.merging import TopicMerger
from urnlda.training.in_memory import MemoryFit, MemoryModel
from urnlda.training.sampled_log import SampledLog
from urnlda.training.sweep_settings import SweepSettings, sweeps_to_average
from urnlda.training.trials import Trials
from urnlda.training.warm import Start

log = logging.getLogger(__name__)

MOST_TOPICS = 1500
_AUTO_BETA, _AUTO_ALPHA, _TOKENS_PER_ALPHA = 0.003, 0.1, 4
_SWEEPS, _SETTLING_FITS = 100, 2
_LEAST_WIDTH = 30
_AMPLE = 4  # A fit so many times narrower stands if it has as many topics for each one kept.
_CROWDED = 0.7  # If this share of the first topics is kept, there may not have been enough.
_COHERENT = 0.1  # NPMI. Below it, a topic must clearly predict better than its neighbours.
_CLEARLY = standard_errors()
_CLEAR_INTEREST = 1.5  # nats that each of its tokens gains over any other topic
_ONE_ITEM = 0.9
"""A topic is no interest if its first item has so much of it. One of the average size or more
still stays, since its item would swamp any topic that took it."""
_RISEN = 2  # times an item's tokens in the last model
_SMALL_TOKENS = 5000  # With fewer, a background would swallow the real topics' rarer items.
_LEAST_USERS = 3  # for each of the first topics
_LEAST_BACKGROUND = 0.05  # of the tokens, or there is no such topic


class TopicChoice(NamedTuple):
    """The topics that `auto` has found."""

    fitted: MemoryFit  # on the sample
    background: int  # its place among those topics, or -1
    into: Int64Array  # for each topic of the last model, the one that carries it on, or -1
    carried: int  # how many topics, from the first, are those of the last model


def choose_topics(
    corpus: Corpus,
    sampled: SampledLog,
    origin: EarlierModel | None,
    pinned: Collection[int],
    settings: Settings,
) -> tuple[TopicChoice, SweepSettings]:
    """Find the topics, and the priors that suit them where the user gave none.

    The topics of `origin` carry on where they can, and those at the positions `pinned` always do.
    """
    log.info("Choosing the number of topics.")
    model = settings.model
    most_alpha = corpus.sizes.total_tokens / corpus.counts["users"] / _TOKENS_PER_ALPHA

    def with_alpha(sweeps: SweepSettings, usual: float) -> SweepSettings:
        return sweeps if model.alpha_sum else sweeps._replace(alpha_sum=min(usual, most_alpha))

    searching = with_alpha(SweepSettings.of(settings, 1), USUAL_ALPHA_SUM)
    search = TopicSearch(sampled, searching, settings.training.threads)
    if origin:
        background = origin.summary.trained.position_of(origin.summary.background)
        density = origin.summary.topics_per_root_token
        room = (
            int(density * math.sqrt(corpus.sizes.total_tokens) + 1e-6) if density else MOST_TOPICS
        )
        chosen = search.from_last(_on_sample(origin, sampled), background, pinned, room)
    else:
        chosen = search.from_nothing()
    count, beta = len(chosen.fitted.topics.share), model.beta or _AUTO_BETA
    min_count = min(USUAL_MIN_COUNT, 5 * beta) if model.min_count is None else model.min_count
    sweeps = SweepSettings.of(settings, count)._replace(beta=beta, min_count=min_count)
    return chosen, with_alpha(sweeps, _AUTO_ALPHA * count)


def _on_sample(origin: EarlierModel, sampled: SampledLog) -> MemoryModel:
    rows = origin.trained.items.rows_of(
        np.flatnonzero(np.isin(origin.numbers, sampled.pairs.items))
    )
    counts = rows.topics._replace(counts=rows.topics.counts * np.float32(sampled.share))
    return MemoryModel(origin.numbers[rows.items], counts, origin.summary.trained.arrays)


class TopicSearch:
    def __init__(self, sampled: SampledLog, settings: SweepSettings, threads: int | None) -> None:
        self._trials = trials = Trials(sampled, settings.seed, threads)
        self._known, self._held = trials.known, trials.held
        self._settings = settings._replace(learn_alpha=False)
        users, items = (len(np.unique(each)) for each in self._known[:2])
        self._tokens = int(self._known.counts.sum())
        self._is_small = self._tokens < _SMALL_TOKENS
        self._users = user_block(*self._known)
        self._most = max(2, min(MOST_TOPICS, users // _LEAST_USERS, items // 2))

    def _fit(self, topics: int, last: MemoryModel, background: int) -> MemoryFit:
        sweeps = sweeps_to_average(self._tokens, _SWEEPS)
        settings = self._settings._replace(topics=topics, sweeps=sweeps)
        return self._trials.log.fit(settings, last, Start(last.arrays, background=background))

    def _coherence(self, fitted: MemoryFit) -> Float64Array:
        lists = top_lists(ListedCells.of(fitted.rows, fitted.items), fitted.topics.arrays, TOP)
        top = heads(lists, TOP)
        return npmi(shared_users(self._users, top), top, len(self._users.keys))

    def _judged(
        self, fitted: MemoryFit, background: int, carried: int = 0, pinned: Collection[int] = ()
    ) -> TopicMerger:
        """Judge which of the fitted topics to merge.

        The first `carried` topics have the benefit of the doubt, against the others too.
        """
        held = TopicMerger(fitted, self._known, self._held)
        places = np.arange(len(fitted.topics.share))
        is_vague = ~(self._coherence(fitted) > _COHERENT) & (places != background)
        first = top_lists(ListedCells.of(fitted.rows), fitted.topics.arrays, 1)
        is_one_item = np.isin(places, owners(first.starts)[first.probabilities > _ONE_ITEM])
        is_one_item &= fitted.topics.share < 1 / len(places)

        def doubt(one: int, other: int) -> float | None:
            ending = one if other == background else other
            if ending in pinned or (one in pinned and other < carried):
                return None
            if (is_one_item[one] and one not in pinned) or is_one_item[ending]:
                return -math.inf
            if carried:
                return _CLEARLY if ending < carried else -_CLEARLY
            return -_CLEARLY if is_vague[one] or is_vague[other] else 0

        held.merge_alike(background, doubt)
        return held

    def _distinct(self, width: int) -> MemoryFit:
        """Fit `width` topics, and merge the many twins among them.

        There is no background yet, since it would take a small interest's tokens before they had
        found a topic.
        """
        settings = self._settings._replace(topics=width, alpha_follows_size=False)
        fitted, _ = self._trials.formed_topics(settings)
        merger = TopicMerger(fitted, self._known, self._held)
        merger.merge_alike(-1, lambda *_: 0)
        kept, into = np.unique(merger.into, return_inverse=True)
        log.info(f"  Of {width:,} topics, {len(kept):,} are distinct.")
        return fitted.regrouped(into)

    def _all_distinct(self) -> MemoryFit:
        """Find the distinct topics, among enough first ones but not far too many.

        Where a log has few interests, hundreds of topics fit its noise, and a small interest forms
        in none of them. So a narrow fit comes first, and stands if it has ample room.
        """
        width = min(self._most, max(_LEAST_WIDTH, round(0.6 * math.sqrt(self._tokens))))
        if (narrow := width // _AMPLE) >= _LEAST_WIDTH:
            fitted = self._distinct(narrow)
            if _AMPLE * len(fitted.topics.share) <= narrow:
                return fitted
        fitted = self._distinct(width)
        while _CROWDED * width < len(fitted.topics.share) and width < self._most:
            width = min(2 * width, self._most)
            fitted = self._distinct(width)
        return fitted

    def from_nothing(self) -> TopicChoice:
        model = self._all_distinct().as_model
        found = None if self._is_small else self._settled(_with_empty_first(model), 0)
        found = found or self._settled(model, -1)
        assert found
        return found

    def _settled(self, last: MemoryModel, background: int) -> TopicChoice | None:
        """Train the distinct topics on, and merge what turns out alike.

        Return None if the background stays small. What it took is then no noise, but small
        interests, and the topics must be trained without it.
        """
        for _ in range(_SETTLING_FITS):
            fitted = self._fit(len(last.arrays.alpha), last, background)
            kept, into = np.unique(self._judged(fitted, background).into, return_inverse=True)
            fitted = fitted.regrouped(into)
            if background >= 0 and fitted.topics.share[background] < _LEAST_BACKGROUND:
                return None
            log.info(f"  Of {len(into):,} topics, {len(kept):,} are distinct.")
            last = fitted.as_model
        return TopicChoice(fitted, background, np.empty(0, np.int64), 0)

    def from_last(
        self, last: MemoryModel, background: int, pinned: Collection[int], room: int
    ) -> TopicChoice:
        """Choose topics, starting from the last model.

        The last model's topics stay in their order, and new ones follow. Night after night, chance
        and fine distinctions would add topics without end. So past `room` topics in all, a new one
        must be a clear interest of its own, or consist of items that have only now come up.
        """
        carried = len(last.arrays.alpha)
        width = carried + 3 + carried // 5
        if background < 0 and not self._is_small:  # Tonight's log may be the first to need one.
            tried = self._carried_on(last, width, width - 1, pinned, room + 1)
            if tried.fitted.topics.share[tried.background] >= 2 * _LEAST_BACKGROUND:
                return tried
        return self._carried_on(last, width, background, pinned, room)

    def _carried_on(
        self, last: MemoryModel, width: int, background: int, pinned: Collection[int], room: int
    ) -> TopicChoice:
        carried = len(last.arrays.alpha)
        fitted = self._fit(width, last, background)
        held = self._judged(fitted, background, carried, pinned)

        is_news = _risen_shares(fitted, last) > 0.5

        def doubt(one: int, other: int) -> float | None:
            ending = one if other == background else other
            return None if ending < carried or is_news[ending] else -_CLEARLY

        held.merge_alike(background, doubt, price=_CLEAR_INTEREST, down_to=room)
        kept, into = np.unique(held.into, return_inverse=True)
        fitted, place = fitted.regrouped(into), int(into[background]) if background >= 0 else -1
        return TopicChoice(fitted, place, into[:carried], int((kept < carried).sum()))


def _risen_shares(fitted: MemoryFit, last: MemoryModel) -> Float64Array:
    """Return each topic's share of tokens whose item has far more of them than it last had."""
    size = max(fitted.items.max(), last.items.max(initial=0)) + 1
    now, before = (
        np.bincount(each.items[owners(each.rows.starts)], each.rows.counts, size)
        for each in (fitted, last)
    )
    has_risen = now > _RISEN * before + 1
    starts, topics, counts = fitted.rows
    risen, every = (
        np.bincount(topics, each, len(fitted.topics.share))
        for each in (counts * has_risen[fitted.items[owners(starts)]], counts)
    )
    return risen / every.clip(1e-12)


def _with_empty_first(model: MemoryModel) -> MemoryModel:
    """Put a topic with no items before the model's own."""
    alpha, scale, floor, beta = model.arrays
    arrays = TopicArrays(
        np.append(alpha[0], alpha), np.append(1.0, scale), np.append(0.0, floor), beta
    )
    return MemoryModel(model.items, model.rows._replace(topics=model.rows.topics + 1), arrays)
