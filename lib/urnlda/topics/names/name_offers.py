"""The names that a topic, or a group of topics, could have, and whether an earlier one fits.

A name has a head, a list, or both: `Horror: Mama, Sinister`. The head is true of most of the items.
The list has up to three different things among the items that have the head, chosen to cover as
many as they can. A thing is a true term, or else an example: a title, or a title's key phrase.
"""

import itertools
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from urnlda.contracts import MAX_NAME_LENGTH
from urnlda.topics.names.item_terms import Kind, Term
from urnlda.topics.names.topic_terms import MOST, Subject, TopicTerms
from urnlda.values.words import caseless, word_spans

_PIECES, _TRIED = 3, 9
_ENOUGH = 0.75  # Terms whose scores come to this need no examples.
_HALF = 1 / 3  # of the items, since some belong to neither half
_PHRASE = 1.75  # `Photo frame` says so much more than `frame` does.
_NEARLY = 0.75  # A term that is this true may stay in a name, but not enter one.
_LEADING_PERIOD = re.compile(r"^(\d{4}|\d*0s),? ")  # It needs no comma: `1990s Crime`.


class Name(NamedTuple):
    """A name, with the true terms and the examples in it."""

    text: str
    terms: frozenset[Term] = frozenset()
    examples: frozenset[Term] = frozenset()


class NameOffers:
    """The names of one subject."""

    def __init__(self, subject: Subject, terms: TopicTerms) -> None:
        self._subject, self._terms = subject, terms
        self._holders, self._truth = subject.holders, subject.truth

    def _weight(self, items: Iterable[int]) -> float:
        return round(sum(self._subject.shares(items)) / 2, 9)

    def _coverage(self, terms: Iterable[Term]) -> float:
        return self._weight({at for term in terms for at in self._holders[term]})

    def _items_with(self, head: Sequence[Term]) -> set[int]:
        every = {*self._subject.typical, *self._subject.likeliest}
        return every.intersection(*(self._holders[term] for term in head))

    def _spellings(self, term: Term) -> list[str]:
        found = Counter(self._terms.of_item(at)[term] for at in sorted(self._holders[term]))
        return [spelt for spelt, _ in found.most_common()]

    def _name(self, head: Sequence[Term], listed: Sequence[Term]) -> Name:
        head = sorted(head, key=lambda term: not _is_period(term))
        before, after = (", ".join(self._spellings(t)[0] for t in each) for each in (head, listed))
        parts = _LEADING_PERIOD.sub(r"\1 ", before), after
        terms = frozenset(term for term in (*head, *listed) if self._truth[term])
        return Name(": ".join(filter(None, parts)), terms, frozenset(listed) - terms)

    def _true(self, kind: Kind, least: float = 1.0) -> list[Term]:
        return [term for term, truth in self._truth.items() if term.kind == kind and truth >= least]

    def _categories(self) -> list[Term]:
        """List true categories that share no word, from the one that best sets the items apart."""
        subject, found = self._subject, list[Term]()
        true = self._true(Kind.CATEGORY)
        if true and all(map(_is_period, true)):  # A year says not what, so a usual category may.
            usual = (term for term in self._true(Kind.CATEGORY, 0) if self._truth[term])
            true += [term for term in usual if subject.share(term) >= MOST]
        for term in sorted(true, key=lambda t: (-(subject.share(t) ** 2) * subject.rarity[t], t)):
            if not any(term.overlaps(each) for each in found):
                found.append(term)
        return found

    def _examples(self) -> list[Term]:
        """List the typical items' titles, and their key phrases where titles describe things."""
        phrases = [] if self._terms.has_proper_names else self._true(Kind.KEY_PHRASE, 0)
        return [*phrases, *self._true(Kind.TITLE, 0)]

    def _score(self, term: Term, items: Iterable[int]) -> float:
        """Return how much a term says, in a list, of the items that have it."""
        weight = self._weight(items)
        if self._truth[term]:
            return weight * (_PHRASE if term.words[1:] else 1)
        # Squared, so that examples come after true terms, and two leading ones beat three others.
        return weight**2 * (_PHRASE if term.kind == Kind.KEY_PHRASE else 1)

    def _listed(self, head: Sequence[Term], offered: Iterable[Term]) -> list[Term]:
        """Choose the different things that say most of the items with `head`, and fit beside it."""
        items, room = self._items_with(head), MAX_NAME_LENGTH - len(self._name(head, []).text)
        room += 0 if head else len(": ")
        held = {
            term: own
            for term in offered
            if (own := frozenset(self._holders[term] & items))
            and not any(term.overlaps(each) for each in head if each.kind == Kind.WORDS)
            and not any(term.text in each.text for each in head)
        }
        sizes = {term: len(self._spellings(term)[0]) + len(", ") for term in held}
        scores = {term: self._score(term, own) for term, own in held.items()}
        best = dict[frozenset[int], Term]()
        for term in sorted(held, key=lambda term: (-scores[term], -len(term.text), term)):
            if sizes[term] <= room:
                best.setdefault(held[term], term)
        tried = [*best.values()][:_TRIED]
        alike = {
            (left, right)
            for left, right in itertools.combinations(tried, 2)
            if 4 * len(held[left] & held[right]) > min(len(held[left]), len(held[right]))
            or left.repeats(right)
            or (left.overlaps(right) and min(self._truth[left], self._truth[right]) < 1)
        }
        choices = (
            choice
            for size in range(_PIECES + 1)
            for choice in itertools.combinations(tried, size)
            if sum(map(sizes.__getitem__, choice)) <= room
            and alike.isdisjoint(itertools.combinations(choice, 2))
        )
        return [*max(choices, key=lambda choice: sum(map(scores.__getitem__, choice)))]

    def names(self, used: Collection[Term]) -> Iterator[Name]:
        """Yield names from the best. None has an example that is in `used`."""
        categories, true, share = self._categories(), self._true(Kind.WORDS), self._subject.share
        # A lone word that many topics use, such as `wooden`, is no thing. It can only be a head.
        telling = [term for term in true if term.words[1:] or self._subject.is_own[term]]
        head = categories[:1] or self._listed([], (t for t in true if share(t) >= MOST))[:1]
        words = self._listed(categories[:1], telling)
        if len(words) == 1:  # It may be only half of the topic. Any word can name the other half.
            rest = (t for t in true if self._coverage([*words, t]) - self._coverage(words) >= _HALF)
            both = self._listed(categories[:1], [*words, *rest])
            words = both if words[0] in both else words
        if categories and not words and not self._terms.has_title_terms:
            heads = (self._name(categories[:size], []) for size in range(_PIECES, 0, -1))
            yield next(each for each in heads if len(each.text) <= MAX_NAME_LENGTH)
        if categories and not words and categories[0]._replace(kind=Kind.WORDS) in true:
            yield self._name(head, [])  # The titles would only repeat the category.
        if head and (of_all := self._listed(head, (t for t in telling if share(t) >= _ENOUGH))):
            yield self._name(head, of_all)
        is_head_said = not head or categories or any(map(head[0].overlaps, words))
        if is_head_said and sum(self._score(t, self._holders[t]) for t in words) >= _ENOUGH:
            yield self._name(categories[:1], words)
        things = [*telling, *(term for term in self._examples() if term not in used)]
        if categories[1:] and len(listed := self._listed(categories[:2], things)) > 1:
            yield self._name(categories[:2], listed)
        yield self._name(head, self._listed(head, things))
        if head:  # Topics of the same thing differ in what else their titles say.
            rest = (t for t in self._true(Kind.WORDS, 0) if len(self._holders[t]) == 1)
            yield self._name(head, self._listed(head, (t for t in rest if t not in used)))
        for title in sorted(self._true(Kind.TITLE, 0), key=lambda t: -self._coverage([t]))[:1]:
            yield Name(_shortened(self._name([], [title]).text))

    def still_fitting(self, name: str) -> Name | None:
        """Return an earlier name if it is made of terms that are nearly true, and typical examples.

        It gives way if the plainly true terms of today's best name cover far more than its own.
        """
        words = self._true(Kind.WORDS, _NEARLY)
        leading = [term for term in words if self._subject.share(term) >= _NEARLY * MOST]
        leading += [*self._true(Kind.CATEGORY, _NEARLY), *self._categories()]
        for before, _, after in (("", "", name), name.partition(": ")):
            if (
                not name
                or (head := self._read(_LEADING_PERIOD.sub(r"\1, ", before), leading)) is None
            ):
                continue
            items = self._items_with(head)
            offered = *self._examples(), *(self._true(Kind.WORDS, 0) if head else words)
            things = [term for term in offered if self._holders[term] & items]
            if (listed := self._read(after, things)) is None:
                continue
            found, best = self._name(head, listed), next(self.names(()))
            plain = (term for term in best.terms if self._truth[term] >= 1 / _NEARLY)
            if self._coverage(found.terms) >= _NEARLY * self._coverage(plain):
                return found._replace(text=name)
        return None

    def _read(self, text: str, terms: Sequence[Term]) -> list[Term] | None:
        """Return the terms that a text lists, or None if it has anything else."""
        spelt = {caseless(each): term for term in terms for each in self._spellings(term)}
        pieces = caseless(text).split(", ") if text else []
        found: dict[int, list[Term]] = {0: []}  # by how many pieces they account for
        for start, end in itertools.combinations(range(len(pieces) + 1), 2):
            if start in found and (term := spelt.get(", ".join(pieces[start:end]))):
                found[end] = [*found[start], term]
        return found.get(len(pieces))


def _is_period(term: Term) -> bool:
    return bool(_LEADING_PERIOD.match(f"{term.words[-1]} "))


def _shortened(text: str) -> str:
    """Cut a long text after a whole word."""
    if len(text) <= MAX_NAME_LENGTH:
        return text
    ends = (end for _, end in word_spans(text, keep_compounds=True) if end < MAX_NAME_LENGTH)
    return text[: max(ends, default=MAX_NAME_LENGTH - 1)] + "…"
