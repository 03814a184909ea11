"""Text in any script: how it is cleaned, where its words are, and which spellings are one word."""

import difflib
import html
import re
import unicodedata
from collections.abc import Iterator, Sequence
from functools import lru_cache
from html.entities import html5
from itertools import groupby

import regex

_INVISIBLE = "\u200b\u200e\u200f\u202a-\u202e\u2066-\u2069\ufeff"
CONTROL = f"[\x00-\x1f\x7f-\x9f\u2028\u2029{_INVISIBLE}]"
"""The pattern of a control character. ZWNJ and ZWJ are spelling, and do not match."""
ENTITY = r"&(?:amp;)*(#[0-9]{1,7}|#[xX][0-9a-fA-F]{1,6}|[A-Za-z][A-Za-z0-9]{1,31});"
"""The pattern of an HTML entity, however often an export has escaped its ampersand."""

_CONTROLS, _INVISIBLES = regex.compile(f" *(?:{CONTROL} *)+"), regex.compile(f"[{_INVISIBLE}]")
_ENTITIES = regex.compile(ENTITY)
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}ーｰﾞﾟ\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"
_LETTERS = rf"[[\p{{L}}\p{{N}}]--{_UNSPACED}][[\p{{L}}\p{{M}}\p{{N}}\u200c\u200d]--{_UNSPACED}]*"
_SIGNS = r"(?:(?<=\p{L})(?:\+\+|[+#](?![\p{L}\p{N}])))?"  # C++, C#
_WORDS, _COMPOUNDS = (
    regex.compile(
        rf"(?V1)([{_UNSPACED}&&\w][[{_UNSPACED}&&\w]\p{{M}}]*)"
        rf"|{_LETTERS}(?:(?:{joiner}){_LETTERS})*{_SIGNS}"
    )
    for joiner in ("_", r"[-_'’&.]|(?<=\d)[,/](?=\d)")
)
_HAS_UNSPACED = regex.compile(_UNSPACED)
# Marks that writers often leave out. Those of other scripts, and Vietnamese's own, make new words.
_ACCENTS = regex.compile(
    r"(?V1)(?<=[\p{Latin}\p{Greek}])[\p{Mn}--[\u0309\u031b\u0323]]+(?!\p{Mn})"
    r"|(?<=[\p{Arabic}\p{Hebrew}]\p{Mn}*)\p{Mn}|(?<=е)\u0308"
)
_VARIANTS = str.maketrans("ıيىك’", "iییک'", "\u200c\u200d\u0640\ufe0f")
_KEPT_IN_KEYS = regex.compile(rf"[\p{{L}}\p{{M}}\p{{N}}]+{_SIGNS}")

_LEAST_LIKENESS = 0.8


def without_controls(text: str) -> str:
    """Drop invisible control characters, and put one space for each run of the others."""
    return _CONTROLS.sub(" ", _INVISIBLES.sub("", text)).strip(" ")


def without_entities(text: str) -> str:
    """Decode HTML entities. One needs its semicolon, so `Cut&copy` stays as it is."""

    def decoded(found: regex.Match) -> str:
        name = found[1]
        return html.unescape(f"&{name};") if name[0] == "#" else html5.get(f"{name};", f"&{name};")

    return _ENTITIES.sub(decoded, text)


def is_unspaced(text: str) -> bool:
    """Tell whether text has letters of a script that puts no spaces between words."""
    return not text.isascii() and bool(_HAS_UNSPACED.search(text))


def _unspaced_words(text: str) -> Iterator[str]:
    from icu4py.breakers import WordBreaker

    # ICU spells out a katakana word that it cannot place, letter by letter.
    for are_letters, run in groupby(WordBreaker(text, "und"), _is_one_katakana):
        words = list(run)
        yield from ["".join(words)] if are_letters else words


def _is_one_katakana(word: str) -> bool:
    return len(word) == 1 and "ァ" <= word <= "ー"


def word_spans(text: str, *, keep_compounds: bool = False) -> Iterator[tuple[int, int]]:
    """Yield where each word begins and ends.

    ICU's dictionaries split the scripts that have no spaces. With `keep_compounds`, `t-shirt`,
    `men's` and `1.5kg` are one word each.
    """
    for found in (_COMPOUNDS if keep_compounds else _WORDS).finditer(text):
        if found.lastindex is None:
            yield found.span()
            continue
        start = found.start()
        for word in _unspaced_words(found[0]):
            yield start, start + len(word)
            start += len(word)


def caseless(text: str) -> str:
    """Return a spelling without case, width or joiners. Turkish's İ, I, ı and i are one letter."""
    if text.isascii():
        return text.lower()
    return unicodedata.normalize("NFKC", text).replace("İ", "i").casefold().translate(_VARIANTS)


@lru_cache(maxsize=1 << 16)
def folded(text: str) -> str:
    """Return a spelling without case or optional accents."""
    bare = _ACCENTS.sub("", unicodedata.normalize("NFD", caseless(text)))
    return unicodedata.normalize("NFC", bare)


def folded_words(text: str) -> list[str]:
    """Return a text's words, in the spelling by which they are compared."""
    return [folded(text[start:end]) for start, end in word_spans(text)]


def name_key(name: str) -> str:
    """Return a key shared by names that differ only in case, accents, spaces and punctuation."""
    return "".join(_KEPT_IN_KEYS.findall(folded(name))) or name


def near_miss(wanted: str, known: Sequence[str]) -> str | None:
    """Return a known value that is a typing error away, or that begins with all of `wanted`.

    Values with other digits, like two sizes or two codes, are never near.
    """
    digits = re.findall(r"\d+", wanted)
    known = [each for each in known if re.findall(r"\d+", each) == digits]
    longer = (each for each in known if re.match(rf"{re.escape(wanted)}[\W_]", each))
    close = difflib.get_close_matches(wanted, known, 1, _LEAST_LIKENESS)
    return close[0] if close else next(longer, None)
