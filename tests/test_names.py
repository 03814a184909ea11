import itertools
import random
import string

import numpy as np
import pyarrow as pa
import pytest
import regex
from hypothesis import given, settings
from hypothesis import strategies as st

from urnlda.model.top_lists import TopLists, reordered
from urnlda.topics.names.naming import Naming, name_themes, name_topics
from urnlda.topics.names.topic_terms import term_shares, topic_terms
from urnlda.values.words import CONTROL, name_key


def listed(*topics):
    """Each topic is its items' texts, which are equally likely."""
    sizes = [len(each) for each in topics]
    probabilities = np.repeat(1 / np.maximum(sizes, 1), sizes)
    lists = TopLists(np.cumsum([0, *sizes]), np.arange(sum(sizes)), probabilities)
    return lists, pa.array([text for each in topics for text in each], pa.large_string())


def names_of(*topics, given=(), earlier=(), shares=None):
    naming = Naming(dict(given), dict(earlier))
    return name_topics(*listed(*topics), range(len(topics)), shares or [1] * len(topics), naming)


def leads(names):
    return [name.split(", ")[0] for name in names]


def titles(form, *choices):
    return [form.format(*words) for words in itertools.product(*map(str.split, choices))]


CAKES = ["RED CAKE CASES", "PINK CAKE CASES", "SET OF 60 CAKE CASES", "RED CAKE STAND"]
CLOCKS = ["RED WALL CLOCK", "PINK WALL CLOCK", "SET OF 2 WALL CLOCK"]
KITES = titles("{} kite", "delta stunt parafoil diamond sled rokkaku")
LAMPS = titles("{} lamp", "desk floor reading bedside arc lava")
SEED = titles("{} bird seed", "finch robin winter husked suet millet thistle wild")


def test_a_name_is_what_sets_a_topic_apart():
    assert leads(names_of(CAKES, CLOCKS)) == ["Cake cases", "Wall clock"]


def test_tags_that_are_parted_by_spaces_never_run_together():
    tags = ["new_wave synthpop new_wave", "new_wave synthpop"], ["k_pop korean", "k_pop korean"]
    parts = [set(name.lower().split(", ")) for name in names_of(*tags)]
    assert parts == [{"new wave", "synthpop"}, {"k pop", "korean"}]


@pytest.mark.parametrize("siblings", [1, 5, 40])
def test_a_topic_leads_with_a_true_term_though_its_siblings_have_it(siblings):
    mixed = [
        *SEED,
        *titles("{} bird seed", "a1 b2 c3 d4 e5 f6 g7 h8"),
        *titles("{} fuse", "ax bx cx"),
    ]
    names = names_of(*[SEED] * siblings, mixed, earlier={siblings: "Fuse"})
    assert set(leads(names)) == {"Bird seed"}


def test_siblings_differ_in_their_brand():
    brands = [titles(brand + " {} bird seed", "finch robin wild suet") for brand in ("Pip", "Wren")]
    assert names_of(*brands, KITES, LAMPS)[:2] == ["Bird seed, Pip", "Bird seed, Wren"]


@pytest.mark.parametrize("size", ["15lbs", "set/10", "500 ml", "pack of 12", "XL", "6-pack", "2 L"])
def test_sizes_and_packs_never_lead(size):
    sized = [f"{size} {each}" for each in [*KITES[:3], "anvil", "bell", "comb", "drum"]]
    unshared = [f"{size} {each}" for each in ["easel", "flute", "gong"]]
    names = names_of(sized, unshared, LAMPS, earlier={0: size, 1: f"{size} easel"})
    assert leads(names) == ["Kite", "Easel", "Lamp"]


def test_colours_and_empty_words_give_way_to_things():
    red = [f"red {each} design" for each in [*KITES[:3], "anvil", "bell", "comb"]]
    assert leads(names_of(red, LAMPS, earlier={0: "Red"})) == ["Kite", "Lamp"]
    assert names_of(red, LAMPS, earlier={0: "Kite, design"})[0] == "Kite"


def test_proper_names_stand_whole():
    bands = ["The Paper Owls", "9 Volt Choir", "Mara Quill"], ["Ivo & the Tides", "DJ Fennel"]
    assert leads(names_of(*bands)) == ["The Paper Owls", "Ivo & the Tides"]


def test_titles_of_pure_noise_stand_whole():
    draw = random.Random(1)
    words = ["".join(draw.choices(string.ascii_lowercase, k=6)) for _ in range(800)]
    topics = [[" ".join(draw.sample(words, 3)) for _ in range(50)] for _ in range(20)]
    assert leads(names_of(*topics)) == [each[0].capitalize() for each in topics]


def test_very_uneven_topics_each_get_their_own_word():
    topics = (
        titles("{} {} tea", "oolong jasmine mint chai sencha", "loose bagged"),
        KITES,
        LAMPS[:2],
    )
    assert leads(names_of(*topics, shares=[0.98, 0.0199, 0.0001])) == ["Tea", "Kite", "Lamp"]


@pytest.mark.parametrize(
    ("form", "things", "others"),
    [
        ("【期間限定】{1}の{0}", "財布 バッグ パック", "本革 職人 北欧 人気"),
        ("{1}{0}" + "厂家直销品质保证全国联保" * 4, "雨伞 茶杯 猫砂", "折叠 儿童 户外 创意"),
        ("{0}สำหรับ{1}", "รองเท้า กระเป๋า หมวก", "เด็ก ผู้หญิง นักเรียน กีฬา"),
        ("[오늘출발] {1} {0}", "우산 지갑 양말", "튼튼한 가벼운 예쁜 남성"),
        ("{1} के लिए {0}", "बाल बिल जूते", "बच्चों महिलाओं घर यात्रा"),
        ("{0} من {1}", "حقيبة كرسي طاولة", "الجلد الخشب المعدن القماش"),
        ("{0} {1}", "کتاب\u200cها گل\u200cدان میز", "چوبی زیبا ساده ارزان"),
        ("{1} {0}", "ISPANAK İNCİR FISTIK", "TAZE İRİ YERLİ DOĞAL"),
        ("La {0} de {1}", "Mesa Silla Cama", "roble pino nogal haya"),
        ("{0} für {1}", "Uhr Schal Mütze", "Damen Herren Kinder Babys"),
        ("{1} {0}", "C++ C# Rust", "Modern Practical Concise Applied"),
        ("{1} {0} 12", "Hat Tee Fire", "Oak Steel Pine Wire"),
    ],
)
def test_a_name_is_the_shared_word_in_any_language(form, things, others):
    assert names_of(*(titles(form, each, others) for each in things.split())) == things.split()


@pytest.mark.parametrize("links", ["für mit aus", "pour avec de", "для из с", "con para de"])
def test_no_term_begins_or_ends_with_a_function_word(links):
    topics = [
        titles(f"{{}} {link} {{}}", f"Ab{k} Cd{k} Ef{k} Gh{k}", f"Ij{k} Kl{k} Mn{k}")
        for k, link in zip("xyz", links.split(), strict=True)
    ]
    terms = [term.lower().split() for name in names_of(*topics) for term in name.split(", ")]
    assert {word for term in terms for word in (term[0], term[-1])}.isdisjoint(links.split())


def test_a_term_of_many_short_words_stays_whole():
    things = ["Máy xay sinh tố", "Thức ăn cho chó", "Cà phê"]
    others = ["cao cấp màu đen", "giá rẻ loại lớn", "chính hãng mẫu mới", "nhập khẩu bền đẹp"]
    assert names_of(*([f"{thing} {each}" for each in others] for thing in things)) == things


def test_a_word_that_every_topic_has_a_little_of_leads_no_name():
    oddments = [f"{'budget ' * (n % 4 == 0)}{each * 3}" for n, each in enumerate("bcdfghjkmnpq")]
    others = (titles("{} " + each, "budget tin felt oak") for each in ("kite", "lamp", "gnome"))
    assert names_of(oddments, *others)[0] == "Budget bbb, ccc, ddd"


def test_html_tags_are_in_no_name():
    form = '<b>{}</b> {}<br/><span class="sale price">gift</span>'
    topics = [titles(form, "Acme Zed Pip Wren", each) for each in ("Tent", "Guitar", "Kettle")]
    assert names_of(*topics) == ["Tent", "Guitar", "Kettle"]
    assert names_of(["<i>Abba</i>", "Blur <Live>"], ["Cream", "Devo"])[0] == "Abba, Blur <Live>"


def test_a_compound_is_one_term_however_its_neighbours_split_it():
    forms = ["ドッグフード", "小粒ドッグフードセット", "ドッグフードギフト", "ドッグフードパック"]
    assert names_of(forms, KITES, LAMPS)[0] == "ドッグフード"


def test_a_name_stays_while_it_fits_and_a_given_one_always():
    earlier = {0: "Cake", 1: "Garden gnomes"}
    assert names_of(CAKES, CLOCKS, earlier=earlier) == ["Cake", names_of(CAKES, CLOCKS)[1]]
    given = names_of(CAKES, CLOCKS, given={1: "cake-\x07cases"}, earlier={0: "Cake cases"})
    assert given[1] == "cake- cases"
    assert name_key(given[0]) != "cakecases"


@pytest.mark.parametrize(("earlier", "kept"), [("Kite", False), ("Lamp, kite", True)])
def test_a_merged_topics_name_covers_its_parts(earlier, kept):
    parts, texts = listed(KITES, LAMPS, SEED)
    merged = parts._replace(starts=parts.starts[[0, 2, 3]])
    naming = Naming({}, {7: earlier}, {7: (reordered(parts, np.arange(2)), [0.7, 0.3])})
    name = name_topics(merged, texts, [7, 9], [0.5, 0.5], naming)[0]
    assert name == (earlier if kept else "Kite, lamp")


def test_a_theme_is_named_for_most_of_it():
    easter = [titles("easter {} " + each, "tin felt glass") for each in ("egg", "hen", "wreath")]
    lists, texts = listed(*easter, KITES, LAMPS, SEED, [None], CLOCKS)
    theme_of, shares = np.array([0, 0, 0, 1, 1, 2, 3, -1]), [1, 1, 1, 2, 3, 1, 1, 1]

    def names(given, earlier):
        return name_themes(lists, texts, shares, theme_of, [5, 6, 8, 3], Naming(given, earlier))

    assert names({}, {}) == ["Easter", "Lamp, kite", "Bird seed", "Theme 3"]
    assert names({8: "Birds"}, {5: "Egg", 6: "Kite, lamp"})[:3] == ["Easter", "Kite, lamp", "Birds"]


def theme_name(parts, shares, others):
    """Name the theme of `parts`, in a run whose `others` are in no theme."""
    theme_of = np.array([0] * len(parts) + [-1] * len(others))
    shares = [*shares, *[1] * len(others)]
    return name_themes(*listed(*parts, *others), shares, theme_of, [0], Naming({}, {}))[0]


def test_a_word_on_few_of_a_large_topics_items_does_not_lead_its_theme():
    oddments = [*titles("{} heart", "tin felt oak"), *(each * 3 for each in string.ascii_lowercase)]
    assert theme_name([oddments, KITES, LAMPS], [4, 3, 2], [SEED]) == "Kite, lamp, heart"


def test_a_word_that_ends_different_things_does_not_name_their_theme():
    def part(lead, thing, rest):
        forms = titles("{} " + lead, "aa bb cc dd ee"), titles("{} " + thing, "ff gg hh ii")
        return [*forms[0], *forms[1], *(each * 3 for each in rest)]

    parts = part("tent", "sleeping bag", "jklmnop"), part("whisk", "piping bag", "qrstuvw")
    assert leads([theme_name(parts, [3, 2], [KITES, LAMPS, SEED, CLOCKS])]) == ["Tent"]


def test_a_theme_that_is_mostly_one_thing_lists_no_oddments():
    gnomes, hooks = (titles("{} " + each, "tin felt oak") for each in ("gnome", "hook"))
    assert theme_name([KITES, gnomes, hooks], [78, 11, 11], [SEED, LAMPS]) == "Kite"


def test_term_shares_are_of_leading_items_and_the_text_is_read_once():
    lists, texts = listed(KITES, [*KITES[:3], *LAMPS[:3]], [None], ["anvil", "bell", "comb"])
    shares = term_shares(lists, texts).toarray()
    assert shares == pytest.approx(np.array([[1, 0], [0.5, 0.5], [0, 0], [0, 0]]))
    assert topic_terms(lists, texts) is topic_terms(lists, texts)


WORDS = ["TV/MOVIE", "tv", "_", "a_b", "x" * 50, "kite", "of", "12", "red", "猫", "İ", "ß", ","]
texts = st.none() | st.text(max_size=60) | st.lists(st.sampled_from(WORDS)).map(" ".join)
topics = st.lists(st.lists(texts, max_size=4), min_size=1, max_size=6)


@settings(derandomize=True, deadline=None, max_examples=200)
@given(topics)
def test_names_are_short_clean_distinct_and_steady_whatever_the_texts(topics):
    names = names_of(*topics, *topics)
    count, unnamed = len(names), Naming({}, {})
    lists, texts = listed(*topics, *topics)
    themes = name_themes(lists, texts, [1] * count, np.arange(count) % 2, range(3), unnamed)
    for own in names, themes:
        assert all(0 < len(name) <= 40 and not regex.search(CONTROL, name) for name in own)
        assert len(set(map(name_key, own))) == len(own)
    assert names_of(*topics, *topics, earlier=enumerate(names)) == names
