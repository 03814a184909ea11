"""The words that say little of what an item is: function words, colours, sizes and promotions."""

from collections import Counter
from collections.abc import Sequence
from functools import cache

import regex

from urnlda.values.words import caseless

SELDOM = 0.25  # of a word's uses


def _words(text: str) -> frozenset[str]:
    return frozenset(caseless(text).split())


NOUN_FIRST = _words("ar ca es fa fr ga gl he id it ms pt ro sw th vi")
"""The languages that say what a thing is before they describe it."""

# The libraries' lists for English have nouns in them, such as `home` and `computer`.
_ENGLISH = _words(
    """a about an and are as at be by do does for from how i in into is it its me my of on or our
    per that the this to up was we what when who why with without you your"""
)
_PACKS = _words(
    """set sets pack packs pk pkt pcs pc piece pieces count ct qty pair pairs dozen multipack size
    xxs xs xl xxl xxxl x-large x-small xx-large ml cl dl kg mg lb lbs oz fl cm mm ltr gr gb tb mah
    stück stk packung größe lot lote taille talla tamaño unidades uds pièces pezzi confezione stuks
    szt adet seti paketi шт мл кг гр см мм размер набор упаковка セット サイズ 個入 枚入 套装 세트
    개입 사이즈 แพ็ค ขนาด ชิ้น กรัม पैक सेट ग्राम عدد مل جرام گرم"""
)
_PLAIN = _words(
    """black white red green blue yellow pink purple orange brown grey gray silver gold ivory cream
    beige navy multicolour multicolor schwarz weiß rot grün blau gelb grau braun rosa noir noire
    blanc blanche rouge vert bleu jaune gris negro negra blanco blanca rojo roja verde azul amarillo
    nero bianco rosso blu preto branco vermelho zwart wit rood blauw siyah beyaz kırmızı mavi yeşil
    черный чёрный белый красный синий зеленый серый ブラック ホワイト レッド ブルー グレー ピンク
    黒 白 赤 青 黑色 白色 红色 蓝色 블랙 화이트 أسود أبيض أحمر काला सफेद लाल
    small medium large big little mini giant extra new classic premium deluxe original design
    designs style assorted colour colours color colors misc other item items various"""
)
_DECADE = regex.compile(r"(?:\d\d)?\d0'?s|[23]d")  # 80s, and 3D
_QUANTITY = regex.compile(r"(?:x|set|pack|pk|size|of)?-?\d[\d.,/x×-]*\p{L}{0,4}")
_TAGS = regex.compile(
    r"【[^】]*】|〔[^〕]*〕|［[^］]*］|\[[^\],]*\]|＼[^／]*／|([★☆◆■])[^★☆◆■]{1,12}\1"
)
_PROMOTIONS = regex.compile(
    r"(?i)\b(?:free (?:shipping|delivery)|(?:on|hot) sale|best ?seller|\d+ ?% off|versandkostenfrei"
    r"|livraison gratuite|env[ií]o gratis|frete gr[aá]tis|ücretsiz kargo)\b"
    r"|送料無料|送料込み?|あす楽|ポイント\d+倍|包邮|包郵|免運|正品|官方旗舰店|限时特价|무료배송|ส่งฟรี"
)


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
    return lists | {"en": _ENGLISH}


def language_of(phrases: Sequence[Sequence[str]]) -> tuple[str, frozenset[str]]:
    """Find the language of phrases of caseless words, and the function words among them.

    They are the stop words of the language that explains most of them, if they seldom end a phrase.
    """
    uses = Counter(word for phrase in phrases for word in phrase)
    last = Counter(phrase[-1] for phrase in phrases if phrase)
    linking = {word for word, count in uses.items() if last[word] <= SELDOM * count}
    # One word, such as `hat` or `pan`, may be another language's by chance.
    found = {name: own for name, each in _stop_lists().items() if len(own := linking & each) > 1}
    best = max(found, key=lambda name: sum(uses[each] for each in found[name]), default="en")
    return best, _ENGLISH | found.get(best, set())


def without_promotions(text: str) -> str:
    """Put a line break for each promotion, such as `【送料無料】`, unless that leaves no text."""
    bare = _PROMOTIONS.sub("\n", _TAGS.sub("\n", text))
    return bare if any(map(str.isalnum, bare)) else text


def is_measure(word: str) -> bool:
    """Tell whether a caseless word is a number, a size or a pack."""
    if _QUANTITY.fullmatch(word):
        return not _DECADE.fullmatch(word)
    return word in _PACKS or not any(map(str.isalpha, word))


def is_amount(text: str) -> bool:
    """Tell whether caseless text has a number and a unit or a pack, as `set of 3` and `2 l` do."""
    words = regex.findall(r"\p{L}+", text)
    return any(map(str.isdigit, text)) and any(each in _PACKS or each in "lg" for each in words)


def is_plain(word: str) -> bool:
    """Tell whether a caseless word is a colour or the like, which says little without a noun."""
    return word in _PLAIN
