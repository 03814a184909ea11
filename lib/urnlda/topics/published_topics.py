"""From the sweeps' topics to published ones: no noise, lasting ids, curation and names."""

import logging
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from urnlda.corpus.sample import Sample
from urnlda.errors import SettingsError
from urnlda.inputs.faults import describe
from urnlda.kernels.arrays import BoolArray, Int64Array
from urnlda.kernels.phi import CLOSED
from urnlda.model.catalogue import Catalogue
from urnlda.model.item_blocks import ModelBlocks, ModelRows
from urnlda.model.top_lists import TopLists, reordered, top_items
from urnlda.notices import warn
from urnlda.recommend.rules import naming_lists, private_topics
from urnlda.settings import Settings
from urnlda.stored.earlier_models import EarlierModel, EarlierModels
from urnlda.stored.summary import EndedTopic, SeededTopic, TopicNumbers, TopicSet
from urnlda.topics.curation import Curation
from urnlda.topics.flags import STEADY
from urnlda.topics.initial_topics import InitialTopics
from urnlda.topics.lineage import (
    IdentifiedTopics,
    Link,
    carry_ids,
    ended_topics,
    hidden_splits,
    trace,
)
from urnlda.topics.names.naming import BACKGROUND_NAME, Naming, make_names
from urnlda.topics.names.topic_terms import NameTexts, TopicTerms
from urnlda.topics.names.typical_items import TypicalItems
from urnlda.training.averaged import TopicTotals
from urnlda.training.trainer import TrainedModel
from urnlda.values.words import name_key

log = logging.getLogger(__name__)


class PublishedTopics(NamedTuple):
    """A run's published topics, with everything in the order of their ids."""

    described: TopicSet
    trained_rows: ModelBlocks  # with the topics as they were trained, before any were merged
    totals: TopicTotals
    lists: TopLists
    links: list[Link]  # to the topics of the previous run
    merged_into: Mapping[int, int]  # by a trained topic's id, its published id
    is_private: BoolArray  # (topics,) whether the rules keep most of its items private
    naming_lists: TopLists  # the typical items, of those that may name their topic
    terms: TopicTerms

    def rows_of(self, items: Int64Array) -> ModelRows:
        """Bring the rows of some items to the driver, with the topics as they are published."""
        rows = self.trained_rows.rows_of(items)
        return rows._replace(topics=self.described.published_rows(rows.topics))


class NameSources(NamedTuple):
    """What names are made from."""

    texts: NameTexts
    is_private: BoolArray  # (items,)
    sample: Sample | None


class _TopicsWithIds(NamedTuple):
    """The trained topics, once they have ids, and in the order of those."""

    trained: TrainedModel
    lists: TopLists
    ids: list[int]
    background: int | None
    curation: Curation  # in which every seeded topic has its id
    seeded: list[SeededTopic]


class _MergedTopics(NamedTuple):
    """The topics once the curation file has merged some."""

    totals: TopicTotals
    lists: TopLists
    ids: list[int]
    into: Mapping[int, int]  # by a trained topic's id, its published id


def finish_topics(
    trained: TrainedModel,
    initial: InitialTopics,
    earlier: EarlierModels,
    catalogue: Catalogue,
    sources: NameSources,
    settings: Settings,
) -> PublishedTopics:
    """Give the trained topics their ids, merges and names. Nothing is written here."""
    least = settings.lineage.min_similarity
    earlier_parts = [_renumbered(model, catalogue, is_merged=False) for model in earlier.with_ids]
    parts = _identified(trained, initial, earlier, earlier_parts, catalogue, least)
    merged, curation = _merged(parts, earlier, catalogue), parts.curation
    before = earlier_parts[0] if earlier.before else None
    if earlier.before and earlier.before.summary.parts:
        before = _renumbered(earlier.before, catalogue, is_merged=True)
    links = trace(
        IdentifiedTopics(merged.lists, merged.ids, seeded=[each.topic_id for each in parts.seeded]),
        before,
        merged.into,
        least,
    )
    _warn_of_ended(curation, {*parts.ids, *merged.ids})

    background = parts.background if parts.background in merged.ids else None
    has_parts = merged.ids != parts.ids
    is_private = private_topics(sources.is_private, merged.lists)
    typical, shares = TypicalItems(catalogue.tokens, sources.sample), merged.totals.share.tolist()
    for_names = typical.of(naming_lists(sources.is_private, merged.lists), shares)
    terms = TopicTerms(for_names, sources.texts)
    groups = {each: terms.subject({at: shares[at]}) for at, each in enumerate(merged.ids)}
    public = parts.lists.kept(~sources.is_private[parts.lists.items])
    into = np.array([merged.into[each] for each in parts.ids])
    for at, each in enumerate(merged.ids):  # A merged topic's name has to cover each of its parts.
        if len(own := np.flatnonzero(into == each)) > 1:
            lists = reordered(parts.lists if is_private[at] else public, own)
            sizes = parts.trained.topics.share[own].tolist()
            groups[each] = terms.subject(dict(enumerate(sizes)), typical.of(lists, sizes))
    naming = _naming(curation, earlier, merged.ids, background)
    hidden_with = hidden_splits(curation, earlier.before.summary, links) if earlier.before else {}
    described = TopicSet(
        **dict(_numbers(merged.totals, merged.ids)),
        hidden=_hidden(curation, merged.ids, hidden_with),
        hidden_with=hidden_with,
        names=make_names(groups, terms, naming, "Topic"),
        background=background,
        topics_per_root_token=_topics_per_root_token(len(parts.ids), initial, catalogue, settings),
        named=[each.id for each in curation.entries if each.name and each.id in merged.ids],
        seeds={
            each.id: each.seeds for each in curation.entries if each.seeds and each.id in merged.ids
        },
        ended=_ended(earlier.before, merged.ids, links),
        seeded=_all_seeded(parts, initial.origin),
        parts=_numbers(parts.trained.topics, parts.ids) if has_parts else None,
        merged_into=[merged.ids.index(merged.into[each]) for each in parts.ids if has_parts],
    )
    _warn_of_little(described, terms, settings)
    log.info("  Topics: %s.", describe(Counter(link.change for link in links)))
    return PublishedTopics(
        described,
        parts.trained.items,
        merged.totals,
        merged.lists,
        links,
        merged.into,
        is_private,
        for_names.typical,
        terms,
    )


def _renumbered(model: EarlierModel, catalogue: Catalogue, *, is_merged: bool) -> IdentifiedTopics:
    """List an earlier model's topics by this run's items. Those that it lacks come after them."""
    items = (model.trained.published() if is_merged else model.trained).items
    topics = model.summary if is_merged else model.summary.trained
    lists = top_items(items, topics.arrays, model.trained.catalogue)
    found = model.numbers[lists.items]
    items_now = np.where(found < 0, lists.items + len(catalogue.tokens), found)
    return IdentifiedTopics(
        lists._replace(items=items_now), topics.topic_ids, model.summary.parts_by_id
    )


def _without_noise(
    trained: TrainedModel, initial: InitialTopics
) -> tuple[TrainedModel, Int64Array]:
    """Put unsteady topics into the background, if there is one.

    The second result has the position that each topic of the sweeps ends in, unless it was closed.
    """
    start, positions = initial.state.start, np.cumsum(trained.fit.alpha > CLOSED) - 1
    if start.background < 0:
        return trained, positions
    is_noise = trained.topics.steadiness < STEADY
    is_noise[[*start.pinned, *initial.seeded, start.background]] = False
    if is_noise.any():
        log.info(f"  Unsteady topics put into the background topic: {is_noise.sum():,}.")
        positions = np.where(is_noise, start.background, positions)
        _, positions = np.unique(positions, return_inverse=True)
        trained = trained.regrouped(positions)
    # The background's large prior suits training. In a profile it would crowd out real topics.
    alpha = trained.topics.arrays.alpha.copy()
    alpha[positions[start.background]] = np.median(trained.fit.alpha)
    topics = trained.topics._replace(arrays=trained.topics.arrays._replace(alpha=alpha))
    return trained._replace(topics=topics), positions


def _identified(
    trained: TrainedModel,
    initial: InitialTopics,
    earlier: EarlierModels,
    earlier_parts: Sequence[IdentifiedTopics],
    catalogue: Catalogue,
    least: float,
) -> _TopicsWithIds:
    trained, positions = _without_noise(trained, initial)
    lists = top_items(trained.items, trained.topics.arrays, catalogue)
    claimed = {int(positions[at]): each for at, each in _claimed_ids(initial, earlier).items()}
    ids = carry_ids(lists, earlier_parts, claimed, earlier.next_topic_id, least)

    seeded_ids = {entry: int(ids[positions[at]]) for at, entry in initial.seeded.items()}
    curation, background = initial.curation.with_ids(seeded_ids), initial.state.start.background
    seeded = [
        SeededTopic(
            topic_id=each, name=curation.entries[at].name or "", seeds=curation.entries[at].seeds
        )
        for at, each in seeded_ids.items()
    ]
    order = np.argsort(ids)
    return _TopicsWithIds(
        trained.reordered(order),
        reordered(lists, order),
        ids[order].tolist(),
        int(ids[positions[background]]) if background >= 0 else None,
        curation,
        seeded,
    )


def _claimed_ids(initial: InitialTopics, earlier: EarlierModels) -> dict[int, int]:
    """Give seeded topics and the background their old ids, whatever has become of their items.

    The result is by position in the sweeps.
    """
    claims = {at: initial.curation.entries[entry].id for at, entry in initial.seeded.items()}
    if (background := initial.state.start.background) >= 0:
        known = (each.summary.background for each in earlier.with_ids)
        claims[background] = next((each for each in known if each is not None), None)
    issued = {each for model in earlier.with_ids for each in model.summary.trained.topic_ids}
    return {at: each for at, each in claims.items() if each is not None and each in issued}


def _merged(parts: _TopicsWithIds, earlier: EarlierModels, catalogue: Catalogue) -> _MergedTopics:
    published_before = {each for model in earlier.with_ids for each in model.summary.topic_ids}
    into = parts.curation.merges(parts.ids, published_before)
    ids, positions = np.unique([into[each] for each in parts.ids], return_inverse=True)
    if ids.tolist() == parts.ids:
        return _MergedTopics(parts.trained.topics, parts.lists, parts.ids, into)
    merged = parts.trained.regrouped(positions)
    lists = top_items(merged.items, merged.topics.arrays, catalogue)
    merged.items.blocks.release()
    return _MergedTopics(merged.topics, lists, ids.tolist(), into)


def _topics_per_root_token(
    count: int, initial: InitialTopics, catalogue: Catalogue, settings: Settings
) -> float | None:
    if settings.model.topics != "auto":
        return None
    earlier = initial.origin.summary.topics_per_root_token if initial.origin else None
    return earlier or count / math.sqrt(catalogue.tokens.sum())


def _all_seeded(parts: _TopicsWithIds, origin: EarlierModel | None) -> list[SeededTopic]:
    """List the seeded topics, with those that are now only in another entry's `merge`."""
    merged_away = {*parts.curation.ids} & {*parts.ids} - {each.topic_id for each in parts.seeded}
    were_seeded = origin.summary.seeded if origin else []
    return [*parts.seeded, *(each for each in were_seeded if each.topic_id in merged_away)]


def _naming(
    curation: Curation, earlier: EarlierModels, ids: Sequence[int], background: int | None
) -> Naming:
    given = {e.id: e.name for e in curation.entries if e.name and e.id is not None and e.id in ids}
    if background is not None and name_key(BACKGROUND_NAME) not in map(name_key, given.values()):
        given.setdefault(background, BACKGROUND_NAME)
    made: dict[int, str] = {}  # A name that the curation file gave goes when its entry does.
    for summary in (each.summary for each in reversed(earlier.with_ids)):
        made |= {k: name for k, name in summary.names_by_id.items() if k not in summary.named}
    return Naming(given, made)


def _warn_of_little(topics: TopicSet, terms: TopicTerms, settings: Settings) -> None:
    if topics.topic_ids == [topics.background]:
        warn("No topic stands out from the noise. For a small log, give --topics N.")
    elif settings.topics.name_cols and not terms.has_terms:
        warn("The --name-col columns have no words for the topics' top items.")


def _numbers(topics: TopicTotals, ids: list[int]) -> TopicNumbers:
    alpha, scale, floor, share = (each.tolist() for each in (*topics.arrays[:3], topics.share))
    beta = topics.arrays.beta
    return TopicNumbers(
        beta=beta, topic_ids=ids, alpha=alpha, scale=scale, floor=floor, share=share
    )


def _warn_of_ended(curation: Curation, alive: set[int]) -> None:
    if ended := sorted(curation.kept_ids - alive):
        listed = ", ".join(map(str, ended))
        said = "names topics that have retired or are of later runs, to no effect"
        warn(f"{curation.path} {said}: {listed}.")


def _hidden(curation: Curation, ids: Sequence[int], hidden_with: Mapping[int, int]) -> list[int]:
    hidden = {*hidden_with, *(entry.id for entry in curation.entries if entry.hidden)}
    if hidden >= {*ids}:
        raise SettingsError(f"{curation.path} hides every topic. Leave at least one for profiles.")
    return [each for each in ids if each in hidden]


def _ended(
    before: EarlierModel | None, ids: Sequence[int], links: Sequence[Link]
) -> list[EndedTopic]:
    ended = ended_topics(before.summary, {*ids}, links) if before else []
    if before and before.may_name_a_user:
        return [each.model_copy(update={"name": f"Topic {each.topic_id}"}) for each in ended]
    return ended
