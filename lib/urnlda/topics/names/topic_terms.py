"""The terms that are true of each topic.

A term is true of a topic if enough of its typical items have it, and far more of them than chance
would give if they were like the other topics' items. Some of its likeliest items must have it too,
since those are what a reader sees beside the name.
"""

import functools
import itertools
import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from scipy import sparse
from scipy.special import rel_entr

from urnlda.model.top_lists import TopLists
from urnlda.topics.names.item_terms import ColumnReader, Term
from urnlda.topics.names.typical_items import LeadingItems

_SAMPLE_SIZE = 5000
_COMMON = 0.1  # of the other topics' items


class Standard(NamedTuple):
    """What makes a term true of a topic."""

    share: float  # of its typical items
    seen: float  # of its likeliest items, which are those that a reader sees first
    evidence: float  # the log-likelihood ratio of that share, against the other topics'


CATEGORY = Standard(0.6, 0.5, 2.5)
_WORD = Standard(0.25, 0.25, 5)  # Words can share a name, and many more may pass by chance.
NEARLY = 0.75
"""A term that is this true may stay in a name, but not enter one."""


class NameTexts(NamedTuple):
    """What names are made from. Each array is by item."""

    titles: pa.Array
    others: Sequence[pa.Array]  # columns of categories, tags or text
    has_title_terms: bool = True  # Otherwise titles are used only where `others` fail.


class Item(NamedTuple):
    """What a typical item offers to a name."""

    title: str
    terms: dict[Term, str]  # with their spellings


class Vocabulary(NamedTuple):
    """What one topic could be called."""

    items: list[Item]  # from the most typical
    shares: dict[Term, float]  # of the items, for each term that several have
    truth: dict[Term, float]  # 1 or more for a true term, and less for one that falls short
    rarity: dict[Term, float]  # minus the log of its share in the other topics


class Parts(NamedTuple):
    """What one name has to cover: a theme's topics, a merged topic's parts, or one topic."""

    vocabularies: Sequence[Vocabulary]
    shares: Sequence[float]


class TopicTerms:
    """The vocabularies of a run's topics."""

    def __init__(self, lists: LeadingItems, texts: NameTexts) -> None:
        self._texts, listed = texts, np.unique(lists.typical.items)
        sample = listed[:: len(listed) // _SAMPLE_SIZE + 1]
        self._readers = [
            ColumnReader([*filter(None, column.take(sample).to_pylist())], are_titles=at == 0)
            for at, column in enumerate([texts.titles, *texts.others])
        ]
        self.capitalised = self._readers[0].capitalised
        self.has_title_terms = texts.has_title_terms
        self._item = functools.cache(self._read_item)
        typical = self._items(lists.typical)
        self._size = sum(map(len, typical))
        self._counts = Counter(term for items in typical for item in items for term in item.terms)
        self.has_terms = bool(self._counts)
        self.vocabularies = self._vocabularies(lists)
        have_words = sum(
            any(truth >= 1 and not term.is_category for term, truth in each.truth.items())
            for each in self.vocabularies
        )
        # Where few topics share words, titles are proper names, which share a lone word by chance.
        self._has_proper_names = 2 * have_words < len(typical)
        if self._has_proper_names:
            self.vocabularies = [*map(_of_proper_names, self.vocabularies)]

    def of_parts(self, lists: LeadingItems, shares: Sequence[float]) -> Parts:
        """Return the parts of a merged topic, judged against the run's topics."""
        parts = self._vocabularies(lists)
        return Parts([*map(_of_proper_names, parts)] if self._has_proper_names else parts, shares)

    def _vocabularies(self, lists: LeadingItems) -> list[Vocabulary]:
        return [*map(self._vocabulary, self._items(lists.typical), self._items(lists.likeliest))]

    def _items(self, lists: TopLists) -> list[list[Item]]:
        """Read each list's items, but for those that have no text."""
        own = (lists.items[start:end].tolist() for start, end in itertools.pairwise(lists.starts))
        return [
            [item for item in map(self._item, each) if item.title or item.terms] for each in own
        ]

    def _read_item(self, item: int) -> Item:
        texts = [each[item].as_py() or "" for each in (self._texts.titles, *self._texts.others)]
        terms = self._readers[0].terms(texts[0]) if self.has_title_terms else {}
        for reader, text in zip(self._readers[1:], texts[1:], strict=True):
            terms |= reader.terms(text)
        return Item(self._readers[0].title(texts[0]), terms)

    def _vocabulary(self, items: list[Item], likeliest: list[Item]) -> Vocabulary:
        counts, size = Counter(term for item in items for term in item.terms), len(items)
        shares = {term: count / size for term, count in counts.items() if count >= min(2, size)}
        seen = Counter(term for item in likeliest for term in item.terms)
        others, truth, rarity, common = max(self._size - size, 0), {}, {}, []
        for term, share in shares.items():
            elsewhere = min(max(self._counts[term] - counts[term], 0), others)
            usual, least = (elsewhere + 0.1) / (others + 1), CATEGORY if term.is_category else _WORD
            evidence = size * (rel_entr(share, usual) + rel_entr(1 - share, 1 - usual))
            ratios = share / least.share, seen[term] / size / least.seen, evidence / least.evidence
            truth[term] = round(min(ratios), 6) if share > usual else 0
            rarity[term] = round(-math.log(usual), 6)
            if usual >= _COMMON and evidence < least.evidence and not term.is_category:
                common.append(term.text)
        # A common word says no more for being joined to a telling one, as in `chess pro`.
        edges = tuple(common)
        for term in (each for each in truth if not each.is_category and each.text not in edges):
            if term.text.startswith(edges) or term.text.endswith(edges):
                truth[term] = 0
        return Vocabulary(items, shares, truth, rarity)

    def of_topics(self, topics: Sequence[int], shares: Sequence[float]) -> Parts:
        """Return some of the run's topics, by position. `shares` are those of all."""
        return Parts([self.vocabularies[at] for at in topics], [shares[at] for at in topics])

    def term_shares(self) -> sparse.csr_array:
        """Return (topics, terms): the share of a topic's items that has each term true of any."""
        true = {term for each in self.vocabularies for term in each.truth if each.truth[term] >= 1}
        columns = {term: at for at, term in enumerate(sorted(true))}
        table = sparse.dok_array((len(self.vocabularies), len(columns)))
        for topic, each in enumerate(self.vocabularies):
            for term in sorted(true & each.shares.keys()):
                table[topic, columns[term]] = each.shares[term]
        return table.tocsr()


def _of_proper_names(vocabulary: Vocabulary) -> Vocabulary:
    """Let a lone word enter a name only if it is on as many items as a category has to be."""
    truth = {
        term: min(own, NEARLY)
        for term, own in vocabulary.truth.items()
        if len(term.words) == 1
        and not term.is_category
        and vocabulary.shares[term] < CATEGORY.share
    }
    return vocabulary._replace(truth=vocabulary.truth | truth)
