"""A name for each topic and theme: true of its items, unique in the run, and steady over runs."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from urnlda.contracts import MAX_NAME_LENGTH
from urnlda.model.top_lists import TopLists
from urnlda.topics.names.item_terms import TermReader
from urnlda.topics.names.name_offers import GroupOffers, TopicOffers
from urnlda.topics.names.topic_terms import Vocabulary, term_shares, topic_terms
from urnlda.values.words import name_key, without_controls

__all__ = ["BACKGROUND_NAME", "Naming", "name_key", "name_themes", "name_topics", "term_shares"]

BACKGROUND_NAME = "Everything else"

_Offers = TopicOffers | GroupOffers


class Naming(NamedTuple):
    """What is settled before names are made. All go by the id of a topic, or of a theme."""

    given: Mapping[int, str]
    earlier: Mapping[int, str]
    # The lists and shares of a merged topic's parts
    parts: Mapping[int, tuple[TopLists, Sequence[float]]] = MappingProxyType({})


def name_topics(
    lists: TopLists, texts: pa.Array, ids: Sequence[int], shares: Sequence[float], naming: Naming
) -> list[str]:
    """Name the topics. `texts` are by item. A larger topic has the first choice."""
    terms, offers = topic_terms(lists, texts), dict[int, _Offers]()
    for at in sorted(range(len(ids)), key=lambda at: -shares[at]):
        if ids[at] in naming.parts:
            part_lists, part_shares = naming.parts[ids[at]]
            offers[ids[at]] = _offers(terms.of_parts(part_lists, texts), part_shares)
        else:
            offers[ids[at]] = TopicOffers(terms.vocabularies[at])
    names = _settled(offers, naming, terms.reader, "Topic")
    return [names[each] for each in ids]


def name_themes(
    lists: TopLists,
    texts: pa.Array,
    shares: Sequence[float],
    theme_of: np.ndarray,
    ids: Sequence[int],
    naming: Naming,
) -> list[str]:
    """Name the themes. A larger theme has the first choice.

    `lists` and `shares` are the topics'. `theme_of` has each topic's position in `ids`, or -1.
    """
    terms, offers = topic_terms(lists, texts), dict[int, _Offers]()
    members = [np.flatnonzero(theme_of == at).tolist() for at in range(len(ids))]
    for at in sorted(range(len(ids)), key=lambda at: -sum(shares[k] for k in members[at])):
        parts = [terms.vocabularies[k] for k in members[at]]
        offers[ids[at]] = _offers(parts, [shares[k] for k in members[at]])
    names = _settled(offers, naming, terms.reader, "Theme")
    return [names[each] for each in ids]


def _offers(parts: Sequence[Vocabulary], shares: Sequence[float]) -> _Offers:
    return TopicOffers(parts[0]) if len(parts) == 1 else GroupOffers(parts, shares)


def _settled(
    offers: Mapping[int, _Offers], naming: Naming, reader: TermReader, noun: str
) -> dict[int, str]:
    """Take the given names, then earlier ones that fit, and then each first offer that is free."""
    names = {at: name for at, each in naming.given.items() if (name := without_controls(each))}
    taken = set(map(name_key, names.values()))

    def settle(own_id: int, wanted: Iterator[str]) -> None:
        if name := next((each for each in wanted if name_key(each) not in taken), None):
            names[own_id] = name
            taken.add(name_key(name))

    for own_id, own in offers.items():
        old = naming.earlier.get(own_id)
        if own_id not in names and old and old == without_controls(old) and own.fits(old):
            settle(own_id, iter([old]))
    for own_id, own in offers.items():
        if own_id not in names:
            wanted = map(reader.capitalised, filter(None, own.names()))
            best = next(wanted, f"{noun} {own_id}")
            settle(own_id, itertools.chain([best], wanted, _numbered(best)))
    return names


def _numbered(name: str) -> Iterator[str]:
    for number in itertools.count(2):
        room = MAX_NAME_LENGTH - len(f", {number}")
        short = name if len(name) <= room else name[:room].rsplit(" ", 1)[0].rstrip(",")
        yield f"{short}, {number}"
