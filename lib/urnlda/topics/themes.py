"""Themes: about a dozen named groups of topics, whose ids and names last from night to night."""

import itertools
from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from urnlda.corpus.sample import Sample
from urnlda.kernels.arrays import Float64Array, Int64Array
from urnlda.kernels.cells import FIXED_POINT
from urnlda.notices import warn
from urnlda.settings import Settings
from urnlda.stored.earlier_models import EarlierModels
from urnlda.stored.summary import Theme, TopicSet
from urnlda.topics.curation import Curation, ThemeEntry
from urnlda.topics.grouping import affinities, group_topics
from urnlda.topics.names.naming import Naming, make_names
from urnlda.topics.published_topics import PublishedTopics
from urnlda.values.words import name_key


def with_themes(
    topics: PublishedTopics,
    sample: Sample | None,
    earlier: EarlierModels,
    curation: Curation,
    settings: Settings,
) -> PublishedTopics:
    """Sort every topic but the background into a theme."""
    described, count = topics.described, settings.topics.themes
    ids, shares = np.array(described.topic_ids), np.array(described.share)
    real, themes = np.flatnonzero(ids != described.background), []
    before = next((each.summary.themes for each in earlier.with_ids if each.summary.themes), [])
    next_id = earlier.next_theme_id
    if count and sample and len(real):
        affinity = affinities(topics, sample, topics.terms.term_shares())
        were_in = _earlier_themes(topics, before)[real]
        groups = group_topics(
            affinity[real][:, real], shares[real], None if count == "auto" else count, were_in
        )
        theme_ids = np.full(len(ids), -1)
        theme_ids[real] = _lasting_ids(groups, were_in, shares[real], next_id)[groups]
        entries = _with_ids(curation.themes, before, max(next_id, theme_ids.max() + 1))
        themes = _curated_and_named(topics, theme_ids, entries, before)
        if ended := sorted({*entries} - {each.theme_id for each in themes}):
            listed = ", ".join(map(str, ended))
            warn(f"{curation.path} names themes that have no topics left: {listed}.")
    elif curation.themes:
        warn(f"This run has no themes, so those in {curation.path} have no effect.")
    next_id = max([next_id, *(each.theme_id + 1 for each in themes)])
    described = TopicSet.model_validate(
        described.model_dump() | {"themes": themes, "next_theme_id": next_id}
    )
    return topics._replace(described=described)


def _earlier_themes(topics: PublishedTopics, before: Sequence[Theme]) -> Int64Array:
    """Return the id of the theme that each topic had, or -1.

    A topic that was only placed in its theme has none, so that it leaves when its entry does.
    """
    were_in = {
        each: theme.theme_id for theme in before for each in {*theme.topic_ids} - {*theme.placed}
    }
    return np.array([were_in.get(each, -1) for each in topics.described.topic_ids])


def _lasting_ids(
    groups: Int64Array, were_in: Int64Array, shares: Float64Array, next_id: int
) -> Int64Array:
    """Give each group the id of the earlier theme that it has most of, or else a new one."""
    ids, common = np.full(groups.max() + 1, -1), Counter[tuple[int, int]]()
    for group, theme, share in zip(groups.tolist(), were_in.tolist(), shares.tolist(), strict=True):
        if theme >= 0:
            common[group, theme] += 1 + round(share * FIXED_POINT)
    for (group, theme), _ in common.most_common():
        if ids[group] < 0 and theme not in ids:
            ids[group] = theme
    by_size = np.argsort(-np.bincount(groups, shares), kind="stable")
    new = by_size[ids[by_size] < 0]
    ids[new] = next_id + np.arange(len(new))
    return ids


def _with_ids(
    entries: Sequence[ThemeEntry], before: Sequence[Theme], next_id: int
) -> dict[int, ThemeEntry]:
    """Key the entries by id. One without takes that of the theme with its name, or a new one."""
    found = {each.id: each for each in entries if each.id is not None}
    new_ids = itertools.count(next_id)
    free = {name_key(each.name): each.theme_id for each in before if each.theme_id not in found}
    for entry in (each for each in entries if each.id is None):
        known = free.get(name_key(entry.name or ""))
        found[next(new_ids) if known is None else known] = entry
    return found


def _curated_and_named(
    topics: PublishedTopics,
    theme_ids: Int64Array,
    entries: Mapping[int, ThemeEntry],
    before: Sequence[Theme],
) -> list[Theme]:
    """Apply the `[[theme]]` entries to `theme_ids`, which are by topic, and name the themes."""
    described = topics.described
    ids, theme_ids, placed_in = np.array(described.topic_ids), theme_ids.copy(), dict[int, int]()
    for theme, entry in entries.items():  # A merged topic follows a part that is placed.
        placed_in |= {topics.merged_into.get(each, each): theme for each in entry.topics}
    placed_in |= {each: theme for theme, entry in entries.items() for each in entry.topics}
    for at, each in enumerate(described.topic_ids):
        theme_ids[at] = placed_in.get(each, theme_ids[at]) if theme_ids[at] >= 0 else -1
    kept = np.unique(theme_ids[theme_ids >= 0]).tolist()
    given = {theme: entry.name for theme, entry in entries.items() if entry.name and theme in kept}
    naming = Naming(given, {each.theme_id: each.name for each in before if not each.is_named})
    # A private topic has a say in its theme's name only if the theme has no other kind.
    has_say = ~(topics.is_private & np.isin(theme_ids, theme_ids[~topics.is_private]))
    speakers = (np.flatnonzero(has_say & (theme_ids == theme)).tolist() for theme in kept)
    groups = {
        theme: topics.terms.subject({at: described.share[at] for at in own})
        for theme, own in zip(kept, speakers, strict=True)
    }
    names = make_names(groups, topics.terms, naming, "Theme")
    members = (ids[theme_ids == theme].tolist() for theme in kept)
    return [
        Theme(
            theme_id=theme,
            name=name,
            topic_ids=own,
            is_named=theme in given,
            placed=[each for each in own if each in placed_in],
        )
        for theme, name, own in zip(kept, names, members, strict=True)
    ]
