"""The names that a topic, or a group of topics, could have, and whether an earlier one fits."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from urnlda.contracts import MAX_NAME_LENGTH
from urnlda.kernels.arrays import Float64Array
from urnlda.topics.names.item_terms import Term
from urnlda.topics.names.topic_terms import TermFacts, Vocabulary
from urnlda.values.words import is_unspaced

_TERMS_PER_NAME, _TERMS_TRIED = 3, 12
_STEM_LENGTH, _OVERLAP = 6, 3  # letters
_MOST, _NEARLY, _ALL_BUT = 0.55, 0.7, 0.9  # of another term's share
_WORTH_ADDING, _STILL_FITS = 0.3, 0.4  # of another score
_LEAST_ADDED, _SLACK = 0.08, 0.7
_LARGE_PART = 0.2  # of a group
_BESIDE_THE_FIRST = 0.2  # A later term of a group is on this much of what its first is on.
_FULLER = 0.6  # of the items with `cases` have `cake cases`, for a group to be called that
_LEAST_EXCESS = 0.1  # of a term's share, where it is as common in other topics


def _joined(pieces: Iterable[str]) -> str:
    """Join the first piece and as many of the others as there is room for."""
    kept: list[str] = []
    for piece in pieces:
        if len(kept) < _TERMS_PER_NAME and len(", ".join([*kept, piece])) <= MAX_NAME_LENGTH:
            kept.append(piece)
    return ", ".join(kept)


def _ending_in(name: str, piece: str) -> str:
    """Add a piece to a name, which gives up later terms for the room. "" if there is none."""
    pieces = name.split(", ")[: _TERMS_PER_NAME - 1]
    names = (", ".join([*pieces[:count], piece]) for count in range(len(pieces), 0, -1))
    return next((each for each in names if len(each) <= MAX_NAME_LENGTH), "")


def _same(left: str, right: str) -> bool:
    """Tell whether two spellings differ at most in their first letter's case."""
    first = (each[:1].replace("İ", "i").lower() for each in (left, right))
    return left[1:] == right[1:] and len({*first}) == 1


def _pieces(name: str) -> list[str]:
    """Split a name, and leave out the number that may tell it from a sibling's."""
    pieces = name.split(", ")
    return pieces[:-1] if len(pieces) > 1 and pieces[-1].isdigit() else pieces


def _length(term: Term) -> int:
    """Count a term's words, or its letters where it has no spaces."""
    return sum(len(word) if is_unspaced(word) else 1 for word in term)


def _is_within(short: Term, long: Term) -> bool:
    if len(short) == 1 and is_unspaced(short[0]):
        return any(short[0] in word for word in long)
    return any(long[at : at + len(short)] == short for at in range(len(long)))


def _is_alike(left: str, right: str) -> bool:
    """Tell whether two words say the same, as `electronic` and `electronica` do."""
    if left[:_STEM_LENGTH] == right[:_STEM_LENGTH]:
        return True
    # Unspaced terms that overlap are pieces of one compound.
    return is_unspaced(left) and (left[:_OVERLAP] in right or right[:_OVERLAP] in left)


class TopicOffers(NamedTuple):
    """The names of one topic. Each leads with a term that is true of it, or with a whole title."""

    vocabulary: Vocabulary

    def spelt(self, term: Term) -> str:
        return self.vocabulary.terms[term].spellings[0]

    def _fullest(self, term: Term, among: Iterable[Term]) -> Term:
        """Return the longest term that nearly all items with `term` have: `cake cases`."""
        terms = self.vocabulary.terms
        least, is_telling = _NEARLY * terms[term].share, terms[term].is_telling
        longer = (
            each
            for each in among
            if terms[each].share >= least
            and _is_within(term, each)
            and (terms[each].is_telling or not is_telling)
        )
        return max(longer, key=_length, default=term)

    def whole_terms(self) -> dict[Term, TermFacts]:
        """Return the terms, less those that are only the `bag` of a few items' `sleeping bag`."""
        longer = self.vocabulary.true_terms(_SLACK)
        return {
            term: facts
            for term, facts in self.vocabulary.terms.items()
            if facts.share >= _MOST or _length(self._fullest(term, longer)) == _length(term)
        }

    def terms(self) -> list[Term]:
        """List a true term, and then the best that each say something new."""
        terms, true = self.vocabulary.terms, self.vocabulary.true_terms()
        if not true:
            return []
        chosen = [self._fullest(self._noun(true), true)]
        others = [t for t, f in terms.items() if f.is_telling and f.share >= _LEAST_ADDED]
        used = {*chosen[0]}
        for term in others:
            if len(chosen) < _TERMS_TRIED and not any(_is_alike(a, b) for a in term for b in used):
                # A lead of one word may come again in its kinds: `bag, lunch bag`.
                taken = used - {*chosen[0]} if len(chosen[0]) == 1 else used
                chosen.append(self._fullest(term, filter(taken.isdisjoint, others)))
                used |= {*chosen[-1]}
        return chosen

    def _noun(self, true: Sequence[Term]) -> Term:
        """Return the best term, or what its items are, if it is only their brand or the like."""
        terms = self.vocabulary.terms
        best = terms[true[0]]
        nouns = (
            term
            for term in true
            if terms[term].share >= max(_MOST, _ALL_BUT * best.share)
            and _ALL_BUT * terms[term].worth > best.worth
            and terms[term].score >= _WORTH_ADDING * best.score
        )
        return next(nouns, true[0])

    def _best_terms(self, chosen: Sequence[Term]) -> list[Term]:
        terms, (lead, *others) = self.vocabulary.terms, chosen
        least = _WORTH_ADDING * terms[lead].score
        added = [t for t in others if terms[t].score >= least and terms[t].is_shared]
        # `Alarm clock` says more than `Clock, alarm clock`, if most of the clocks are such.
        for kind in added:
            is_most = terms[kind].share > _MOST * terms[lead].share
            if _is_within(lead, kind) and is_most and kind in self.vocabulary.true_terms():
                return [kind, *(term for term in added if term != kind)]
        return [lead, *added]

    def names(self) -> Iterator[str]:
        """Yield the best name, and then those that tell it from a sibling's."""
        chosen, titles = self.terms(), self.vocabulary.titles
        if not chosen:
            yield from (_joined([titles[0], *titles[at:]]) for at in range(1, len(titles) + 1))
            return
        yield _joined(map(self.spelt, self._best_terms(chosen)))
        lead = self.spelt(chosen[0])
        for piece in (*map(self.spelt, chosen[1:]), *self._leading_words(lead)):
            yield _ending_in(lead, piece)

    def _leading_words(self, lead: str) -> list[str]:
        return [each for each in self.vocabulary.own_words if each.lower() not in lead.lower()]

    def _term_spelt(self, piece: str) -> Term | None:
        terms = self.vocabulary.terms.items()
        return next((t for t, f in terms if any(_same(piece, s) for s in f.spellings)), None)

    def _leads_with_title(self, name: str) -> bool:
        return any(
            _same(name[: len(title)], title) and name[len(title) : len(title) + 2] in ("", ", ")
            for title in self.vocabulary.titles
        )

    def fits(self, name: str) -> bool:
        """Tell whether an earlier name is still true, and nearly as good as the best."""
        vocabulary, pieces = self.vocabulary, _pieces(name)
        terms, found = vocabulary.terms, [self._term_spelt(piece) for piece in pieces]
        if found[0] not in vocabulary.true_terms(_SLACK):
            return self._leads_with_title(name) and not vocabulary.true_terms(1 / _SLACK)
        for piece, term in zip(pieces[1:], found[1:], strict=True):
            if terms[term].is_weak if term else piece not in vocabulary.own_words:
                return False
        best = self._best_terms(chosen)[:_TERMS_PER_NAME] if (chosen := self.terms()) else []
        score = sum(terms[term].score for term in found if term)
        return score >= _STILL_FITS * sum(terms[term].score for term in best)

    def has_telling(self, piece: str) -> bool:
        term = self._term_spelt(piece)
        return term is not None and self.vocabulary.terms[term].is_telling

    def is_covered_by(self, name: str) -> bool:
        """Tell whether any piece of a group's name is true of this topic."""
        pieces, true = _pieces(name), self.vocabulary.true_terms(_SLACK)
        return any(
            self._term_spelt(piece) in true or self._leads_with_title(", ".join(pieces[at:]))
            for at, piece in enumerate(pieces)
        )


class _GroupTerm(NamedTuple):
    """One term in a group of topics."""

    spelt: str
    parts: set[int]  # of which it is true
    sizes: Float64Array  # (parts,) the share of the group that is in each part and has the term
    worth: float  # from 0 to 1: how well it says what things are, and sets the group apart


class _Piece(NamedTuple):
    """A term of a group's name, and the shares of the group that it is the first to cover."""

    spelt: str
    of_parts: float  # in the parts of which it is true
    of_items: float  # in the items that have it


class GroupOffers:
    """The names of a merged topic or a theme. Each covers the group's larger parts."""

    def __init__(self, parts: Sequence[Vocabulary], shares: Sequence[float]) -> None:
        worded = sorted(
            (
                (share + 1e-12, part)
                for share, part in zip(shares, parts, strict=True)
                if part.titles
            ),
            key=lambda each: -each[0],
        )
        total = sum(share for share, _ in worded)
        self._shares = [share / total for share, _ in worded]
        self._parts = [TopicOffers(part) for _, part in worded]
        self._pieces = self._covering()

    def _group_terms(self) -> dict[Term, _GroupTerm]:
        """Gather the terms that are true of some part. A part with none offers its first title."""
        shares, own = np.array(self._shares), [part.whole_terms() for part in self._parts]
        true_of, found = defaultdict[Term, list[int]](list), dict[Term, _GroupTerm]()
        for at, part in enumerate(self._parts):
            for term in (true := [t for t in part.vocabulary.true_terms() if t in own[at]]):
                true_of[term].append(at)
            if not true:
                title, sizes = part.vocabulary.titles[0], shares * (np.arange(len(shares)) == at)
                found.setdefault((title,), _GroupTerm(title, {at}, _STILL_FITS * sizes, 1))
        for term, parts in true_of.items():
            sizes = shares * [each[term].share if term in each else 0 for each in own]
            worths = [each[term].worth if term in each else 0 for each in own]
            worth = (sizes * worths).sum() / sizes.sum()
            excess = max(1 - own[parts[0]][term].usual / sizes.sum(), _LEAST_EXCESS)
            spelt = self._parts[parts[0]].spelt(term)
            found[term] = _GroupTerm(spelt, {*parts}, sizes, worth**2 * excess)
        return found

    def _covering(self) -> list[_Piece]:
        """List terms, each of which is on most of the items that the earlier ones leave."""
        terms, found = self._group_terms(), list[_Piece]()
        shares, covered = np.array(self._shares), set[int]()
        left = np.ones(len(shares))  # of each part's items, if terms are independent
        while terms and len(found) < _TERMS_TRIED:
            sizes = {term: float((each.sizes * left).sum()) for term, each in terms.items()}
            gains = {term: sizes[term] * each.worth for term, each in terms.items()}
            core = max(gains, key=gains.__getitem__)
            fuller = (
                term
                for term in terms
                if _is_within(core, term)
                and min(sizes[term] - _FULLER * sizes[core], gains[term] - _MOST * gains[core]) >= 0
                and len(terms[term].spelt) <= MAX_NAME_LENGTH // 2
            )
            best = max(fuller, key=_length, default=core)
            spelt, parts, own, _ = terms[best]
            found.append(_Piece(spelt, shares[sorted(parts - covered)].sum(), sizes[best]))
            left, covered = left * (1 - own / shares), covered | parts
            terms = {
                term: each
                for term, each in terms.items()
                if not _is_within(term, best) and not _is_within(core, term)
            }
        return found

    def _best(self) -> str:
        first, *others = self._pieces
        least = _BESIDE_THE_FIRST * first.of_items
        added = (each for each in others if each.of_items >= least or each.of_parts >= _LARGE_PART)
        return _joined(each.spelt for each in (first, *added))

    def names(self) -> Iterator[str]:
        """Yield the best name, and then those that add a term to it."""
        if not self._parts:
            return
        yield (best := self._best())
        more = (part.spelt(term) for part in self._parts for term in part.terms())
        for piece in (*(each.spelt for each in self._pieces), *more):
            if piece.lower() not in best.lower() and len(best) + len(piece) < MAX_NAME_LENGTH - 1:
                yield f"{best}, {piece}"

    def fits(self, name: str) -> bool:
        """Tell whether an earlier name still covers the group about as well as the best does."""
        if not self._parts:
            return False
        was, best = ([p.is_covered_by(each) for p in self._parts] for each in (name, self._best()))
        lost = [s for s, old, new in zip(self._shares, was, best, strict=True) if new and not old]
        covered = sum(share for share, new in zip(self._shares, best, strict=True) if new)
        pieces = _pieces(name)
        is_true = all(
            any(
                part.is_covered_by(piece) or (at and part.has_telling(piece))
                for part in self._parts
            )
            for at, piece in enumerate(pieces)
        )
        return (
            is_true and max(lost, default=0) < _LARGE_PART and sum(lost) <= (1 - _SLACK) * covered
        )
