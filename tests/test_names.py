import itertools
import random
import string

import numpy as np
import pyarrow as pa
import pytest
import regex
from hypothesis import given, settings
from hypothesis import strategies as st

from urnlda.corpus.sample import Sample
from urnlda.model.top_lists import TopLists
from urnlda.topics.names.naming import Naming, make_names
from urnlda.topics.names.topic_terms import NameTexts, TopicTerms
from urnlda.topics.names.typical_items import LeadingItems, TypicalItems
from urnlda.values.words import CONTROL, name_key


def listed(*topics):
    """Each topic is its typical items: their titles, or else pairs of a title and categories."""
    rows = [row if isinstance(row, tuple) else (row, None) for each in topics for row in each]
    lists = TopLists(np.cumsum([0, *map(len, topics)]), np.arange(len(rows)), np.ones(len(rows)))
    first, second = (pa.array([row[at] for row in rows], pa.large_string()) for at in (0, 1))
    return LeadingItems(lists, lists), NameTexts(first, [second])


def names_of(*topics, given=(), earlier=(), shares=None, has_title_terms=True):
    lists, texts = listed(*topics)
    terms = TopicTerms(lists, texts._replace(has_title_terms=has_title_terms))
    groups = {at: terms.subject({at: own}) for at, own in enumerate(shares or [1] * len(topics))}
    return make_names(groups, terms, Naming(dict(given), dict(earlier)), "Topic")


def name_themes(topics, shares, members, naming):
    terms = TopicTerms(*listed(*topics))
    groups = {
        theme: terms.subject({at: shares[at] for at in own}) for theme, own in members.items()
    }
    return make_names(groups, terms, naming, "Theme")


def films(prefix, *categories):
    """Make twenty films, which have each of `categories` in turn and share no word."""
    letters = string.ascii_lowercase[:20]
    return [
        (f"{prefix}{each * 2} (1999)", own)
        for each, own in zip(letters, itertools.cycle(categories))
    ]


def leads(names):
    return [regex.split("[,:] ", name)[0] for name in names]


def titles(form, *choices):
    return [form.format(*words) for words in itertools.product(*map(str.split, choices))]


CAKES = ["RED CAKE CASES", "PINK CAKE CASES", "SET OF 60 CAKE CASES", "RED CAKE STAND"]
CLOCKS = ["RED WALL CLOCK", "PINK WALL CLOCK", "SET OF 2 WALL CLOCK"]
KITES = titles("{} kite", "delta stunt parafoil diamond sled rokkaku")
LAMPS = titles("{} lamp", "desk floor reading bedside arc lava")
SEED = titles("{} bird seed", "finch robin winter husked suet millet thistle wild")


def test_a_name_is_what_sets_a_topic_apart():
    assert leads(names_of(CAKES, CLOCKS)) == ["Cake cases", "Wall clock"]


def test_a_name_does_not_say_the_same_words_in_two_orders():
    hearts = titles("{} wicker heart", "rustic round slim tall")
    hearts += titles("{} heart of wicker", "woven painted plaited washed")
    assert names_of(hearts, KITES, LAMPS)[0].lower().count("wicker") == 1


def test_tags_that_are_parted_by_spaces_never_run_together():
    tags = films("A", "new_wave synthpop new_wave"), films("B", "k_pop korean")
    parts = [set(name.lower().split(", ")) for name in names_of(*tags, has_title_terms=False)]
    assert parts == [{"new wave", "synthpop"}, {"k pop", "korean"}]


def test_a_stray_tag_among_repeated_ones_is_no_term():
    tags = films("A", "pop|" * 9 + "rap"), films("B", "folk")
    assert names_of(*tags, has_title_terms=False) == ["Pop", "Folk"]


def typical(probabilities, tokens, share, users=()):
    lists = TopLists(
        np.array([0, len(probabilities)]), np.arange(len(probabilities)), np.array(probabilities)
    )
    keys, items = (
        np.array([(k, item) for k, own in enumerate(users) for item in own], int).reshape(-1, 2).T
    )
    ones = np.ones(len(keys))
    sample = Sample(keys, items, ones, ones, ones, ones) if users else None
    return TypicalItems(np.array(tokens), sample).of(lists, [share]).typical.items.tolist()


def test_what_everyone_takes_is_typical_of_no_topic():
    assert typical([0.4, 0.3, 0.2, 0.1], [500, 200, 20, 10, 270], 0.1) == [2, 3, 1]


def test_a_topic_that_is_the_whole_log_keeps_its_likeliest_items():
    assert typical([0.5, 0.25, 0.25], [2, 1, 1], 1.0) == [0, 1, 2]


def test_an_item_whose_users_take_nothing_else_of_the_topic_does_not_lead_it():
    topic = [0.6, 0.25, 0.15], [60, 25, 15, 900], 0.1
    assert typical(*topic) == [0, 1, 2]
    assert typical(*topic, [[0]] * 60 + [[1, 2]] * 15 + [[1]] * 10) == [1, 2, 0]


def test_a_category_leads_only_if_most_items_have_it_and_it_is_unusual():
    topics = (
        films("A", "Drama|Horror", "Drama|Horror", "Drama"),
        films("B", "Drama|Western", "Drama", "Drama", "Drama"),
        films("C", "Drama"),
    )
    assert names_of(*topics) == ["Horror: Aaa, Abb, Add", "Baa, Bbb, Bcc", "Caa, Cbb, Ccc"]


@pytest.mark.parametrize("category", ["Toys & Games", "Children's", "Food, Drink", "Film-Noir"])
def test_a_category_stays_whole(category):
    topics = films("A", category), films("B", "Board Games"), films("C", "Toys")
    assert names_of(*topics)[0].startswith(f"{category}: Aaa")


def test_commas_part_categories_that_are_also_seen_apart():
    topics = films("A", "Action, Horror", "Horror, Drama"), films("B", "Action", "Drama")
    assert names_of(*topics)[0].startswith("Horror: ")


def test_a_year_in_the_titles_leads_a_name_and_takes_a_usual_category_along():
    def of(years, *films):
        dated = zip(films, itertools.cycle(years))
        return [(title.replace("1999", str(year)), own) for (title, own), year in dated]

    names = names_of(
        of([2013], *films("A", "Drama", "Drama", "Drama", "War")),
        of(range(1950, 1960), *films("B", "Western|Drama")),
        of(range(1900, 2100, 10), *films("C", "Drama", "Sport", "War")),
    )
    assert names == ["2013 Drama: Aaa, Abb, Acc", "1950s Western: Baa, Bbb, Bcc", "Caa, Cbb, Ccc"]


def test_each_title_has_every_category_that_stands_before_it():
    both = films("A", "Crime", "Action", "Crime|Action", "Crime|Action")
    assert names_of(both, films("B", "War"))[0] == "Crime, Action: Acc, Add, Agg"


def test_a_category_that_the_titles_repeat_is_the_whole_name():
    topics = [(each, "Kites") for each in KITES], [(each, "Lamps") for each in LAMPS]
    assert names_of(*topics) == ["Kites", "Lamps"]


def test_a_name_lists_no_two_titles_of_one_series():
    assert names_of(["Rocky", "Rocky II", "Heat", "Big"], ["Jaws"])[0] == "Rocky, Heat, Big"


def test_a_list_has_different_things_and_not_several_words_for_one():
    frames = titles("{} {} frame", "oak tin glass slate pine", "photo picture")
    assert names_of(frames, KITES, LAMPS)[0] == "Photo frame, picture frame"


@pytest.mark.parametrize(
    ("toys", "others", "name"),
    [
        (
            ["old wooden skipping rope", "4 painted spinning tops, red", "vintage snap cards"],
            [KITES, LAMPS, SEED],
            "Skipping rope, spinning tops, snap cards",
        ),
        (
            ["cuerda de saltar para patio", "peonza de madera con luz"],
            [titles(each + " de {} con {}", "tela papel", "pie asa") for each in ("mesa", "faro")],
            "Cuerda de saltar, peonza de madera",
        ),
    ],
)
def test_things_that_share_no_word_are_listed_by_their_nouns(toys, others, name):
    assert names_of(toys, *others)[0] == name


@pytest.mark.parametrize(
    ("odd", "others"),
    [
        (["Why is it so dense?", "My first crumb shot"], [KITES, LAMPS]),
        (
            ["Vell, Mind Sculptor", "Old Lava Spike"],
            [titles(each + " {0}" + each, "Ab Cd Ef Gh") for each in ("Elf", "Orc", "Imp")],
        ),
    ],
)
def test_sentences_and_proper_names_are_not_cut_to_their_last_words(odd, others):
    assert names_of(odd, *others)[0] == ", ".join(odd)


def test_a_topic_of_two_halves_is_named_for_both():
    halves = titles("{1} {0}", "cup bowl apron fork mug", "moon_girl rocket")
    halves = [each.replace("_", " ") for each in halves]
    others = ([f"{noun * 4} {'rocket' * (at == 0)}" for at in range(20)] for noun in "bcdfghjkmn")
    assert names_of(halves, *others)[0] == "Moon girl, rocket"


def test_a_lone_word_that_many_topics_use_is_never_a_whole_name():
    festive = (
        [
            f"festive {first} {first}{noun}"
            for first in ("oak", "tin", "wax", "felt", "silk", "jute")
        ]
        for noun in "bcdf"
    )
    others = ([f"{noun * 4} {at}" for at in range(20)] for noun in string.ascii_lowercase)
    assert names_of(*festive, *others)[0] == "Festive: oak oakb, tin tinb, wax waxb"


def test_a_term_that_the_likeliest_items_lack_is_in_no_name():
    lists, texts = listed(films("A", "Horror"), films("B", "War"))
    lists = lists._replace(likeliest=lists.typical._replace(items=np.arange(16, 56) % 40))
    terms = TopicTerms(lists, texts)
    names = make_names({0: terms.subject({0: 1})}, terms, Naming({}, {}), "Topic")
    assert names == ["Aqq, Arr, Ass"]  # The titles are those that a reader sees.


def test_among_proper_names_a_series_is_a_term_and_a_lone_word_is_not():
    series = [*titles("Mira Holt and the {}", "Key Well Owl Map Gate Bell"), *films("A", None)[:14]]
    chance = [*titles("{} Man", "Tin Rain Dead Thin Last Ant"), *films("B", None)[:14]]
    names = names_of(series, chance, *(films(each, None) for each in "CDEFG"))
    assert leads(names[:2]) == ["Mira Holt", "Tin Man"]


def test_no_two_names_differ_only_in_order():
    topics = films("A", "Animation|Kids"), films("B", "Kids|Animation"), *[films("C", "War")] * 4
    earlier = {0: "Animation, Kids", 1: "Kids, Animation"}
    names = names_of(*topics, earlier=earlier, has_title_terms=False)
    assert names[:2] == ["Animation, Kids", "Animation, Kids: Baa, Bbb, Bcc"]


def test_no_title_serves_two_names_though_it_did_before():
    topics = ["Heat", "Argo", "Mud", "Up"], ["Heat", "Jaws", "Argo", "Big", "Ran"]
    assert names_of(*topics) == ["Heat, Argo, Mud", "Jaws, Big, Ran"]
    assert names_of(*topics, earlier={0: "Up, Heat", 1: "Heat"}) == ["Up, Heat", "Jaws, Argo, Big"]


def test_a_name_of_titles_stays_until_one_leaves_or_a_category_is_plainly_true():
    def name(earlier, *categories):
        others = films("B", "War"), films("C", "Sport")
        return names_of(films("A", *categories), *others, earlier={0: earlier})[0]

    assert name("Att, Acc", "Horror", None, "Horror", None, "Horror") == "Att, Acc"
    assert name("Horror: Acc", "Horror", None) == "Horror: Acc"
    assert name("Horror: Acc", "Horror", None, None) == "Aaa, Abb, Acc"
    assert name("Att, Baa", None) == "Aaa, Abb, Acc"
    assert name("Att, Acc", "Horror") == "Horror: Aaa, Abb, Acc"


@pytest.mark.parametrize(
    "forms",
    [
        ["{} Pro", "{} App", "{} Pro", "{} Lite"],
        ["What does everyone think of {}?", "Anyone else having trouble with {}?", "Why {}?"],
    ],
)
def test_words_that_all_topics_use_are_no_terms(forms):
    draw, things = random.Random(2), ["Chess", "Yoga", "Radar", "Budget", "Camera", "Piano"]
    topics = [[form.format(each) for form in draw.sample(forms * 8, 20)] for each in things]
    assert names_of(*topics) == things


def test_siblings_differ_in_their_brand_or_else_in_their_titles():
    brands = [titles(brand + " {} bird seed", "finch robin wild suet") for brand in ("Pip", "Wren")]
    assert names_of(*brands, KITES, LAMPS)[:2] == ["Bird seed: Pip", "Bird seed: Wren"]
    names = names_of(SEED, SEED, KITES, LAMPS, CLOCKS, CAKES, earlier={1: "Fuse"})
    assert names[:2] == ["Bird seed", "Bird seed: finch, robin, winter"]


@pytest.mark.parametrize("size", ["15lbs", "set/10", "500 ml", "pack of 12", "6-pack", "2 L"])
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
    assert names_of(["The Count of Vell"], ["A Lot of Rain"]) == [
        "The Count of Vell",
        "A Lot of Rain",
    ]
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
    names = names_of(*topics, shares=[0.98, 0.0199, 0.0001])
    assert names == ["Loose tea, bagged tea", "Kite", "Lamp"]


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
    terms = TopicTerms(*listed([*KITES, *LAMPS], SEED))
    merged = terms.subject({0: 0.7, 1: 0.3}, listed(KITES, LAMPS)[0])
    (name,) = make_names({7: merged}, terms, Naming({}, {7: earlier}), "Topic")
    assert name == (earlier if kept else "Kite, lamp")


def test_a_theme_is_named_for_most_of_it():
    easter = [
        titles("easter {} " + each, "tin felt glass oak wax silk")
        for each in ("egg", "hen", "wreath")
    ]
    topics, shares = (*easter, KITES, LAMPS, SEED, [None], CLOCKS), [1, 1, 1, 2, 3, 1, 1, 1]
    members = {5: [0, 1, 2], 6: [3, 4], 8: [5], 3: [6]}

    def names(given, earlier):
        return name_themes(topics, shares, members, Naming(given, earlier))

    assert names({}, {}) == ["Easter", "Lamp, kite", "Bird seed", "Theme 3"]
    assert names({8: "Birds"}, {5: "Egg", 6: "Kite, lamp"})[:3] == ["Easter", "Kite, lamp", "Birds"]


def theme_name(parts, shares, others):
    """Name the theme of `parts`, in a run whose `others` are in no theme."""
    shares, members = [*shares, *[1] * len(others)], {0: range(len(parts))}
    return name_themes([*parts, *others], shares, members, Naming({}, {}))[0]


def test_a_word_on_few_of_a_large_topics_items_does_not_lead_its_theme():
    oddments = [*titles("{} heart", "tin felt oak"), *(each * 3 for each in string.ascii_lowercase)]
    assert theme_name([oddments, KITES, LAMPS], [4, 3, 2], [SEED]) == "Kite, lamp"


def test_a_word_that_ends_different_things_does_not_name_their_theme():
    def part(lead, thing, rest):
        forms = titles("{} " + lead, "aa bb cc dd ee"), titles("{} " + thing, "ff gg hh ii")
        return [*forms[0], *forms[1], *(each * 3 for each in rest)]

    parts = part("tent", "sleeping bag", "jklmnop"), part("whisk", "piping bag", "qrstuvw")
    assert leads([theme_name(parts, [3, 2], [KITES, LAMPS, SEED, CLOCKS])]) != ["Bag"]


def test_a_theme_that_is_mostly_one_thing_lists_no_oddments():
    gnomes, hooks = (titles("{} " + each, "tin felt oak") for each in ("gnome", "hook"))
    assert theme_name([KITES, gnomes, hooks], [84, 8, 8], [SEED, LAMPS]) == "Kite"


def test_term_shares_are_of_typical_items():
    terms = TopicTerms(*listed(films("A", "War"), films("B", "War", "Art", "Art", "Art"), [None]))
    assert terms.term_shares().toarray().tolist() == [[0, 1], [0.75, 0.25], [0, 0]]


WORDS = ["TV/MOVIE", "tv", "_", "a_b", "x" * 50, "kite", "of", "12", "red", "猫", "İ", "ß", ","]
texts = st.none() | st.text(max_size=60) | st.lists(st.sampled_from(WORDS)).map(" ".join)
topics = st.lists(st.lists(st.tuples(texts, texts), max_size=4), min_size=1, max_size=6)


@settings(derandomize=True, deadline=None, max_examples=200)
@given(topics)
def test_names_are_short_clean_distinct_and_steady_whatever_the_texts(topics):
    names = names_of(*topics, *topics)
    members = {at: range(at, len(names), 2) for at in range(2)} | {2: []}
    themes = name_themes([*topics, *topics], [1] * len(names), members, Naming({}, {}))
    for own in names, themes:
        assert all(0 < len(name) <= 40 and not regex.search(CONTROL, name) for name in own)
        assert len(set(map(name_key, own))) == len(own)
    assert names_of(*topics, *topics, earlier=enumerate(names)) == names
