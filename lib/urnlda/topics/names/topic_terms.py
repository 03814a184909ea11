"""The terms that are true of a topic, or of a group of topics.

A term is true if enough of the leading items have it, and far more of them than chance would give
if they were like the other topics' items. That must hold of the typical items, and also of the
likeliest, since those are what a reader sees beside the name.
"""

import functools
import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from scipy import sparse
from scipy.special import rel_entr

from urnlda.model.top_lists import TopLists
from urnlda.topics.names.item_terms import ColumnReader, Kind, Term
from urnlda.topics.names.typical_items import LeadingItems

_SAMPLE_SIZE = 5000
_COMMON = 0.1  # of the other topics' items
_HALF_WEIGHT_RANK = 10  # An item this far down a list counts half as much as the first.

MOST = 0.55
"""A term that so many items have may speak for them all."""
_SOME = 0.15  # A word that so many have may be one of several.
# Log-likelihood ratios. There are many more words than categories to pass by chance.
_EVIDENCE = {Kind.CATEGORY: 2.0, Kind.WORDS: 5.0}
_RUNS = Kind.WORDS, Kind.KEY_PHRASE


class NameTexts(NamedTuple):
    """What names are made from. Each array is by item."""

    titles: pa.Array
    others: Sequence[pa.Array]  # columns of categories, tags or text
    has_title_terms: bool = True  # Otherwise titles are used only where `others` fail.


Spellings = dict[Term, str]


class Subject:
    """What one name has to cover: the leading items of some topics, each topic by its share."""

    def __init__(self) -> None:
        self.size = 0.0  # its share of the log
        self.typical, self.likeliest = Counter[int](), Counter[int]()  # weights, by item
        self.holders = defaultdict[Term, set[int]](set)
        self.truth = dict[Term, float]()  # 1 or more for a true term, and less for any other
        self.rarity = dict[Term, float]()  # minus the log of a term's share in the other topics
        self.is_own = dict[Term, bool]()  # whether it has half of the run's use of a term

    def shares(self, items: Iterable[int]) -> tuple[float, float]:
        """Return the weight of some items among the typical, and among the likeliest."""
        own = sorted(items)
        return sum(self.typical[at] for at in own), sum(self.likeliest[at] for at in own)

    def share(self, term: Term) -> float:
        """Return a term's share. The likeliest items can make up for the typical only in part."""
        typical, likeliest = self.shares(self.holders[term])
        return round(min(likeliest, (3 * typical + likeliest) / 4), 9)


class TopicTerms:
    """The terms of a run's leading items."""

    def __init__(self, lists: LeadingItems, texts: NameTexts) -> None:
        self._lists, self._texts, listed = lists, texts, np.unique(lists.typical.items)
        self._topics = range(len(lists.typical.starts) - 1)
        sample = listed[:: len(listed) // _SAMPLE_SIZE + 1]
        self._readers = [
            ColumnReader([*filter(None, column.take(sample).to_pylist())], are_titles=at == 0)
            for at, column in enumerate([texts.titles, *texts.others])
        ]
        self.capitalised = self._readers[0].capitalised
        self.has_title_terms = texts.has_title_terms
        self.of_item = functools.cache(self._read_item)
        typical = [*filter(None, map(self.of_item, lists.typical.items.tolist()))]
        self._size, self._counts = len(typical), Counter(itertools.chain.from_iterable(typical))
        self.has_terms = any(term.kind in _EVIDENCE for term in self._counts)
        # Where few topics share words, titles are proper names, which share a lone word by chance.
        self.has_proper_names = False
        have_words = (any(term.kind == Kind.WORDS for term in own) for own in self._true_terms())
        self.has_proper_names = 2 * sum(have_words) < len(self._topics)

    def _read_item(self, item: int) -> Spellings:
        title, *others = (
            each[item].as_py() or "" for each in (self._texts.titles, *self._texts.others)
        )
        found = Spellings()
        for reader, text in zip(self._readers[1:], others, strict=True):
            found |= reader.terms(text)
        if self.has_title_terms:
            found |= self._readers[0].terms(title) | self._readers[0].key_phrases(title)
        return found | self._readers[0].title(title)

    def _true_terms(self) -> Iterator[set[Term]]:
        """Yield the true terms of each of the run's topics."""
        for topic in self._topics:
            yield {term for term, truth in self.subject({topic: 1}).truth.items() if truth >= 1}

    def _listed(self, lists: TopLists, topic: int) -> list[int]:
        """Return a topic's items, but for those that have no text."""
        own = lists.items[lists.starts[topic] : lists.starts[topic + 1]]
        return [*filter(self.of_item, own.tolist())]

    def subject(self, shares: dict[int, float], lists: LeadingItems | None = None) -> Subject:
        """Judge some topics together. `shares` go by position in `lists`, or else in the run."""
        lists, found = lists or self._lists, Subject()
        found.size = sum(shares.values())
        for weights, each in zip((found.typical, found.likeliest), lists, strict=True):
            for topic, share in shares.items():
                items = self._listed(each, topic)
                by_rank = [1 / (rank + _HALF_WEIGHT_RANK) for rank in range(len(items))]
                scale = share / (found.size * sum(by_rank) or 1)
                weights.update({at: own * scale for at, own in zip(items, by_rank, strict=True)})
        for item in found.typical.keys() | found.likeliest.keys():
            for term in self.of_item(item):
                found.holders[term].add(item)
        typical = [item for topic in shares for item in self._listed(lists.typical, topic)]
        counts = Counter(term for item in typical for term in self.of_item(item))
        others, common = max(self._size - len(typical), 0), []
        for term, count in counts.items():
            usual = (min(max(self._counts[term] - count, 0), others) + 0.1) / (others + 1)
            found.rarity[term] = round(-math.log(usual), 6)
            found.is_own[term] = 2 * count >= self._counts[term]
            is_shared = count >= min(2, len(typical)) and term.kind in _EVIDENCE
            share, evidence = min(found.share(term), 1) if is_shared else 0, 0.0
            if share > usual:
                evidence = rel_entr(share, usual) + rel_entr(1 - share, 1 - usual)
                evidence *= len(typical) / _EVIDENCE[term.kind]
            found.truth[term] = round(min(share / self._least_share(term), evidence), 6)
            if usual >= _COMMON and evidence < 1 and term.kind == Kind.WORDS:
                common.append(term.text)
        # A common word says no more for being joined to a telling one, as in `chess pro`.
        edges = tuple(common)
        for term in (each for each in counts if edges and each.kind in _RUNS):
            if term.text.startswith(edges) or term.text.endswith(edges):
                del found.truth[term]
        return found

    def _least_share(self, term: Term) -> float:
        is_lone = self.has_proper_names and len(term.words) == 1
        return MOST if is_lone or term.kind == Kind.CATEGORY else _SOME

    def term_shares(self) -> sparse.csr_array:
        """Return (topics, terms): the share of a topic's items that has each term true of any."""
        columns = {term: at for at, term in enumerate(sorted(set().union(*self._true_terms())))}
        table = sparse.dok_array((len(self._topics), len(columns)))
        for topic in self._topics:
            items = self._listed(self._lists.typical, topic)
            counts = Counter(term for at in items for term in self.of_item(at) if term in columns)
            for term, count in counts.items():
                table[topic, columns[term]] = count / len(items) * (count >= min(2, len(items)))
        return table.tocsr()
