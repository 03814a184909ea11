"""The terms of an item's text: its categories, or the runs of words that could stand in a name."""

import itertools
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from enum import IntEnum
from typing import NamedTuple

import regex

from urnlda.contracts import MAX_NAME_LENGTH
from urnlda.topics.names import weak_words
from urnlda.values.words import caseless, is_unspaced, without_controls, word_spans

_LONGEST_TEXT, _LONGEST_TERM = 400, 5  # characters, words
_LONG_TITLE = 24  # characters. A longer one loses its subtitle.
_STRAY = 0.25  # Where users repeat tags, one with less of the commonest's count is left out.
_JOINED_SHARE, _TURKISH_SHARE = 0.1, 0.03  # of all texts
_ASKING = 0.05  # Where so many titles are questions, they are sentences, which end in no noun.
_UNSHARED = 1 / 3  # of the titles' nouns
_QUESTION = regex.compile("[?？؟]")
_BREAKS = regex.compile(
    r"""[|;\n()\[\]{}"、，。>（）「」『』《》｜／；：،؛।]|(?<!\d),|,(?!\d)|\s[-/–—:+·]\s|:\s"""
)
_TAG_BREAKS, _COMMAS = regex.compile(r"[|;>\n｜；]"), regex.compile(r"[,，、،]")
_TAG_PADDING = regex.compile(r"""^[\s\[{'"]+|[\s\]}'"]+$""")
_MARKUP = regex.compile(  # Only HTML's own names count, since a title may have <Live> in it.
    r"(?i)</?(?:(?P<inline>a|b|i|u|em|strong|span|font|small|big|sup|sub|mark)"
    r"|br|hr|p|div|ul|ol|li|h[1-6]|img|table|tbody|tr|td|th)(?:\s+[\w-]+=[^<>]{0,400})?\s*/?>"
)
_JOINED_TAGS = regex.compile(r"\p{L}_\p{L}.*\s|\s.*\p{L}_\p{L}")
_TURKISH, _GREEK = regex.compile("[İıĞğ]"), regex.compile(r"\p{Greek}")
_LONE_LETTER = regex.compile(r"(?V1)[\p{L}--\p{Han}--\p{Hangul}--\p{Katakana}]")
_PLURAL = regex.compile(r"(?<=[a-z]{2}(?:x|ch|sh|ss))es$|(?<=[a-z]{2}[a-hj-rtv-z])s$")
_LAST_BRACKETS = regex.compile(r"(?<=\S) *\([^()]*\)$")
_YEAR = regex.compile(r"\(((?:19|20)[0-9]{2})\)$")


class Kind(IntEnum):
    CATEGORY = 0
    WORDS = 1
    TITLE = 2
    KEY_PHRASE = 3


class Term(NamedTuple):
    """A category, a run of words, a whole title, or the words of a title that say what it is."""

    words: tuple[str, ...]  # without case or plural endings
    kind: Kind

    @property
    def text(self) -> str:
        """The words, each between spaces if its script has them, so that none matches in part."""
        return "".join(word if is_unspaced(word) else f" {word} " for word in self.words)

    def overlaps(self, other: "Term") -> bool:
        """Tell whether two terms have a word in common."""
        pairs = itertools.product(self.words, other.words)
        return any(a == b or (is_unspaced(a) and (a in b or b in a)) for a, b in pairs)

    def repeats(self, other: "Term") -> bool:
        """Tell whether one of two terms has all the other's words, in any order."""
        return {*self.words} <= {*other.words} or {*other.words} <= {*self.words}


class _Word(NamedTuple):
    start: int
    end: int
    text: str  # without case


class ColumnReader:
    """Reads terms from the texts of one column, by the habits that `texts` show."""

    def __init__(self, texts: Sequence[str], *, are_titles: bool) -> None:
        def share(pattern: regex.Pattern) -> float:
            found = sum(bool(pattern.search(text[:_LONGEST_TEXT])) for text in texts)
            return found / max(len(texts), 1)

        self._is_turkish = share(_TURKISH) > _TURKISH_SHARE
        self._has_capitals = 2 * sum(map(str.isupper, texts)) > len(texts)
        # Where words are joined as in `new_wave synthpop`, a space parts one tag from the next.
        self._has_joined_tags = share(_JOINED_TAGS) > _JOINED_SHARE
        cells = dict.fromkeys(cell for text in texts for cell in self._cells(text))
        self._cells_with = Counter(tag for cell in cells for tag in _split_at_commas(cell))
        tags = Counter(tag for text in texts for tag in {*self._tags(text)})
        self._has_categories = not are_titles and 2 * len(tags) <= tags.total()
        phrases = {each for text in texts for each in self._phrases(text)}
        words = [] if self._has_categories else [_words(each) for each in phrases]
        self._language, self._function_words = weak_words.language_of(words)
        self._nouns = self._nouns_of(phrases) if are_titles and share(_QUESTION) < _ASKING else ()

    def _nouns_of(self, phrases: Iterable[str]) -> set[str]:
        """Find the words that say what things are. Proper names have none: few share a noun."""
        stretches = [own for each in phrases for own in self._stretches(each)]
        nouns = Counter(own[0].text for own in stretches)
        if sum(count == 1 for count in nouns.values()) > _UNSHARED * nouns.total():
            return set()
        uses = Counter(word.text for own in stretches for word in own)
        return {each for each in nouns if nouns[each] >= weak_words.SELDOM * uses[each]}

    def _cleaned(self, text: str) -> str:
        """Drop a text's markup and promotions, cut it after a word, and lower it if it is shouted.

        Turkish and Greek keep their capitals, from which `ı` and the accents cannot be told.
        """
        text = _MARKUP.sub(lambda tag: "" if tag["inline"] else "\n", text)
        if len(text) > _LONGEST_TEXT:
            text = regex.sub(r"\s\S{0,40}$", "", text[: _LONGEST_TEXT + 1])
        text = weak_words.without_promotions(text)
        is_shouted = self._has_capitals and text.isupper() and len(text) > 3
        return (
            text.lower() if is_shouted and not (self._is_turkish or _GREEK.search(text)) else text
        )

    def _cells(self, text: str) -> list[str]:
        text = self._cleaned(text.strip("[]"))
        cells = _TAG_BREAKS.split(text.replace("\r", ""))
        return " ".join(cells).split() if self._has_joined_tags else cells

    def _tags(self, text: str) -> Iterator[str]:
        """Yield a text's tags. A comma parts only those of which one is also seen elsewhere."""
        for cell in self._cells(text):
            tags = _split_at_commas(cell)
            is_list = any(self._cells_with[tag] > 1 for tag in tags)
            yield from tags if is_list else filter(None, [_bare_tag(cell)])

    def _phrases(self, text: str) -> list[str]:
        return [_spaced(each) for each in _BREAKS.split(self._cleaned(text))]

    def _is_link(self, word: str) -> bool:
        return word in self._function_words or bool(_LONE_LETTER.fullmatch(word))

    def _tells(self, word: str) -> bool:
        return not self._is_link(word) and _says_something([word])

    def terms(self, text: str) -> dict[Term, str]:
        """Return a text's terms, each with its spelling."""
        if not self._has_categories:
            runs = dict(run for phrase in self._phrases(text) for run in self._runs(phrase))
            return runs | _period(text)
        counts = Counter(tag for tag in self._tags(text) if len(tag) <= MAX_NAME_LENGTH)
        least = _STRAY * max(counts.values(), default=0)
        tags = ((_words(tag), tag) for tag, count in counts.items() if count >= least)
        return {
            Term(_stems(words), Kind.CATEGORY): tag for words, tag in tags if _says_something(words)
        }

    def _runs(self, phrase: str) -> Iterator[tuple[Term, str]]:
        """Yield each run of a few words that has no measure, and no function word at an end."""
        spans = _placed_words(phrase)
        words = [each.text for each in spans]
        for first, word in enumerate(words):
            if self._is_link(word):
                continue
            for last in range(first, min(first + _LONGEST_TERM, len(words))):
                run, spelt = words[first : last + 1], phrase[spans[first].start : spans[last].end]
                if weak_words.is_measure(run[-1]) or len(spelt) > MAX_NAME_LENGTH:
                    break
                if self._tells(run[-1]):
                    yield Term(_stems(run), Kind.WORDS), spelt

    def _stretches(self, phrase: str) -> Iterator[list[_Word]]:
        """Yield each stretch of telling words, from the end at which its language puts the noun."""
        words, is_noun_first = _placed_words(phrase), self._language in weak_words.NOUN_FIRST
        if is_noun_first:  # Links join a noun to what describes it, as in `mesa de roble`.
            words = [word for word in words if not self._is_link(word.text)]
        for is_telling, own in itertools.groupby(words, lambda word: self._tells(word.text)):
            if is_telling:
                yield [*own][:: 1 if is_noun_first else -1]

    def key_phrases(self, text: str) -> dict[Term, str]:
        """Return a title's nouns, each with the word beside it.

        `Set of 4 wooden spinning tops, red` has `spinning tops`.
        """
        found = {}
        for phrase in self._phrases(text):
            for noun, *others in self._stretches(phrase):
                if others and noun.text in self._nouns:
                    first, last = sorted([noun, others[0]])
                    term = Term(_stems([first.text, last.text]), Kind.KEY_PHRASE)
                    found[term] = phrase[first.start : last.end]
        return found

    def title(self, text: str) -> dict[Term, str]:
        """Return a title as it would stand in a name: with no pack before it, nor year after it."""
        title = _LAST_BRACKETS.sub("", _spaced(self._cleaned(text)))
        series = title.partition(": ")[0]
        if len(title) > _LONG_TITLE and " " in series and not self._is_link(series.split()[-1]):
            title = series
        spans, words = _placed_words(title), _words(title)
        lead = [*itertools.takewhile(lambda w: weak_words.is_measure(w) or self._is_link(w), words)]
        # A bare number may be part of a name, as in `50 Cent`.
        if len(lead) < len(words) and weak_words.is_amount(" ".join(lead)):
            title, words = title[spans[len(lead)].start :], words[len(lead) :]
        telling = [word for word in words if not self._is_link(word)] or words
        return {Term(_stems(telling), Kind.TITLE): title} if words else {}

    def capitalised(self, name: str) -> str:
        """Begin a name with a capital, unless its first word has a case of its own."""
        if not name.split()[0].islower() or len(name[0].title()) > 1:
            return name
        return ("İ" if self._is_turkish and name[0] == "i" else name[0].title()) + name[1:]


def _period(text: str) -> dict[Term, str]:
    """Return the year that ends a text, and its decade. They share a word, so a name has one."""
    if not (found := _YEAR.search(text)):
        return {}
    year, decade = found[1], f"{found[1][:3]}0s"
    return {Term((decade, year), Kind.CATEGORY): year, Term((decade,), Kind.CATEGORY): decade}


def _spaced(text: str) -> str:
    return " ".join(without_controls(text.replace("_", " ")).split())


def _bare_tag(text: str) -> str:
    return _spaced(_TAG_PADDING.sub("", text))


def _split_at_commas(cell: str) -> list[str]:
    return [*filter(None, dict.fromkeys(map(_bare_tag, _COMMAS.split(cell))))]


def _placed_words(text: str) -> list[_Word]:
    spans = word_spans(text, keep_compounds=True)
    return [_Word(start, end, caseless(text[start:end])) for start, end in spans]


def _words(text: str) -> list[str]:
    return [word.text for word in _placed_words(text)]


def _says_something(words: Sequence[str]) -> bool:
    return not all(weak_words.is_measure(word) or weak_words.is_plain(word) for word in words)


def _stems(words: Sequence[str]) -> tuple[str, ...]:
    """Drop plural endings, and join unspaced words, which ICU splits in different ways."""
    runs = itertools.groupby((_PLURAL.sub("", word) for word in words), is_unspaced)
    return tuple(stem for is_run, stems in runs for stem in (["".join(stems)] if is_run else stems))
