import numpy as np
import pyarrow as pa
import pytest
import regex
from hypothesis import given, settings
from hypothesis import strategies as st

from urnlda.inputs.faults import read_ids
from urnlda.inputs.feature_columns import read_features
from urnlda.inputs.titles import TitleCounts, Titles, as_phrases
from urnlda.values.ids import TEXT
from urnlda.values.words import CONTROL, folded_words, name_key, without_controls, word_spans

DIFFERENT = [("बाल", "बिल"), ("バッグ", "パック"), ("C++", "C#"), ("C#", "C"), ("ข้าว", "ขาว")]
DIFFERENT += [("мой", "мои"), ("감", "곰"), ("mạ", "ma")]
SAME = [("Café-crème", "CAFE CREME"), ("IŞIK", "ışık"), ("İPEK", "ipek"), ("ﾊﾞｯｸﾞ", "バッグ")]
SAME += [("کتاب\u200cها", "کتابها"), ("كِتَاب", "كتاب"), ("Straße", "STRASSE"), ("καφές", "ΚΑΦΕΣ")]


@pytest.mark.parametrize(("left", "right"), DIFFERENT)
def test_different_words_stay_different(left, right):
    assert name_key(left) != name_key(right)
    assert folded_words(left) != folded_words(right)


@pytest.mark.parametrize(("left", "right"), SAME)
def test_spellings_of_one_word_are_the_same(left, right):
    assert name_key(left) == name_key(right)
    assert folded_words(left) == folded_words(right)


@pytest.mark.parametrize(
    ("text", "word"),
    [("丈夫な革の財布です", "財布"), ("不锈钢水壶", "不锈钢"), ("รองเท้าสีดำ", "รองเท้า")],
)
def test_words_are_found_without_spaces(text, word):
    assert word in folded_words(text)


@settings(derandomize=True)
@given(st.text(st.characters(codec="utf-8") | st.sampled_from("猫𠮷のバー้ก +#")), st.booleans())
def test_words_lie_in_order_within_their_text(text, keep_compounds):
    edges = [edge for span in word_spans(text, keep_compounds=keep_compounds) for edge in span]
    assert [0, *edges, len(text)] == sorted([0, *edges, len(text)])
    assert not regex.search(CONTROL, without_controls(text))


def counted(column):
    ids = read_ids(pa.array([f"item{at}" for at in range(len(column))]), "item_id", "items")
    return TitleCounts.of_rows(ids, column, np.ones(len(column), bool))


def test_titles_are_read_without_entities_or_control_characters():
    raw = ["Boy&#039;s cap", "Nuts &amp;amp; bolts", "a\x00b\r\nc\u202e", "x&#10;y", "\x07"]
    titles = counted(pa.array(raw)).commonest().texts.to_pylist()
    assert sorted(titles) == ["Boy's cap", "Nuts & bolts", "a b c", "x y"]


def test_clean_titles_keep_their_digest():
    raw = ["Cut&copy  R&D; &nothing;", "نیم\u200cفاصله", "क्\u200dष", "no\xa0break"]
    keys = pa.array([f"item{at}" for at in range(len(raw))], TEXT)
    assert counted(pa.array(raw)).commonest().digest() == Titles(keys, pa.array(raw, TEXT)).digest()


def test_tags_for_names_stay_on_their_own_lines():
    texts = counted(as_phrases(pa.array([["free jazz", "d&amp;b"]]))).all_texts().texts
    assert texts.to_pylist() == ["free jazz\nd&b"]


def test_an_entity_does_not_part_a_graphs_tags():
    tags = read_features({"tags": pa.array(["R&amp;B; İPEK; C#"])}, "tags")
    assert tags.to_pylist() == [["c#", "ipek", "r&b"]]
