import numpy as np
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer

from urnlda.dataflow.threads import Threads
from urnlda.graph.by_embedding import by_embedding
from urnlda.graph.by_terms import by_terms


def as_dict(found):
    return {(int(src), int(dst)): float(weight) for src, dst, weight in zip(*found, strict=True)}


def test_texts_are_linked_by_their_rarer_words():
    texts = ["Red café mug", "blue CAFE mug", "red scarf", "zzz", "red hat", "red bag"]
    found = as_dict(by_terms(texts, 1, Threads(1)))
    assert {pair for pair in found if pair[0] < 2} == {(0, 1), (1, 0)}
    assert 3 not in {end for pair in found for end in pair}


def test_a_tag_is_matched_whole():
    found = as_dict(by_terms([["hard rock"], ["hard rock"], ["hard bop"]], 5, Threads(1)))
    assert found == pytest.approx({(0, 1): 1, (1, 0): 1})


def test_a_term_that_every_item_has_still_gives_every_item_neighbours():
    found = by_terms([["same"]] * 5000, 3, Threads(1))
    assert np.bincount(found[0]).tolist() == [3] * 5000
    assert len(np.unique(found[1])) <= 2000


@pytest.mark.parametrize("items", [500, 21_000])
def test_embeddings_find_the_true_neighbours(items):
    vectors = np.random.default_rng(0).normal(size=(items, 12)).astype(np.float32)
    found = by_embedding(vectors.copy(), 5, 0.95, 1)
    unit = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    truth = np.argsort(-unit[:300] @ unit.T, axis=1)[:, 1:6]
    assert np.mean([np.isin(truth[item], found[1][found[0] == item]) for item in range(300)]) > 0.92


def test_texts_in_any_script_are_linked_by_whole_words_only():
    texts = ["बाल", "बिल", "バッグ", "パック", "C++", "C#", "丈夫な財布", "財布です"]
    assert set(as_dict(by_terms(texts, 3, Threads(1)))) == {(6, 7), (7, 6)}


def test_the_weights_are_the_largest_cosines_of_tf_idf():
    tags = [list(map(str, each)) for each in np.random.default_rng(0).zipf(1.5, (300, 6)) % 90]
    terms = TfidfVectorizer(sublinear_tf=True, analyzer=list).fit_transform(tags)
    cosines = (terms @ terms.T).toarray() - 2 * np.eye(300)
    src, dst, weight = by_terms(tags, 4, Threads(2))
    np.testing.assert_allclose(weight, cosines[src, dst], rtol=1e-5)
    np.testing.assert_allclose(weight.reshape(300, 4), -np.sort(-cosines)[:, :4], rtol=1e-5)
