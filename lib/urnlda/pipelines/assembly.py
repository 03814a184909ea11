"""From trained topics to a whole model: lasting ids, the graph's own items, and neighbours."""

import logging
from collections import Counter
from typing import NamedTuple

import numpy as np

from urnlda.corpus.numbered import sample_share
from urnlda.graph.cold import with_cold_rows
from urnlda.graph.related import as_shares, cooccurrence_neighbours, graph_neighbours
from urnlda.inputs.faults import describe
from urnlda.kernels.arrays import Int64Array
from urnlda.model.item_blocks import BlockedModel, ItemBlocks, ModelRows
from urnlda.model.rankings import TopLists, reordered
from urnlda.model.summary import Summary
from urnlda.model.times import from_micros
from urnlda.pipelines.earlier import Earlier, top_items
from urnlda.pipelines.fitting import Fitted
from urnlda.pipelines.reading import Inputs
from urnlda.publish.lineage import Link, trace
from urnlda.publish.manifest import Manifest
from urnlda.settings import RecommendSettings, Settings

log = logging.getLogger(__name__)

_LEAST_SHARED_USERS = (
    2  # A pair that only one user has would put that user's basket into the model.
)


class Assembled(NamedTuple):
    model: BlockedModel
    lists: TopLists
    listed: Int64Array  # (topics,) how many items each lists
    links: list[Link]
    account: Manifest


def assemble(
    inputs: Inputs, fitted: Fitted, earlier: Earlier, first_id: int, run_id: str, settings: Settings
) -> Assembled:
    """Topics end up in the order of their ids, of which new ones begin at `first_id`."""
    items, topics, fit = fitted.trained
    lists = top_items(items, topics.arrays, inputs.corpus.catalogue)
    ids, links = trace(
        lists, earlier.named, earlier.replaced, first_id, settings.lineage.min_similarity
    )
    changes = Counter(link.change for link in links)
    log.info("  Topics: %s.", describe(changes))
    order = np.argsort(ids)
    topics, positions = topics.reordered(order), np.argsort(order).astype(np.int32)

    def renumbered(block: ModelRows) -> ModelRows:
        return block._replace(topics=block.topics._replace(topics=positions[block.topics.topics]))

    items = items._replace(blocks=items.blocks.map(renumbered))
    if fitted.edges is not None:
        items = with_cold_rows(items, fitted.edges, fitted.bounds)
    items = _with_neighbours(items, inputs, fitted, settings.recommend)
    summary = Summary(
        run_id=run_id,
        events=settings.events,
        recommend=settings.recommend,
        end=None if inputs.end is None else from_micros(inputs.end),
        items=len(inputs.catalogue.tokens),
        beta=topics.arrays.beta,
        topic_ids=ids[order].tolist(),
        alpha=topics.arrays.alpha.tolist(),
        scale=topics.arrays.scale.tolist(),
        floor=topics.arrays.floor.tolist(),
        share=topics.share.tolist(),
    )
    ended = set(earlier.named.ids if earlier.named else ()) - set(summary.topic_ids)
    account: Manifest = {
        "first_new_topic_id": first_id,
        "next_topic_id": max(first_id, summary.topic_ids[-1] + 1),
        "ended_topics": {str(each): earlier.labels.get(each, "") for each in sorted(ended)},
        "metrics": {
            "sweeps": fit.sweeps,
            "log_likelihood": fit.trace[-1][1],
            "log_likelihood_by_sweep": {str(sweep): value for sweep, value in fit.trace},
            "alpha_sum": sum(summary.alpha),
            "beta": summary.beta,
            "items_from_graph": summary.items - inputs.corpus.sizes.total_items,
            "topic_changes": dict(sorted(changes.items())),
        },
    }
    model = BlockedModel(
        summary, inputs.catalogue, inputs.titles, items._replace(blocks=items.blocks.cached())
    )
    return Assembled(model, reordered(lists, order), topics.listed, links, account)


def _with_neighbours(
    items: ItemBlocks, inputs: Inputs, fitted: Fitted, settings: RecommendSettings
) -> ItemBlocks:
    (blocks, bounds), count, tokens = items, settings.neighbours, inputs.corpus.sizes.total_tokens
    if not count:
        return items
    share = sample_share(tokens, settings.max_tokens, "recommend.max_tokens")
    shared = cooccurrence_neighbours(
        fitted.users, tokens, share, bounds, count, _LEAST_SHARED_USERS
    )
    blocks = blocks.map(
        lambda block, rows: block._replace(cooccurrence=as_shares(rows, sharpened=True)),
        shared.on(blocks.runner),
    )
    if fitted.edges is not None:
        near = graph_neighbours(fitted.edges, inputs.catalogue.tokens, bounds, count)
        blocks = blocks.map(lambda block, rows: block._replace(graph=rows), near)
    return ItemBlocks(blocks, bounds)
