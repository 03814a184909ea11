"""A name for each topic and theme: true of its items, unique in the run, and steady over runs."""

import itertools
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from urnlda.contracts import MAX_NAME_LENGTH
from urnlda.topics.names.item_terms import Term
from urnlda.topics.names.name_offers import Name, NameOffers
from urnlda.topics.names.topic_terms import Subject, TopicTerms
from urnlda.values.words import folded_words, name_key, without_controls

BACKGROUND_NAME = "Everything else"


class Naming(NamedTuple):
    """What is settled before names are made. Both go by the id of a topic, or of a theme."""

    given: Mapping[int, str]
    earlier: Mapping[int, str]


def make_names(
    groups: Mapping[int, Subject], terms: TopicTerms, naming: Naming, noun: str
) -> list[str]:
    """Name topics or themes, in the order of `groups`, which is keyed by their ids.

    Given names come first, then earlier ones that still fit, and then each one's best offer that
    is free. A larger group has the first choice, and no example serves two names.
    """
    names = {at: name for at, each in naming.given.items() if (name := without_controls(each))}
    taken, used = {key for name in names.values() for key in _keys(name)}, set[Term]()
    by_size = sorted(groups.keys() - names.keys(), key=lambda at: (-groups[at].size, at))
    offers = {at: NameOffers(groups[at], terms) for at in by_size}

    def settle(at: int, wanted: Iterator[Name]) -> None:
        for name in wanted:
            if taken.isdisjoint(_keys(name.text)) and used.isdisjoint(name.examples):
                names[at] = name.text
                taken.update(_keys(name.text))
                used.update(name.examples)
                return

    for at, own in offers.items():
        if kept := own.still_fitting(naming.earlier.get(at, "")):
            settle(at, iter([kept]))
    for at, own in offers.items():
        if at not in names:
            made = own.names(used)
            wanted = (
                each._replace(text=terms.capitalised(each.text)) for each in made if each.text
            )
            best = next(wanted, Name(f"{noun} {at}"))
            settle(at, itertools.chain([best], wanted, _numbered(best)))
    return [names[at] for at in groups]


def _keys(name: str) -> tuple[str, str]:
    """Return keys of which two names share one if they differ only in spelling or in order."""
    return name_key(name), " ".join(sorted(folded_words(name))) or name


def _numbered(name: Name) -> Iterator[Name]:
    for number in itertools.count(2):
        room = MAX_NAME_LENGTH - len(f", {number}")
        short = name.text if len(name.text) <= room else name.text[:room].rsplit(" ", 1)[0]
        yield name._replace(text=f"{short.rstrip(',:')}, {number}")
