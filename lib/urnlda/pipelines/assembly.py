"""From published topics to a whole model: the graph's own items, neighbours and a ranking."""

import logging
from typing import NamedTuple

import numpy as np

from urnlda.corpus.numbered import sample_share, training_blocks
from urnlda.dataflow.blocks import Blocks
from urnlda.dataflow.threads import Threads
from urnlda.graph.cold import with_cold_rows
from urnlda.graph.related import (
    LEAST_SHARED_USERS,
    as_shares,
    cooccurrence_neighbours,
    graph_neighbours,
)
from urnlda.kernels.shortlist import NeighbourRows
from urnlda.model.item_blocks import BlockedModel, ItemBlocks
from urnlda.model.ranker import Ranking
from urnlda.model.rows import no_rows
from urnlda.model.summary import Summary
from urnlda.model.times import from_micros
from urnlda.pipelines.fitting import Fitted
from urnlda.pipelines.reading import Inputs
from urnlda.pipelines.sampling import Sampled
from urnlda.pipelines.settling import Settled
from urnlda.publish.manifest import RankingAccount
from urnlda.ranking.facts import popularity, timed_facts
from urnlda.ranking.learning import learn_ranker
from urnlda.ranking.rehearsal import rehearse
from urnlda.ranking.split import Split, split_sample
from urnlda.settings import RecommendSettings, Settings

log = logging.getLogger(__name__)

_MOST_EDGES = 20_000_000  # for a learnt ranking
_LARGE_LOG = 5_000_000  # tokens, past which more neighbours cost more than they gain


class Assembled(NamedTuple):
    model: BlockedModel
    parts: ItemBlocks  # its rows as they are stored
    by_users: Blocks[NeighbourRows]  # the items that are like each, by shared users


def split_for_ranking(inputs: Inputs, sampled: Sampled | None, settings: Settings) -> Split | None:
    if not (sampled and settings.recommend.is_learnt):
        return None
    cut, cap = inputs.calendar.cut if inputs.calendar else None, settings.events.max_tokens_per_user
    return split_sample(sampled.pairs, cut, cap, settings.training.seed)


def _cooccurrence_count(inputs: Inputs, settings: RecommendSettings, *, learns: bool) -> int:
    most = _MOST_EDGES // inputs.corpus.sizes.total_items if learns else 0
    times = 4 if inputs.corpus.sizes.total_tokens < _LARGE_LOG else 2
    return int(np.clip(most, settings.neighbours, times * settings.neighbours))


def assemble(
    inputs: Inputs,
    fitted: Fitted,
    settled: Settled,
    run_id: str,
    settings: Settings,
    *,
    learns: bool,
) -> Assembled:
    parts = settled.parts
    if fitted.edges is not None:
        parts = with_cold_rows(parts, fitted.edges, fitted.bounds)
    (blocks, bounds), own, tokens = parts, settings.recommend, inputs.corpus.sizes.total_tokens
    by_users = blocks.runner.blocks([no_rows(NeighbourRows, size) for size in np.diff(bounds)])
    if own.neighbours:
        share = sample_share(tokens, own.max_tokens, "recommend.max_tokens")
        counts = _cooccurrence_count(inputs, own, learns=learns), 2 * own.similar
        users = training_blocks(inputs.corpus, with_withheld=True)  # The gate scores topics alone.
        shared = cooccurrence_neighbours(users, tokens, share, bounds, counts, LEAST_SHARED_USERS)
        shared = shared.on(blocks.runner).cached()
        by_users = shared.map(lambda each: each.similar)
        blocks = blocks.map(
            lambda b, rows: b._replace(cooccurrence=as_shares(rows.neighbours, sharpened=True)),
            shared,
        )
    if own.neighbours and fitted.edges is not None:
        near = graph_neighbours(fitted.edges, inputs.catalogue.tokens, bounds, own.neighbours)
        blocks = blocks.map(lambda block, rows: block._replace(graph=rows), near)
    summary = Summary(
        run_id=run_id,
        events=settings.events.model_copy(update=inputs.as_read),
        recommend=own,
        end=None if inputs.end is None else from_micros(inputs.end),
        items=len(inputs.catalogue.tokens),
        per_profile=settings.topics.per_profile,
        **settled.summary,
    )
    parts = ItemBlocks(blocks.cached(), bounds)
    model = BlockedModel(summary, inputs.catalogue, inputs.titles, parts.published(summary))
    return Assembled(model, parts, by_users)


def with_ranking(
    model: BlockedModel,
    inputs: Inputs,
    sampled: Sampled | None,
    split: Split | None,
    settings: Settings,
    threads: Threads,
) -> tuple[BlockedModel, RankingAccount]:
    """`settings` are those of the sweeps."""
    own, tokens = settings.recommend, model.catalogue.tokens
    if not (sampled and split):
        reason = "the log is too small to learn from"
        if not own.is_learnt:
            reason = "they were given" if own.is_fixed else "recommend.count is 0"
        log.info("  Ranking by fixed weights: %s.", reason)
        return model, {"method": "fixed", "reason": reason}
    account: RankingAccount = {"method": "learnt", "split": "random"}
    if inputs.calendar and split.cut is not None:
        last_day = inputs.calendar.last_day
        then, now = timed_facts(inputs.corpus, [split.cut, last_day], len(tokens))
        account |= {"split": "time", "held_out_days": last_day - split.cut}
    else:
        held = np.bincount(split.targets.items, split.targets.tokens, len(tokens))
        last_day, then, now = None, popularity(tokens - held), popularity(tokens)
    neighbours = _cooccurrence_count(inputs, own, learns=True)
    rehearsal = rehearse(split, sampled.links, model, then, neighbours, settings, threads)
    ranker, trials = learn_ranker(rehearsal, split.cut, last_day, threads)
    account["recall_at_20"] = {name: each._asdict() for name, each in trials.items()}
    trial = trials.get("all_items" if own.allow_repeats else "", trials["new_items"])
    figures = f"recall@20 on held-out users is {trial.learnt:.3f}, against {trial.fixed:.3f}"
    if Ranking.of(own, ranker).forests:
        source = "a random share of the pairs" if last_day is None else "the newest days"
        log.info(f"  Ranking as learnt from {source}: {figures} for fixed weights.")
    else:
        account |= {
            "method": "fixed",
            "reason": "the learnt ranking did no better on held-out users",
        }
        log.info(f"  Ranking by fixed weights: the learnt ranking did no better. Its {figures}.")
    if not (ranker.with_repeats or ranker.without_repeats):
        return model, account
    return model._replace(
        summary=model.summary.model_copy(update={"ranker": ranker}), facts=now
    ), account
