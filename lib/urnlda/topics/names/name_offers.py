"""The names that a topic, or a group of topics, could have, and whether an earlier one fits."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from urnlda.contracts import MAX_NAME_LENGTH
from urnlda.topics.names.item_terms import LONG_TITLE, Term
from urnlda.topics.names.topic_terms import CATEGORY, NEARLY, Item, Vocabulary
from urnlda.values.words import caseless, name_key, word_spans

_PIECES, _TRIED = 3, 8
_WORTH_ADDING, _TOO_LITTLE = 0.1, 0.5  # of the items: for another term, and for terms alone
_AGAIN = 0.3  # An item that the name already covers counts this much.


class Name(NamedTuple):
    """A name, and the keys of the titles in it."""

    text: str
    titles: frozenset[str] = frozenset()


class NameOffers:
    """The names of some topics together, each of which counts by its share. One topic is such too.

    A name is a category if one is true, and then the words that cover most items, or else titles.
    """

    def __init__(self, parts: Sequence[Vocabulary], shares: Sequence[float]) -> None:
        total = sum(shares) or 1
        cells = [
            (share / (rank + 0.5) ** 2, share / total / len(part.items), item)
            for part, share in zip(parts, shares, strict=True)
            for rank, item in enumerate(part.items)
        ]
        cells.sort(key=lambda cell: -cell[0])  # Each part's first items come early.
        self._weights, self._items = [cell[1] for cell in cells], [cell[2] for cell in cells]
        self._holders = defaultdict[Term, set[int]](set)
        for at, item in enumerate(self._items):
            for term in item.terms:
                self._holders[term].add(at)

        self._truth, self._rarity = Counter[Term](), dict[Term, float]()
        for part in parts:
            self._truth |= Counter(part.truth)
            self._rarity = part.rarity | self._rarity
        self._shares = {term: self._weight(self._holders[term]) for term in self._truth}

    def _weight(self, items: Iterable[int]) -> float:
        return round(sum(self._weights[at] for at in sorted(items)), 9)

    def _coverage(self, terms: Iterable[Term]) -> float:
        return self._weight({at for term in terms for at in self._holders[term]})

    def _items_with(self, terms: Sequence[Term]) -> list[Item]:
        """List the items that have a term, if one is given."""
        return [self._items[at] for at in sorted(self._holders[terms[0]])] if terms else self._items

    def _spellings(self, term: Term) -> list[str]:
        found = Counter(item.terms[term] for item in self._items_with([term]))
        return [spelt for spelt, _ in found.most_common()]

    def _spelt(self, terms: Iterable[Term]) -> list[str]:
        return [self._spellings(term)[0] for term in terms]

    def _true(self, least: float = 1.0) -> tuple[list[Term], list[Term]]:
        """List the categories and the words that are true of a part, and not rare in the whole.

        Each list goes from the term that best sets the whole apart.
        """
        true = [
            term
            for term, share in self._shares.items()
            if self._truth[term] >= least
            and share >= least * (CATEGORY.share if term.is_category else _WORTH_ADDING)
        ]
        true.sort(key=lambda t: (-self._shares[t] * self._rarity[t], -len("".join(t.words)), t))
        return [t for t in true if t.is_category], [t for t in true if not t.is_category]

    def _covering(self, terms: Sequence[Term], head: Sequence[Term]) -> list[Term]:
        """Choose the terms that each say most about the items, as far as there is room."""
        chosen, covered = list[Term](), set[int]()

        def gain(term: Term) -> float:
            new = self._weight(self._holders[term] - covered)
            return new + _AGAIN * (self._shares[term] - new)

        def is_of_use(term: Term) -> bool:
            said, is_new = [*head, *chosen], covered.isdisjoint(self._holders[term])
            return (
                gain(term) >= _WORTH_ADDING
                and len(", ".join(self._spelt([*said, term]))) <= MAX_NAME_LENGTH
                and not any(term.text in each.text for each in said)
                and all(
                    each.text in term.text or is_new or not _overlap(term, each) for each in chosen
                )
            )

        while len(chosen) < _PIECES and (left := [*filter(is_of_use, terms)]):
            chosen.append(max(left, key=lambda term: gain(term) * len(term.words)))
            covered |= self._holders[chosen[-1]]
        return chosen

    def names(self, used: Collection[str], *, has_title_terms: bool) -> Iterator[Name]:
        """Yield names from the best. None has a title whose key is in `used`."""
        categories, true_words = self._true()
        lead = categories[:1]
        words = self._covering(true_words, lead)
        head, said = "".join(f"{each}: " for each in self._spelt(lead)), self._spelt(words)
        if lead and not words and not has_title_terms:
            yield _joined("", self._spelt(categories[:_PIECES]))
        if lead and not words and lead[0]._replace(is_category=False) in true_words:
            yield _joined(head, [])  # The titles would only repeat the category.
        if words and self._coverage(words) < _TOO_LITTLE:
            rest = [item for item in self._items_with(lead) if item.terms.keys().isdisjoint(words)]
            short = [each for each in _titles(rest, used) if len(each.text) <= LONG_TITLE]
            yield _joined(head, said, short)
        if words:
            yield _joined(head, said)
            for term in true_words[
                :_TRIED
            ]:  # Siblings differ in another word, or else in their titles.
                if not any(_overlap(term, each) for each in (*lead, *words)):
                    yield _joined(head, [*said[: _PIECES - 1], *self._spelt([term])])
            head = f"{said[0]}: "
        if titles := _titles(self._items_with(words[:1] or lead), used, words[:1]):
            name, first = _joined(head, [], titles), titles[0]
            yield name if name.titles else first._replace(text=_shortened(head + first.text))
        yield Name(head.removesuffix(": "))

    def still_fitting(self, name: str) -> Name | None:
        """Return an earlier name if it is made of terms that are nearly true, and typical titles.

        It gives way if it lacks a category, or words, that are by now plainly true.
        """
        categories, words = self._true(NEARLY)
        pieces = dict[str, Term | Name]()
        for cut in ([], *([term] for term in words)):
            pieces |= {
                caseless(each.text): each for each in _titles(self._items_with(cut), (), cut)
            }
        for term in (*words, *categories):
            pieces |= dict.fromkeys(map(caseless, self._spellings(term)), term)
        if (found := _read(caseless(name), pieces)) is None:
            return None
        said = [each for each in found if isinstance(each, Term)]
        for plain in self._true(1 / NEARLY):
            best = self._covering(plain, [])[:2]
            if self._coverage(said) < NEARLY * self._coverage(best):
                return None
        return Name(name, frozenset().union(*(e.titles for e in found if isinstance(e, Name))))


def _overlap(left: Term, right: Term) -> bool:
    """Tell whether two terms have a word in common."""
    return any(
        Term((word,), False).text in other.text
        for term, other in ((left, right), (right, left))
        for word in term.words
    )


def _titles(items: Sequence[Item], used: Collection[str], cut: Sequence[Term] = ()) -> list[Name]:
    """List the titles that no name has, less a term of `cut` that begins or ends them."""
    found = []
    for title, terms in items:
        text, key = title, name_key(title)
        for spelt in (terms[term] for term in cut):
            text = text.removeprefix(f"{spelt} ").removesuffix(f" {spelt}").strip(" ,:-")
        if text and key not in used:
            found.append(Name(text, frozenset([key])))
    return found


def _joined(head: str, terms: Sequence[str], titles: Sequence[Name] = ()) -> Name:
    """Join the terms, and the most and earliest titles that fit and do not repeat one another."""
    titles = [each for each in titles if len(head + each.text) <= MAX_NAME_LENGTH]
    ranks = range(min(len(titles), _TRIED))
    sizes = range(1, _PIECES - len(terms) + 1)
    choices = [each for size in sizes for each in itertools.combinations(ranks, size)]
    for choice in sorted(choices, key=lambda each: -sum(1 / (rank + 2) for rank in each)):
        pieces = [*terms, *(titles[rank].text for rank in choice)]
        text, pairs = head + ", ".join(pieces), itertools.permutations(map(name_key, pieces), 2)
        if len(text) <= MAX_NAME_LENGTH and not any(left in right for left, right in pairs):
            return Name(text, frozenset().union(*(titles[rank].titles for rank in choice)))
    if terms and len(head + ", ".join(terms)) > MAX_NAME_LENGTH:
        return _joined(head, terms[:-1])
    return Name((head + ", ".join(terms)).removesuffix(": "))


def _shortened(text: str) -> str:
    """Cut a long text after a whole word."""
    ends = (end for _, end in word_spans(text, keep_compounds=True) if end < MAX_NAME_LENGTH)
    return text[: max(ends, default=MAX_NAME_LENGTH - 1)] + "…"


def _read(name: str, pieces: dict[str, Term | Name]) -> list[Term | Name] | None:
    """Return the pieces that a name is made of, or None if it has anything else."""
    if name in pieces:
        return [pieces[name]]
    for at in range(len(name)):
        is_piece = name[at : at + 2] in (", ", ": ") and name[:at] in pieces
        if is_piece and (rest := _read(name[at + 2 :], pieces)):
            return [pieces[name[:at]], *rest]
    cut = (each for text, each in pieces.items() if name[-1:] == "…" and text.startswith(name[:-1]))
    return next(([each] for each in cut), None)
