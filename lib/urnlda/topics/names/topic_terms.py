"""The terms of each topic's leading items, and which of them are true of the topic.

A term scores p·log(1 + p/q), where p is the share of the topic's leading items that has it, and q
the mean of p over all topics. It counts for less if few titles have it, if all topics do, or if it
does not say what things are.
"""

import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from scipy import sparse

from urnlda.model.top_lists import TopLists
from urnlda.topics.names.item_terms import ItemTerms, Term, TermReader
from urnlda.values.words import is_unspaced

_ITEMS_READ, _ITEMS_PER_TOPIC, _SAMPLE_SIZE, _TITLES_KEPT = 40_000, (10, 50), 5000, 15
_APART, _COMMON = 1.3, 0.1  # A term with less than this lift keeps this much of its score.
_EVERYWHERE = 0.97  # A term with this mean share is the shop's boilerplate.
_MUCH, _MOST = 0.2, 0.5
_LEAST_SHARE, _LEAST_AMONG_PROPER_NAMES, _LEAST_TITLES = 0.1, 0.35, 3

_Items = tuple[tuple[str, float], ...]
"""A topic's leading items, as their texts and their probabilities."""


class TermFacts(NamedTuple):
    """One term in one topic."""

    share: float  # of the leading items' probability
    score: float
    worth: float  # from 0 to 1: how well it says what things are
    usual: float  # its mean share in all topics
    spellings: tuple[str, ...]  # from the commonest
    is_weak: bool  # a colour, or boilerplate
    is_shared: bool  # by enough different titles to be more than chance

    @property
    def is_telling(self) -> bool:
        return not self.is_weak and self.share > _APART * self.usual


class Vocabulary(NamedTuple):
    """What one topic could be called."""

    terms: dict[Term, TermFacts]  # from the best
    titles: list[str]  # of its leading items, as they would stand in a name
    own_words: list[str]  # the terms of its first few items, to tell it from a sibling
    least_share: float  # A term with less is not true of the topic.

    def true_terms(self, slack: float = 1.0) -> list[Term]:
        """List the terms that may lead a name, from the best. `slack` scales the least share."""
        return [
            term
            for term, facts in self.terms.items()
            if facts.share >= slack * self.least_share
            and not facts.is_weak
            and (facts.is_shared or slack < 1)
            and (facts.is_telling or facts.share >= slack * _MOST)
        ]


class _Counts(NamedTuple):
    shares: dict[Term, float]
    texts: dict[Term, list[ItemTerms]]  # for terms in two texts or more, or in the only one
    repeated: set[Term]  # the terms of a text that many of the items have, such as a category
    leading: dict[str, ItemTerms]  # by text
    size: int  # different texts


class TopicTerms:
    """The vocabularies of a run's topics."""

    def __init__(self, topics: Sequence[_Items]) -> None:
        texts = list(dict.fromkeys(text for items in topics for text, _ in items if text))
        self.reader = TermReader(texts[:: len(texts) // _SAMPLE_SIZE + 1])
        read = {text: self.reader.terms(text) for text in texts}
        counted = [self._counted(items, read) for items in topics]
        self._topics = len(topics)
        self._usual = defaultdict[Term, float](float)
        for counts in counted:
            for term, share in counts.shares.items():
                self._usual[term] += share / len(topics)
        self._least = _LEAST_SHARE
        self.vocabularies = [self._vocabulary(counts) for counts in counted]
        # Where few topics share words, titles are proper names, and a shared word is chance.
        if 2 * sum(bool(each.true_terms()) for each in self.vocabularies) < len(topics):
            self._least = _LEAST_AMONG_PROPER_NAMES
            self.vocabularies = [
                each._replace(least_share=max(each.least_share, self._least))
                for each in self.vocabularies
            ]

    def _counted(self, items: _Items, read: Mapping[str, ItemTerms]) -> _Counts:
        weights, total = defaultdict[str, float](float), sum(p for text, p in items if text) or 1
        for text, probability in items:
            if text:
                weights[text] += probability / total
        shares, texts = defaultdict[Term, float](float), defaultdict[Term, list[ItemTerms]](list)
        for text, weight in weights.items():
            for term in read[text].spellings:
                shares[term] += weight
                texts[term].append(read[text])
        times = Counter(text for text, _ in items)
        usual = (
            t for t, weight in weights.items() if weight >= _MUCH and times[t] >= _LEAST_TITLES
        )
        repeated = {term for text in usual for term in read[text].spellings}
        shared = {
            term: own
            for term, own in texts.items()
            if len(own) > 1 or shares[term] >= _MOST or term in repeated
        }
        leading = {text: read[text] for text in itertools.islice(weights, _TITLES_KEPT)}
        return _Counts(shares, shared, repeated, leading, len(weights))

    def _vocabulary(self, counts: _Counts) -> Vocabulary:
        terms, least_titles = {}, min(_LEAST_TITLES, max(2, math.ceil(counts.size / 3)))
        for term, texts in counts.texts.items():
            share, size = counts.shares[term], len(texts)
            usual = max(self._usual.get(term, 0), share / self._topics)
            worth = self.reader.worth(term, sum(each.stress.get(term, 0) for each in texts) / size)
            score = share * math.log1p(share / usual) * size / (size + 1) * worth
            spellings = [each.spellings[term] for each in texts]
            terms[term] = TermFacts(
                share,
                round(score * (1 if share > _APART * usual else _COMMON), 9),
                worth,
                usual,
                tuple(sorted(dict.fromkeys(spellings), key=spellings.count, reverse=True)),
                self.reader.is_plain(term),
                size >= least_titles
                or term in counts.repeated
                or (size > 1 and len(term) > 1 and share >= _MUCH)
                or (share >= _MOST and (size > 1 or counts.size == 1 or self.reader.has_tags)),
            )
        if self._topics > 2 and any(f.is_telling and f.share >= _MUCH for f in terms.values()):
            terms |= {t: terms[t]._replace(is_weak=True) for t in _boilerplate(terms)}
        widest = max((f.share for f in terms.values() if f.is_shared and not f.is_weak), default=0)
        ranked = sorted(terms, key=lambda term: (-terms[term].score, -len(term), term))
        titles = dict.fromkeys(filter(None, map(self.reader.title, counts.leading)))
        own_words = dict.fromkeys(
            spelt
            for item in counts.leading.values()
            for term, spelt in item.spellings.items()
            if len(term) == 1
            and len(spelt) > 1
            and not (term in terms and terms[term].is_weak)
            and not self.reader.is_plain(term)
        )
        return Vocabulary(
            {term: terms[term] for term in ranked},
            [*titles],
            [*own_words],
            max(self._least, _MOST * widest),
        )

    def of_parts(self, lists: TopLists, texts: pa.Array) -> list[Vocabulary]:
        """Return the vocabularies of other lists, scored against the run's topics."""
        topics = _leading(lists, texts, _depth(self._topics))
        read = {text: self.reader.terms(text) for items in topics for text, _ in items}
        return [self._vocabulary(self._counted(items, read)) for items in topics]


def _boilerplate(terms: Mapping[Term, TermFacts]) -> set[Term]:
    """Find the terms that all titles have, and those that run on into one with no space."""
    found = {t for t, facts in terms.items() if min(facts.share, facts.usual) > _EVERYWHERE}
    edges = tuple(term[0] for term in found if len(term) == 1 and is_unspaced(term[0]))
    return found | {t for t in terms if t[0].startswith(edges) or t[-1].endswith(edges)}


def _depth(topics: int) -> int:
    return int(np.clip(_ITEMS_READ // max(topics, 1), *_ITEMS_PER_TOPIC))


def _leading(lists: TopLists, texts: pa.Array, depth: int) -> tuple[_Items, ...]:
    found = []
    for start, end in itertools.pairwise(lists.starts.tolist()):
        own = slice(start, min(end, start + depth))
        said = (text or "" for text in texts.take(lists.items[own]).to_pylist())
        found.append(tuple(zip(said, lists.probabilities[own].tolist(), strict=True)))
    return tuple(found)


_latest = lru_cache(maxsize=1)(TopicTerms)


def topic_terms(lists: TopLists, texts: pa.Array) -> TopicTerms:
    """Read the topics' terms. `texts` are by item. A repeated call reuses the last one's work."""
    return _latest(_leading(lists, texts, _depth(len(lists.starts) - 1)))


def term_shares(lists: TopLists, texts: pa.Array) -> sparse.csr_array:
    """Return (topics, terms): the share of each topic's leading items that has each term.

    The terms are those that set some topic apart. A term in only one of a topic's titles counts
    as 0 there, unless that title is most of the topic.
    """
    topics = [each.terms for each in topic_terms(lists, texts).vocabularies]
    telling = {t for terms in topics for t, f in terms.items() if f.is_telling and f.is_shared}
    columns = {term: at for at, term in enumerate(sorted(telling))}
    rows = [sorted((columns[t], f.share) for t, f in own.items() if t in columns) for own in topics]
    cells = np.array([cell for row in rows for cell in row]).reshape(-1, 2)
    starts = np.cumsum([0, *map(len, rows)])
    return sparse.csr_array(
        (cells[:, 1], cells[:, 0].astype(np.int64), starts), (len(rows), len(columns))
    )
