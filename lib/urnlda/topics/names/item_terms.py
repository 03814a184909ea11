"""The terms of an item's text: its tags, and the runs of words that could stand in a name."""

import itertools
from collections import Counter
from collections.abc import Sequence
from enum import Enum, auto
from typing import NamedTuple

import regex

from urnlda.contracts import MAX_NAME_LENGTH
from urnlda.topics.names import weak_words
from urnlda.topics.names.weak_words import ENGLISH_FUNCTION_WORDS, function_words
from urnlda.values.words import caseless, is_unspaced, without_controls, word_spans

_LONGEST_TEXT, _LONGEST_TERM, _LONGEST_PHRASE = 400, 3, 5  # characters, words, words
_SHORT_TERM = 16  # characters. Such a term may have more words, as in Vietnamese.
_PLAIN_WORTH, _LETTER_WORTH, _MODIFIER_WORTH = 0.2, 0.5, 0.6
_TAGS_SHARE, _DOTTED_SHARE, _CAPITALS_SHARE = 0.1, 0.03, 0.5  # of all texts
_BREAKS = regex.compile(
    r"""[|;\n()\[\]{}"、，。>（）「」『』《》｜／；：،؛।]|(?<!\d),|,(?!\d)|\s[-/–—:+·]\s|:\s"""
)
_MARKUP = regex.compile(  # Only HTML's own names count, since a title may have <Live> in it.
    r"(?i)</?(?:(?P<inline>a|b|i|u|em|strong|span|font|small|big|sup|sub|mark)"
    r"|br|hr|p|div|ul|ol|li|h[1-6]|img|table|tbody|tr|td|th)(?:\s+[\w-]+=[^<>]{0,400})?\s*/?>"
)
_JOINED_TAGS = regex.compile(r"\p{L}_\p{L}.*\s|\s.*\p{L}_\p{L}")
_TURKISH, _GREEK = regex.compile("[İıĞğ]"), regex.compile(r"\p{Greek}")
_LONE_LETTER = regex.compile(r"(?V1)[\p{L}--\p{Han}--\p{Hangul}--\p{Katakana}]")
_LETTERS = regex.compile(r"\p{L}+")
_PLURAL = regex.compile(r"(?<=[a-z]{2}(?:x|ch|sh|ss))es$|(?<=[a-z]{2}[a-hj-rtv-z])s$")

Term = tuple[str, ...]
"""A term's words, without case or plural endings."""


class _Kind(Enum):
    CONTENT = auto()
    PLAIN = auto()  # a colour or the like
    LINK = auto()  # only ever inside a term
    SET = auto()  # only ever at a term's end
    MEASURE = auto()  # never in a term


_TELLING = (_Kind.CONTENT, _Kind.PLAIN)


class _Phrase(NamedTuple):
    text: str
    spans: list[tuple[int, int]]
    words: list[str]  # caseless

    @classmethod
    def of(cls, text: str) -> "_Phrase":
        text = text.replace("_", " ")
        text = " ".join((text if text.isprintable() else without_controls(text)).split())
        spans = list(word_spans(text, keep_compounds=True))
        return cls(text, spans, [caseless(text[start:end]) for start, end in spans])


class ItemTerms(NamedTuple):
    """What one text offers to a name."""

    spellings: dict[Term, str]
    # Those that say most of the item, from 0 to 1: its commonest tags, or else the terms that end
    # a noun phrase, as `bag` does in `lunch bag with strap`
    stress: dict[Term, float]


class TermReader:
    """Reads terms from texts, by the habits of the catalogue from which `sample` comes."""

    def __init__(self, sample: Sequence[str]) -> None:
        def share(pattern: regex.Pattern) -> float:
            found = sum(bool(pattern.search(text[:_LONGEST_TEXT])) for text in sample)
            return found / max(len(sample), 1)

        # Where words are joined as in `new_wave synthpop`, a space parts one tag from the next.
        self.has_tags = share(_JOINED_TAGS) > _TAGS_SHARE
        self._is_turkish = share(_TURKISH) > _DOTTED_SHARE
        self._has_capitals = sum(map(str.isupper, sample)) > _CAPITALS_SHARE * len(sample)
        different = dict.fromkeys(phrase for text in sample for phrase in self._phrases(text))
        phrases = [_Phrase.of(phrase).words for phrase in different]
        self._function_words = function_words(phrases)
        links = Counter(word for each in phrases for word in each if word in self._function_words)
        in_english = sum(links[word] for word in ENGLISH_FUNCTION_WORDS if len(word) > 1)
        is_ascii = 2 * sum(map(str.isascii, sample)) > len(sample)
        self._has_nouns_last = is_ascii and 2 * in_english >= links.total()
        self._tags: dict[str, tuple[Term, str] | None] = {}
        self._known: dict[str, tuple[_Kind, str]] = {}

    def _cased(self, text: str) -> str:
        """Lower a text that is all in capitals.

        Turkish and Greek keep theirs, from which `ı` and the accents cannot be told.
        """
        is_shouted = text.isupper() and (self._has_capitals or " " in text.strip())
        if not is_shouted or len(text) <= 3 or self._is_turkish or "İ" in text:
            return text
        return text if _GREEK.search(text) else text.lower()

    def _phrases(self, text: str) -> list[str]:
        text = _without_markup(text)
        if len(text) > _LONGEST_TEXT:
            text = regex.sub(r"\s\S{0,40}$", "", text[: _LONGEST_TEXT + 1])
        parts = _BREAKS.split(self._cased(weak_words.without_promotions(text)))
        if self.has_tags:
            parts = [tag for part in parts for tag in part.split()]
        return parts

    def _word(self, word: str) -> tuple[_Kind, str]:
        """Return a word's kind and its stem."""
        if word not in self._known:
            stem, kind = _PLURAL.sub("", word), _Kind.CONTENT
            if weak_words.is_set(word):
                kind = _Kind.SET
            elif weak_words.is_measure(word):
                kind = _Kind.MEASURE
            elif (
                word in self._function_words
                or _LONE_LETTER.fullmatch(word)
                or weak_words.is_empty(word)
            ):
                kind = _Kind.LINK
            elif weak_words.is_plain(word):
                kind = _Kind.PLAIN
            self._known[word] = kind, word if weak_words.is_plain(stem) else stem
        return self._known[word]

    def _kinds(self, words: Sequence[str]) -> list[_Kind]:
        kinds = [self._word(word)[0] for word in words]
        for at in range(1, len(words)):
            is_counted = at > 1 and words[at - 2] == "of"  # a set of 3 bags
            if (
                words[at - 1][-1:].isdigit()
                and weak_words.is_unit_word(words[at])
                and not is_counted
            ):
                kinds[at] = _Kind.MEASURE
            elif kinds[at - 1] is _Kind.SET and (words[at] == "of" or words[at].isdigit()):
                kinds[at - 1] = _Kind.MEASURE
        return kinds

    def terms(self, text: str) -> ItemTerms:
        """Return a text's tags, or else each run of a few words and each short phrase."""
        found, phrases = ItemTerms({}, {}), Counter(self._phrases(text))
        most = max(phrases.values(), default=1)
        for phrase, count in phrases.items():
            if not self.has_tags:
                self._add_runs(_Phrase.of(phrase), found)
            elif tag := self._tag(phrase):
                found.spellings.setdefault(*tag)
                found.stress[tag[0]] = min(1, found.stress.get(tag[0], 0) + count / most)
        return found

    def _tag(self, text: str) -> tuple[Term, str] | None:
        if text not in self._tags:
            phrase, _, words = _Phrase.of(text)
            kinds = self._kinds(words)
            is_usable = (
                any(kind in _TELLING for kind in kinds)
                and kinds[0] not in (_Kind.MEASURE, _Kind.SET)
                and (words[0] not in self._function_words or len(words[0]) == 1)
                and len(phrase) <= MAX_NAME_LENGTH
            )
            term = tuple(self._word(word)[1] for word in words)
            self._tags[text] = (term, phrase) if is_usable else None
        return self._tags[text]

    def _add_runs(self, phrase: _Phrase, found: ItemTerms) -> None:
        text, spans, words = phrase
        kinds, size = self._kinds(words), len(words)
        stems = tuple([self._word(word)[1] for word in words])
        has_unspaced = is_unspaced(text)
        longest = _LONGEST_PHRASE if has_unspaced else _LONGEST_TERM
        for first in range(size):
            if kinds[first] not in _TELLING:
                continue
            is_whole = first == 0 and size <= _LONGEST_PHRASE
            for last in range(first, min(first + _LONGEST_PHRASE, size)):
                kind, spelt = kinds[last], text[spans[first][0] : spans[last][1]]
                is_repeat = last > first and stems[last] == stems[last - 1]
                room = MAX_NAME_LENGTH if is_whole or last < first + longest else _SHORT_TERM
                if kind is _Kind.MEASURE or is_repeat or len(spelt) > room:
                    break
                if kind is not _Kind.LINK:
                    term = stems[first : last + 1]
                    term = _run_together(term) if has_unspaced else term
                    found.spellings.setdefault(term, spelt)
                    if last == size - 1 or kinds[last + 1] not in (_Kind.CONTENT, _Kind.SET):
                        found.stress[term] = 1

    def is_plain(self, term: Term) -> bool:
        """Tell whether a term is only colours and the like."""
        return all(self._word(word)[0] is not _Kind.CONTENT for word in term)

    def worth(self, term: Term, stress: float) -> float:
        """Say from 0 to 1 how well a term with this mean stress tells what things are."""
        if self.is_plain(term):
            return _PLAIN_WORTH
        if len(term) == 1 and len(term[0]) == 1:
            return _LETTER_WORTH
        if self.has_tags:
            return stress
        if self._has_nouns_last:
            return _MODIFIER_WORTH + (1 - _MODIFIER_WORTH) * stress
        return 1.0

    def title(self, text: str) -> str:
        """Return a whole title as it would stand in a name, without a leading size or pack."""
        lines = weak_words.without_promotions(_without_markup(text)[:_LONGEST_TEXT])
        if self.has_tags:
            lines = ", ".join(dict.fromkeys(lines.split()))
        title, spans, words = _Phrase.of(self._cased(lines))
        kinds = self._kinds(words)
        first = next((at for at, k in enumerate(kinds) if k in _TELLING), None)
        # A bare number may be part of a name, as in `50 Cent`.
        if any(
            kind is not _Kind.LINK and any(map(weak_words.is_unit_word, _LETTERS.findall(word)))
            for kind, word in zip(kinds[:first], words, strict=False)
        ):
            return "" if first is None else _shortened(title[spans[first][0] :])
        return _shortened(title) if words else ""

    def capitalised(self, name: str) -> str:
        """Begin a name with a capital, unless its first word has a case of its own."""
        if not name.split()[0].islower() or len(name[0].title()) > 1:
            return name
        return ("İ" if self._is_turkish and name[0] == "i" else name[0].title()) + name[1:]


def _without_markup(text: str) -> str:
    """Drop HTML's tags, and put a line break for each that would part the text."""
    return _MARKUP.sub(lambda tag: "" if tag["inline"] else "\n", text) if "<" in text else text


def _run_together(term: Term) -> Term:
    """Join a term's unspaced words, since ICU splits one compound in different ways by context."""
    runs = itertools.groupby(term, is_unspaced)
    return tuple(word for is_run, words in runs for word in (["".join(words)] if is_run else words))


def _shortened(title: str) -> str:
    """Cut a long title after a whole word."""
    if len(title) <= MAX_NAME_LENGTH:
        return title
    ends = (end for _, end in word_spans(title, keep_compounds=True) if end < MAX_NAME_LENGTH)
    return title[: max(ends, default=MAX_NAME_LENGTH - 1)] + "…"
