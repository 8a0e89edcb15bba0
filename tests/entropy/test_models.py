"""Free text and embeddings, on the real default models."""

from itertools import combinations

import numpy as np
import pytest

from telemath.entropy import SemanticEntropy
from telemath.errors import LimitError, ModelError

score = SemanticEntropy().score
FILLER = "The river runs past the mill and on through the quiet valley. "


def groups(result):
    return {frozenset(cluster.members) for cluster in result.clusters}


def test_free_text_clusters_by_meaning_in_any_order():
    responses = ["The capital of France is Paris.", "Paris is France's capital.", "It is Lyon.", "I don't know."]
    forwards, backwards = (score(each, "What is the capital of France?") for each in (responses, responses[::-1]))
    assert (forwards.by, groups(forwards)) == ("meaning", {frozenset({0, 1}), frozenset({2}), frozenset({3})})
    assert (backwards.answer, backwards.entropy) == (forwards.answer, forwards.entropy)


def test_entailment_must_hold_both_ways():
    assert len(score(["She owns a black dog.", "She owns a dog."]).clusters) == 2


def test_sentences_that_share_a_number_may_still_differ():
    assert len(score(["Armstrong walked on the Moon in 1969.", "Gagarin walked on the Moon in 1969."]).clusters) == 2


def test_marked_answers_are_compared_without_their_reasoning():
    responses = ["Think of the Seine.\nAnswer: Paris", "It has the Louvre.\nAnswer: paris.", "Answer: Lyon"]
    assert groups(score(responses)) == {frozenset({0, 1}), frozenset({2})}


def test_long_text_is_read_to_its_end():
    result = score([FILLER * 25 + ending for ending in ("The miller is alive.", "The miller is dead.")])
    assert len(result.clusters) == 2
    assert result.mean_pairwise_distance > 1e-4
    with pytest.raises(LimitError, match="longer than"):
        score([FILLER * 400, FILLER])


def test_the_distance_is_the_mean_over_pairs_of_embeddings():
    from sentence_transformers import SentenceTransformer

    texts = ["Answer: 1", "Answer: 1", "Two cats.\nAnswer: 2", "Of course.\nAnswer: 3"]
    vectors = SentenceTransformer(SemanticEntropy().embedding_model).encode(texts, normalize_embeddings=True)
    expected = np.mean([1 - first @ second for first, second in combinations(vectors, 2)])
    assert score([*texts, ""]).mean_pairwise_distance == pytest.approx(expected, abs=1e-5)
    assert score(texts[:2]).mean_pairwise_distance == 0


def test_an_unusable_model_is_named():
    with pytest.raises(ModelError, match="no label named entailment"):
        SemanticEntropy(nli_model=SemanticEntropy().embedding_model).score(["A red house.", "A blue boat."])
