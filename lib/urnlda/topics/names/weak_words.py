"""The words that say little of what an item is: function words, colours, sizes and boilerplate."""

from collections import Counter
from collections.abc import Sequence
from functools import cache

import regex

from urnlda.values.words import caseless, is_unspaced

_ENGLISH = (
    "a an and are as at be by for from in into is it its my of on or our per that the this to "
    "with without you your"
)
ENGLISH_FUNCTION_WORDS = frozenset(_ENGLISH.split())
_MOSTLY, _SELDOM = 0.7, 0.25  # of a word's uses
_LEAST_USE = 0.02  # A language's linking words are used this often per phrase.
_ARTICLE_LENGTH = 3


@cache
def _stop_lists() -> dict[str, frozenset[str]]:
    """Return each language's stop words. Where both libraries list a language, both must agree."""
    import stop_words
    import stopwordsiso

    lists = {}
    for language in sorted(stopwordsiso.langs()):
        words = frozenset(map(caseless, stopwordsiso.stopwords(language)))
        second = frozenset(map(caseless, stop_words.safe_get_stop_words(language)))
        lists[language] = words & second or words
    return lists


def _languages(links: Counter[str], least: float) -> list[frozenset[str]]:
    """Return the stop lists that account for the words that stand between other words."""
    english = _stop_lists()["en"]
    left = {word for word in links if len(word) < 3 or word not in english} - ENGLISH_FUNCTION_WORDS
    lists = [each for each in _stop_lists().values() if each is not english]
    found: list[frozenset[str]] = []
    while True:
        best = max(lists, key=lambda each: (sum(links[word] for word in left & each), -len(each)))
        seen = left & best
        # One plain word, such as `hat` or `pan`, may as well be English.
        is_sure = len(seen) > 2 or any(len(word) == 2 or not word.isascii() for word in seen)
        if sum(links[word] for word in seen) < least or not is_sure:
            return found
        found.append(best)
        left -= seen


def function_words(phrases: Sequence[Sequence[str]]) -> frozenset[str]:
    """Find the function words among phrases of caseless words."""
    uses = Counter(word for phrase in phrases for word in phrase)
    first = Counter(phrase[0] for phrase in phrases if phrase)
    last = Counter(phrase[-1] for phrase in phrases if phrase)
    leading_on = {word for word, count in uses.items() if last[word] <= _SELDOM * count}
    links = Counter(
        {w: uses[w] for w in leading_on if uses[w] - first[w] - last[w] >= _MOSTLY * uses[w]}
    )
    articles = Counter({w: uses[w] for w in leading_on if len(w) <= _ARTICLE_LENGTH})
    evidence = links | Counter({w: count for w, count in articles.items() if len(w) == 2})
    in_english = sum(uses[word] for word in ENGLISH_FUNCTION_WORDS if len(word) > 1)
    listed = frozenset().union(
        *_languages(evidence, max(_LEAST_USE * len(phrases), _SELDOM * in_english, 1))
    )
    found = {w for w in listed if w in links or (w in articles and not is_unspaced(w))}
    return ENGLISH_FUNCTION_WORDS | found


def _words(text: str) -> frozenset[str]:
    return frozenset(caseless(text).split())


_PACKS = _words(
    """set sets pack packs pk pkt pcs pc piece pieces count ct qty pair pairs dozen multipack size
    xxs xs xl xxl xxxl x-large x-small xx-large ml cl dl kg mg lb lbs oz fl cm mm ltr gr gb tb mah
    stück stk packung größe lot lote taille talla tamaño unidades uds pièces pezzi confezione stuks
    szt adet seti paketi шт мл кг гр см мм размер набор упаковка セット サイズ 個入 枚入 套装 세트
    개입 사이즈 แพ็ค ขนาด ชิ้น กรัม पैक सेट ग्राम عدد مل جرام گرم"""
)
_SETS = _words("set sets seti セット 套装 세트")
_UNITS = _words(
    """g l m x in inch inches ft foot feet yd qt quart gal gallon gram grams gramm kilo pound pounds
    ounce ounces liter liters litre litres litro litros meter meters metre metres watt volt ply
    tier cans roll rolls sheets bottles bags servings г л 個 本 枚 袋 入 入り 个 件 只 片
    包 克 斤 毫升 装 개 매"""
)
_PLAIN = _words(
    """black white red green blue yellow pink purple orange brown grey gray silver gold ivory cream
    beige navy multicolour multicolor schwarz weiß rot grün blau gelb grau braun rosa noir noire
    blanc blanche rouge vert bleu jaune gris negro negra blanco blanca rojo roja verde azul amarillo
    nero bianco rosso blu preto branco vermelho zwart wit rood blauw siyah beyaz kırmızı mavi yeşil
    черный чёрный белый красный синий зеленый серый ブラック ホワイト レッド ブルー グレー ピンク
    黒 白 赤 青 黑色 白色 红色 蓝色 블랙 화이트 أسود أبيض أحمر काला सफेद लाल
    small medium large big little mini giant extra new classic premium deluxe original"""
)
_EMPTY = _words(
    """design designs style assorted asstd colour colours color colors coloured colored misc other
    item items product products various shape shaped"""
)
_QUANTITY = regex.compile(r"(?:x|set|pack|pk|size)?-?\d[\d.,/x×-]*(?P<unit>.*)")
_NO_UNIT = regex.compile(r"(?:\d\d)?\d0'?s|[23]d")  # 80s, 3D
_LONGEST_UNIT = 4
_TAGS = regex.compile(
    r"【[^】]*】|〔[^〕]*〕|［[^］]*］|\[[^\],]*\]|＼[^／]*／|([★☆◆■])[^★☆◆■]{1,12}\1"
)
_PROMOTIONS = regex.compile(
    r"(?i)\b(?:free (?:shipping|delivery)|(?:on|hot) sale|best ?seller|\d+ ?% off|versandkostenfrei"
    r"|livraison gratuite|env[ií]o gratis|frete gr[aá]tis|ücretsiz kargo)\b"
    r"|送料無料|送料込み?|あす楽|ポイント\d+倍|包邮|包郵|免運|正品|官方旗舰店|限时特价|무료배송|ส่งฟรี"
)


def without_promotions(text: str) -> str:
    """Put a line break for each promotion, such as `【送料無料】`, unless that leaves no text."""
    bare = _PROMOTIONS.sub("\n", _TAGS.sub("\n", text))
    return bare if any(map(str.isalnum, bare)) else text


def is_measure(word: str) -> bool:
    """Tell whether a caseless word is a number, a size or a pack."""
    if found := _QUANTITY.fullmatch(word):
        unit = found["unit"]
        is_unit = len(unit) <= _LONGEST_UNIT or is_unit_word(unit) or not unit.isalpha()
        return is_unit and not _NO_UNIT.fullmatch(word)
    return word in _PACKS or not any(map(str.isalpha, word))


def is_unit_word(word: str) -> bool:
    """Tell whether a caseless word is a unit when it follows a number."""
    return word in _UNITS or word in _PACKS


def is_set(word: str) -> bool:
    """Tell whether a caseless word may end a thing's name, as in `tea set`, though it is a pack."""
    return word in _SETS


def is_plain(word: str) -> bool:
    """Tell whether a caseless word is a colour or the like, which says little without a noun."""
    return word in _PLAIN


def is_empty(word: str) -> bool:
    """Tell whether a caseless word, such as `design`, could be said of any product."""
    return word in _EMPTY
