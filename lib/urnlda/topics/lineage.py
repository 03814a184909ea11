"""Topic ids that last: which of this run's topics carry on which of the previous run's."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from urnlda.kernels.arrays import Int64Array
from urnlda.model.top_lists import TopLists, cosine_rows, unit_rows
from urnlda.notices import warn
from urnlda.stored.manifest import Edit
from urnlda.stored.summary import EndedTopic, TopicSet
from urnlda.topics.curation import Curation

_LINKS_PER_TOPIC = 50
_MOST_ENDED = 1000


class Link(NamedTuple):
    """A row of `topic_lineage`."""

    topic_id: int | None
    previous_topic_id: int | None
    similarity: float | None
    change: str


class IdentifiedTopics(NamedTuple):
    """A run's topics, with their ids."""

    lists: TopLists
    ids: Sequence[int]
    parts: Mapping[int, Sequence[int]] | None = None  # by a merged topic's id, those of its parts
    seeded: Collection[int] = ()


def _similar_pairs(now: TopLists, before: TopLists, least: float) -> list[tuple[float, int, int]]:
    """List pairs of topics as (cosine, position now, position before), from the most similar."""
    pairs = []
    for topic, cosines in enumerate(cosine_rows(*_comparable(now, before))):
        row = cosines.round(9).clip(max=1)
        close = np.flatnonzero(row >= least)
        # Among equals, such as empty topics, the nearest in position come first.
        best = close[np.lexsort((abs(close - topic), -row[close]))][:_LINKS_PER_TOPIC]
        pairs += [(float(row[other]), topic, int(other)) for other in best]
    return sorted(pairs, key=lambda pair: (-pair[0], *pair[1:]))


def _comparable(now: TopLists, before: TopLists) -> Iterator[sparse.csr_array]:
    """Yield both as rows of length 1. In a last column, the topics that list no item are alike."""
    items = np.union1d(now.items, before.items)
    for lists in (now, before):
        is_empty = sparse.csr_array((np.diff(lists.starts) == 0).astype(float)[:, None])
        yield sparse.hstack([unit_rows(lists, items), is_empty], format="csr")


def carry_ids(
    now: TopLists,
    earlier: Sequence[IdentifiedTopics],
    claimed: Mapping[int, int],
    next_id: int,
    least: float,
) -> Int64Array:
    """Return each topic's id. All lists number their items alike, and `claimed` is by position.

    The closest pair goes first, and then the next of the `earlier` runs has its say on the topics
    and ids that are left. Any other topic takes an id from `next_id` on.
    """
    ids, taken = np.full(len(now.starts) - 1, -1), set(claimed.values())
    ids[list(claimed)] = list(claimed.values())
    for run in earlier:
        for _, topic, other in _similar_pairs(now, run.lists, least):
            if ids[topic] < 0 and run.ids[other] not in taken:
                ids[topic] = run.ids[other]
                taken.add(run.ids[other])
        taken.update(run.ids)
    ids[ids < 0] = next_id + np.arange((ids < 0).sum())
    return ids


def trace(
    now: IdentifiedTopics, before: IdentifiedTopics | None, merges: Mapping[int, int], least: float
) -> list[Link]:
    """Trace the links from the previous run's published topics to this run's.

    `merges` has the published id of each trained one.
    """
    if not before:
        return [Link(each, None, None, "born") for each in now.ids]
    old = set(before.ids)
    known = [(each, each, "kept") for each in now.ids if each in old]
    known += [(to, part, "merged") for part, to in merges.items() if part != to and part in old]
    were_in = {part: whole for whole, parts in (before.parts or {}).items() for part in parts}
    unmerged = were_in.keys() - old
    known += [(each, were_in[each], "split") for each in now.ids if each in unmerged]
    left, right = _comparable(now.lists, before.lists)
    places = [{each: at for at, each in enumerate(run.ids)} for run in (now, before)]
    left = left[[places[0][topic] for topic, _, _ in known]]
    right = right[[places[1][previous] for _, previous, _ in known]]
    cosines = (left * right).sum(axis=1).round(9).clip(max=1).tolist() if known else []
    links = [Link(*each[:2], cosine, each[2]) for each, cosine in zip(known, cosines, strict=True)]
    # Reversed, so that the most similar link of each topic is the one that stays.
    alike = [
        (now.ids[topic], before.ids[other], cosine)
        for cosine, topic, other in reversed(_similar_pairs(now.lists, before.lists, least))
    ]
    splits = {each[0]: Link(*each, "split") for each in alike if each[0] not in now.seeded}
    ends = {each[1]: Link(*each, "merged") for each in alike}
    new = [each for each in now.ids if each not in old and each not in were_in]
    links += [splits.get(each, Link(each, None, None, "born")) for each in new]
    ended = sorted(old - {link.previous_topic_id for link in links if link.change != "split"})
    return links + [ends.get(each, Link(None, each, None, "retired")) for each in ended]


def hidden_splits(curation: Curation, before: TopicSet, links: Sequence[Link]) -> dict[int, int]:
    """Return `TopicSet.hidden_with`, so that no part of a hidden topic returns to the profiles.

    A topic's own `hidden` overrules this, and so does taking it out of the other's `merge`.
    What comes out of the background is a new interest, and is shown.
    """
    said = {each.id: each.hidden for each in curation.entries if "hidden" in each.model_fields_set}
    found = {}
    for topic, previous, _, change in links:
        is_new_part = change == "split" and topic not in before.trained.topic_ids
        if topic is None or previous is None or previous == before.background or topic in said:
            continue
        source = previous if previous in said else before.hidden_with.get(previous)
        if (is_new_part or change == "kept") and source is not None and said.get(source):
            found[topic] = source
            if is_new_part:
                warn(
                    f"The topic {topic} split from the hidden topic {previous}, and is hidden too. "
                    f"To show it, give it `hidden = false` in {curation.path}."
                )
    return found


def edits(now: TopicSet, before: TopicSet, *, tells_names: bool) -> list[Edit]:
    """List the topics that were hidden or unhidden, and the topics and themes that were renamed."""
    hidden = {*now.hidden} - {*before.hidden}
    unhidden = {*before.hidden} & {*now.topic_ids} - {*now.hidden}
    found = [Edit(change="hidden", kind="topic", id=each) for each in sorted(hidden)]
    found += [Edit(change="unhidden", kind="topic", id=each) for each in sorted(unhidden)]
    names = {
        "topic": [run.names_by_id for run in (now, before)],
        "theme": [{each.theme_id: each.name for each in run.themes} for run in (now, before)],
    }
    for kind, (new, old) in names.items():
        found += [
            Edit(change="renamed", kind=kind, id=each, was=old[each] if tells_names else None)
            for each, name in new.items()
            if old.get(each, name) != name
        ]
    return found


def ended_topics(before: TopicSet, ids: Collection[int], links: Sequence[Link]) -> list[EndedTopic]:
    """List the topics that have ended by tonight, each with where its merges now lead."""
    went_to = {link.previous_topic_id: link.topic_id for link in links if link.change == "merged"}
    tonight = [
        EndedTopic(topic_id=each, name=name, successor=each)
        for each, name in before.names_by_id.items()
    ]
    return [
        each
        if each.successor in ids
        else each.model_copy(update={"successor": went_to.get(each.successor)})
        for each in (*before.ended, *tonight)
        if each.topic_id not in ids
    ][-_MOST_ENDED:]
