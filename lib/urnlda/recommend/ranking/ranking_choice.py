"""Whether a run ranks by trees, by the fixed mix or by recent sales, and by which trees.

A list that changes for no reason looks broken. So a warm run keeps the last run's ranking until a
test shows a better one, and it tests only once a week, or when the log has changed.
"""

import logging
from typing import NamedTuple

import numpy as np

from urnlda.corpus.tokens import Corpus
from urnlda.dataflow.threads import Threads
from urnlda.graph.matching import Edges
from urnlda.inputs.events import Calendar
from urnlda.kernels.arrays import Float64Array
from urnlda.model.item_blocks import NO_FACTS, ItemFacts
from urnlda.recommend.candidates import is_mostly_unsold
from urnlda.recommend.ranking.challenges import try_best_sellers, try_recent_rows
from urnlda.recommend.ranking.holdout_model import HoldoutSplit, holdout_model
from urnlda.recommend.ranking.item_facts import timed_facts, untimed_facts
from urnlda.recommend.ranking.learning import (
    KINDS,
    LearntTrees,
    fixed_ranking,
    learn,
    list_recalls,
    wins,
)
from urnlda.recommend.recommender import Ranking, Recency
from urnlda.stored.blocked_model import BlockedModel
from urnlda.stored.earlier_models import EarlierModel, EarlierModels
from urnlda.stored.ranker import Ranker, RankingTest, Trees
from urnlda.stored.summary import Summary
from urnlda.training.sweep_settings import SweepSettings

log = logging.getLogger(__name__)

_RUNS_PER_TEST = _DAYS_PER_TEST = 7
_SAME_SIZE = 0.1  # A log whose tokens have changed by more is tested again.
_TOO_SMALL = "the log is too small to learn from"


class RankingSample(NamedTuple):
    """What a ranking is learnt from."""

    split: HoldoutSplit
    links: Edges | None
    sweeps: SweepSettings


class RankingChoice(NamedTuple):
    reason: str | None  # why the lists do not go by trees, or None if they do
    test: RankingTest | None = None
    ranker: Ranker | None = None
    facts: ItemFacts = NO_FACTS
    is_by_sales: bool = False  # whether the lists hold recent best sellers instead

    def applied_to(self, model: BlockedModel) -> BlockedModel:
        summary = model.summary.model_copy(
            update={"ranker": self.ranker, "ranking_test": self.test}
        )
        return model._replace(summary=summary, facts=self.facts)


def choose_ranking(
    model: BlockedModel,
    corpus: Corpus,
    calendar: Calendar | None,
    lesson: RankingSample | None,
    earlier: EarlierModels,
    threads: Threads,
) -> RankingChoice:
    """Choose between the fixed mix, the last run's trees and new ones, on held-out users."""
    settings, tokens = model.summary.recommend, model.catalogue.tokens
    if not lesson:
        why = _TOO_SMALL
        if not settings.is_learnt:
            why = "they were given" if settings.is_fixed else "recommend.count is 0"
        log.info("  Ranking by fixed weights: %s.", why)
        return RankingChoice(why)

    split = lesson.split
    last_day = calendar.last_day if calendar and split.cut is not None else None
    last = _comparable(earlier.start, model.summary, last_day)
    if last_day is not None and split.cut is not None:
        alike = earlier.start if last else None
        then, now = timed_facts(corpus, split.cut, last_day, len(tokens), alike)
    else:
        held = np.bincount(split.targets.items, split.targets.tokens, len(tokens))
        then, now = untimed_facts(tokens - held), untimed_facts(tokens)
    if last and last.ranking_test and _still_holds(last.ranking_test, int(tokens.sum()), last_day):
        test = last.ranking_test.model_copy(update={"runs_since": last.ranking_test.runs_since + 1})
        ranker = last.ranker and last.ranker.model_copy(update={"last_day": last_day})
    else:
        before = last or _comparable(earlier.before, model.summary, last_day)
        test, ranker = _test(model, corpus, lesson, then, last_day, before, bool(last), threads)
    facts = now if ranker or test.sales_fact else NO_FACTS
    choice = RankingChoice(None, test, ranker, facts)
    choice = _with_reason(choice, choice.applied_to(model))
    _say(choice, test, model.summary)
    return choice


def _comparable(earlier: EarlierModel | None, now: Summary, last_day: int | None) -> Summary | None:
    """Return an earlier model's summary, if its ranking was tested on features like this run's."""

    def shaping(own: Summary) -> object:
        events = own.events.model_dump(
            include={"repeats", "types", "half_life_days", "returns", "liked_from"}
        )
        return events, own.recommend.neighbours, own.item_level

    if not (earlier and (test := earlier.summary.ranking_test)):
        return None
    is_alike = (test.last_day is None) == (last_day is None)
    return earlier.summary if is_alike and shaping(earlier.summary) == shaping(now) else None


def _still_holds(test: RankingTest, tokens: int, last_day: int | None) -> bool:
    days = (last_day or 0) - (test.last_day or 0)
    is_recent = test.runs_since + 1 < _RUNS_PER_TEST and 0 <= days < _DAYS_PER_TEST
    return is_recent and abs(tokens - test.tokens) <= _SAME_SIZE * test.tokens


def _test(
    model: BlockedModel,
    corpus: Corpus,
    lesson: RankingSample,
    facts: ItemFacts,
    last_day: int | None,
    before: Summary | None,
    may_keep_trees: bool,
    threads: Threads,
) -> tuple[RankingTest, Ranker | None]:
    """Try each way to rank. There is no ranker if no trees beat the fixed mix."""
    summary, (split, links, sweeps) = model.summary, lesson
    sizes = corpus.sizes.total_items, corpus.sizes.total_tokens
    neighbours = summary.recommend.cooccurrence_count(*sizes, is_learnt=split.can_teach)
    holdout = holdout_model(split, links, model, facts, neighbours, sweeps, threads)
    test = RankingTest(
        run_id=summary.run_id,
        tokens=int(model.catalogue.tokens.sum()),
        last_day=last_day,
        held_out_days=None if last_day is None or split.cut is None else last_day - split.cut,
        trials={},
        trees_run_id=summary.run_id,
    )
    old, old_test = (before.ranker, before.ranking_test) if before else (None, None)
    if split.can_teach:
        rival = old if old and may_keep_trees and old.facts == list(facts) else None
        learnt = learn(holdout, facts, split.cut, rival.forests if rival else None, threads)
        test.trials = learnt.trials
        if old_test and not learnt.beats_earlier:
            test.trees_run_id = old_test.trees_run_id
        ranker, of_lists = _ranker(learnt, old, last_day)
    else:
        users = range(len(holdout.users.sizes))
        of_lists = {kind: list_recalls(holdout, fixed_ranking(kind), users) for kind in KINDS}
        ranker = None
    if split.cut is not None:
        test.best_sellers = try_best_sellers(
            holdout, facts, of_lists, old_test.best_sellers if old_test else None
        )
        test.recent_rows = try_recent_rows(
            holdout,
            Recency(summary.recent_half_life_days, split.cut),
            allow_repeats=summary.recommend.allow_repeats,
            before=old_test.recent_rows if old_test else None,
        )
    return test, ranker


def _ranker(
    learnt: LearntTrees, old: Ranker | None, last_day: int | None
) -> tuple[Ranker | None, dict[str, Float64Array]]:
    """Choose the trees and their kinds of list. Also return the users' recalls by that choice."""
    *_, widest = learnt.trials.values()
    uses = {
        "without_repeats": wins(
            learnt.trials["new_items"], has_won_before=bool(old and old.without_repeats)
        ),
        "with_repeats": wins(widest, has_won_before=bool(old and old.with_repeats)),
    }
    new, repeats = map(Trees.of, learnt.forests)
    ranker = Ranker(inputs=learnt.inputs, last_day=last_day, new=new, repeats=repeats, **uses)
    if old and not learnt.beats_earlier:
        ranker = old.model_copy(update={"last_day": last_day, **uses})
    recalls = {}
    for (kind, own), has_won in zip(learnt.recalls.items(), uses.values(), strict=False):
        of_trees = own[0] if learnt.beats_earlier else own[2]
        recalls[kind] = of_trees if has_won else own[1]
    return ranker if any(uses.values()) else None, recalls


def _with_reason(choice: RankingChoice, model: BlockedModel) -> RankingChoice:
    """Say why the lists of `model`, which has the choice, do not go by trees."""
    settings, reason = model.summary.recommend, None
    is_unsold = is_mostly_unsold(model.catalogue.tokens, model.own_allowed)
    if model.summary.offers_best_sellers(settings) and not is_unsold:
        reason = "recent best sellers did better on the held-out days"
        return choice._replace(reason=reason, is_by_sales=True)
    if not (choice.test and choice.test.trials):
        reason = _TOO_SMALL
    elif not Ranking.of(settings, choice.ranker).forests:
        reason = "the learnt ranking did no better on held-out users"
    elif is_unsold:
        reason = "the candidates are nearly all new items, of which the trees have seen none"
    return choice._replace(reason=reason)


def _say(choice: RankingChoice, test: RankingTest, summary: Summary) -> None:
    kind = "all_items" if summary.recommend.allow_repeats else "new_items"
    when = "" if test.run_id == summary.run_id else f", as {test.run_id} measured it"
    if choice.is_by_sales and test.best_sellers:
        won = test.best_sellers.challenges[kind]
        log.info(
            f"  Ranking by recent sales alone. Recall@20 on the held-out days is {won.recall:.3f} "
            f"for best sellers and {won.rival_recall:.3f} for lists of the users' own{when}."
        )
        return
    if not test.trials:
        log.info("  Ranking by fixed weights: %s.", choice.reason)
        return
    trial = test.trials.get(kind, test.trials["new_items"])
    figures = (
        f"Recall@20 on held-out users is {trial.learnt:.3f} for trees and {trial.fixed:.3f} for "
        f"fixed weights, with a standard error of {trial.standard_error:.3f}{when}"
    )
    if choice.reason:
        log.info(f"  Ranking by fixed weights: {choice.reason}. {figures}.")
    elif test.trees_run_id != summary.run_id:
        log.info(f"  Ranking by the trees that {test.trees_run_id} learnt. {figures}.")
    else:
        source = "a random share of the pairs" if test.last_day is None else "the newest days"
        log.info(f"  Ranking as learnt from {source}. {figures}.")
