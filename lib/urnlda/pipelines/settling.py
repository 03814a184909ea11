"""From the sweeps' topics to published ones: no noise, lasting ids, curation and names."""

import logging
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from urnlda.errors import SettingsError
from urnlda.evaluation.diagnostics import STEADY
from urnlda.inputs.faults import describe
from urnlda.kernels.arrays import Int64Array
from urnlda.kernels.phi import CLOSED
from urnlda.model.item_blocks import ItemBlocks, ModelRows
from urnlda.model.rankings import TopLists, reordered
from urnlda.model.summary import Seeded, TopicNumbers
from urnlda.pipelines.earlier import Earlier, top_items
from urnlda.pipelines.reading import Inputs
from urnlda.pipelines.starting import Beginning
from urnlda.publish.lineage import Link, Named, carry_ids, trace
from urnlda.publish.manifest import Manifest
from urnlda.topics.curation import Curation
from urnlda.topics.names import BACKGROUND_NAME, Naming, name_key, name_topics
from urnlda.training.averaged import Topics
from urnlda.training.trainer import Trained

log = logging.getLogger(__name__)

_MOVES_KEPT = 10  # each way


class Settled(NamedTuple):
    """Topics are in the order of their ids."""

    parts: ItemBlocks  # of the trained topics
    topics: Topics  # the published ones
    lists: TopLists
    links: list[Link]
    summary: dict[str, Any]  # the fields of `Summary` that speak of topics
    account: Manifest


def settle_topics(inputs: Inputs, trained: Trained, began: Beginning, earlier: Earlier) -> Settled:
    catalogue, least = inputs.corpus.catalogue, began.opening.settings.lineage.min_similarity
    trained, places = _without_noise(trained, began)
    lists = top_items(trained.items, trained.topics.arrays, catalogue)
    known = len(catalogue.tokens)
    earlier_parts = [m.named(m.parts.items, m.run.summary.trained, known) for m in earlier.models]
    claimed = _claimed_ids(began, places, earlier)
    ids = carry_ids(lists, earlier_parts, claimed, earlier.next_topic_id, least)
    entries = [entry.model_copy() for entry in began.curation.entries]
    for place, at in began.seeded.items():
        entries[at].id = int(ids[places[place]])
    curation, background = began.curation._replace(entries=entries), began.opening.start.background
    background_id = int(ids[places[background]]) if background >= 0 else None

    order = np.argsort(ids)
    parts, part_ids = _reordered(trained, order), ids[order].tolist()
    lists = reordered(lists, order)
    published_before = {each for m in earlier.models for each in m.run.summary.topic_ids}
    merges = curation.merges(part_ids, published_before)
    topic_ids, into = np.unique([merges[each] for each in part_ids], return_inverse=True)
    topics, summary = parts.topics, _numbers(parts.topics, part_ids).model_dump()
    if topic_ids.tolist() != part_ids:
        merged = parts.regrouped(into)
        topics, lists = merged.topics, top_items(merged.items, merged.topics.arrays, catalogue)
        merged.items.blocks.release()
        published = _numbers(topics, topic_ids.tolist()).model_dump()
        summary = published | {"parts": summary, "merged_into": into.tolist()}

    now, before = Named(lists, summary["topic_ids"]), earlier_parts[0] if earlier.before else None
    if (model := earlier.before) and (stored := model.run.summary).parts:
        before = model.named(model.parts.items.published(stored), stored, known)
    links = trace(now, before, merges, least)
    _warn_of_ended(curation, {*part_ids, *now.ids})
    summary["background"] = background_id if background_id in now.ids else None
    summary["hidden"] = _hidden(curation, now.ids)
    naming = _naming(curation, earlier, now.ids, summary["background"])
    summary["names"] = name_topics(lists, inputs.name_texts, now.ids, summary["share"], naming)
    summary["seeded"] = [
        Seeded(
            topic_id=int(ids[places[place]]), name=entries[at].name or "", seeds=entries[at].seeds
        )
        for place, at in began.seeded.items()
    ]
    merged_away = {*curation.ids} & {*part_ids} - {each.topic_id for each in summary["seeded"]}
    were_seeded = began.origin.run.summary.seeded if began.origin else []
    summary["seeded"] += [each for each in were_seeded if each.topic_id in merged_away]
    _warn_of_little(summary, began)
    account = _account(summary, links, earlier, max(part_ids))
    return Settled(parts.items, topics, lists, links, summary, account)


def _without_noise(trained: Trained, began: Beginning) -> tuple[Trained, Int64Array]:
    """Also gives the place that each topic of the sweeps ends in, unless it was closed."""
    start, places = began.opening.start, np.cumsum(trained.fit.alpha > CLOSED) - 1
    if start.background < 0:
        return trained, places
    is_noise = trained.topics.steadiness < STEADY
    is_noise[[*start.pinned, *began.seeded, start.background]] = False
    if is_noise.any():
        log.info(f"  Unsteady topics put into the background topic: {is_noise.sum():,}.")
        places = np.unique(np.where(is_noise, start.background, places), return_inverse=True)[1]
        trained = trained.regrouped(places)
    # The background's large prior suits training. In a profile it would crowd out real topics.
    alpha = trained.topics.arrays.alpha.copy()
    alpha[places[start.background]] = np.median(trained.fit.alpha)
    topics = trained.topics._replace(arrays=trained.topics.arrays._replace(alpha=alpha))
    return trained._replace(topics=topics), places


def _claimed_ids(began: Beginning, places: Int64Array, earlier: Earlier) -> dict[int, int]:
    """Seeded topics and the background keep their ids, whatever becomes of their items."""
    claims = {place: began.curation.entries[at].id for place, at in began.seeded.items()}
    if (background := began.opening.start.background) >= 0:
        known = (each.run.summary.background for each in earlier.models)
        claims[background] = next((each for each in known if each is not None), None)
    issued = {each for model in earlier.models for each in model.run.summary.trained.topic_ids}
    return {
        int(places[at]): each for at, each in claims.items() if each is not None and each in issued
    }


def _reordered(trained: Trained, order: Int64Array) -> Trained:
    positions = np.argsort(order).astype(np.int32)

    def renumbered(block: ModelRows) -> ModelRows:
        return block._replace(topics=block.topics._replace(topics=positions[block.topics.topics]))

    items = trained.items._replace(blocks=trained.items.blocks.map(renumbered))
    return Trained(items, trained.topics.reordered(order), trained.fit)


def _numbers(topics: Topics, ids: list[int]) -> TopicNumbers:
    alpha, scale, floor, share = (each.tolist() for each in (*topics.arrays[:3], topics.share))
    beta = topics.arrays.beta
    return TopicNumbers(
        beta=beta, topic_ids=ids, alpha=alpha, scale=scale, floor=floor, share=share
    )


def _warn_of_ended(curation: Curation, alive: set[int]) -> None:
    if ended := sorted(set(curation.ids) - alive):
        listed = ", ".join(map(str, ended))
        said = "names topics that have retired or are of later runs, to no effect"
        log.warning(f"{curation.path} {said}: {listed}.")


def _warn_of_little(summary: dict[str, Any], began: Beginning) -> None:
    if summary["topic_ids"] == [summary["background"]]:
        log.warning("No topic stands out from the noise. For a small log, give --topics N.")
    elif began.opening.settings.topics.name_cols and all(
        name.startswith(("Topic ", BACKGROUND_NAME)) for name in summary["names"]
    ):
        log.warning("The --name-col columns have no words for the topics' top items.")


def _hidden(curation: Curation, ids: Sequence[int]) -> list[int]:
    hidden = {entry.id for entry in curation.entries if entry.hidden} & {*ids}
    if len(hidden) == len(ids):
        raise SettingsError(f"{curation.path} hides every topic. Leave at least one for profiles.")
    return [each for each in ids if each in hidden]


def _naming(
    curation: Curation, earlier: Earlier, ids: Sequence[int], background: int | None
) -> Naming:
    given = {e.id: e.name for e in curation.entries if e.name and e.id is not None and e.id in ids}
    if background is not None and name_key(BACKGROUND_NAME) not in map(name_key, given.values()):
        given.setdefault(background, BACKGROUND_NAME)
    summaries = (each.run.summary for each in reversed(earlier.models))
    return Naming(given, {k: name for each in summaries for k, name in each.names_by_id.items()})


def _account(
    summary: dict[str, Any], links: list[Link], earlier: Earlier, highest: int
) -> Manifest:
    changes = Counter(link.change for link in links)
    log.info("  Topics: %s.", describe(changes))
    before = earlier.before.run.summary if earlier.before else None
    shares = defaultdict[int, float](float)
    old = dict(zip(before.topic_ids, before.share, strict=True)) if before else {}
    for link in links:
        if link.change in ("kept", "merged") and link.topic_id in old:
            shares[link.topic_id] += old[link.previous_topic_id or 0]
    now = dict(zip(summary["topic_ids"], summary["share"], strict=True))
    moved = sorted(shares, key=lambda each: (shares[each] - now[each], each))
    ended, names = sorted(old.keys() - now.keys()), before.names_by_id if before else {}
    return {
        "first_new_topic_id": earlier.next_topic_id,
        "next_topic_id": max(earlier.next_topic_id, highest + 1),
        "ended_topics": {str(each): earlier.labels.get(each, "") for each in ended},
        "ended_topic_names": {str(each): names[each] for each in ended if each in names},
        "previous_shares": {str(k): shares[k] for k in moved[:_MOVES_KEPT] + moved[-_MOVES_KEPT:]},
        "metrics": {"topics": len(now), "topic_changes": dict(sorted(changes.items()))},
    }
