"""Clusters on final answers, which need no model."""

import random
import subprocess
import sys
from itertools import cycle, islice
from math import exp, log

import pytest
from langchain_core.messages import AIMessage

from telemath.entropy import Sample, SemanticEntropy
from telemath.errors import InputError

score = SemanticEntropy(nli_model="/absent", embedding_model="/absent").score


def members(result):
    return [list(cluster.members) for cluster in result.clusters]


def test_equal_values_cluster_however_they_are_written():
    result = score(["Answer: 1/2", r"So it is \boxed{0.5}", "The answer is 2.", r"\frac{2}{4}"])
    assert (members(result), result.share, result.by) == ([[0, 1, 3], [2]], 0.75, "answer")
    assert result.entropy == pytest.approx(-0.75 * log(0.75) - 0.25 * log(0.25))
    assert result.confidence == pytest.approx(1 - result.entropy / log(4))


def test_the_ends_of_the_scale():
    same, different = score(["7"] * 5), score(list("12345"))
    assert (str(same.entropy), same.confidence, same.answer) == ("0.0", 1, "7")
    assert (different.entropy, different.confidence) == (pytest.approx(log(5)), 0)


@pytest.mark.parametrize(
    ("responses", "expected"),
    [
        (["Answer: (B)", "The answer is B.", "Answer: C"], [[0, 1], [2]]),
        (["Yes.", "yes", "No"], [[0, 1], [2]]),
        (["3 * 6 = 18. So she makes $18 a day.", "9 * 2 = 18. Therefore, the total is 18.", "16"], [[0, 1], [2]]),
        (["<think>Answer: 3</think>Answer: 4", "Answer: 4", "<think>Answer: 4"], [[0, 1], [2]]),
        ([{"answer": 4, "unit": "m"}, {"answer": "4.0", "unit": "s"}, {"answer": None}], [[0, 1], [2]]),
    ],
)
def test_kinds_of_answer(responses, expected):
    assert members(score(responses)) == expected


@pytest.mark.parametrize(
    "silent",
    [
        "",
        "I don't know.",
        "Given: 3 boxes\nThen: 3 * 4 = 12",
        r"Answer: \boxed{1",
        "First we take 3 * 4 = 12, and then we need to",
        AIMessage("Answer: 1", response_metadata={"finish_reason": "length"}),
    ],
)
def test_samples_without_an_answer_never_agree(silent):
    result = score([silent, silent, silent, "Answer: 12"])
    assert (members(result), result.answer, result.share) == ([[3], [0], [1], [2]], "12", 0.25)
    assert result.entropy == pytest.approx(log(4))


def test_there_may_be_no_majority_answer():
    result = score(["I don't know."] * 2)
    assert (result.answer, result.share, result.confidence) == (None, 0, 0)


def test_the_order_of_samples_changes_nothing():
    """The grader takes 0.333333 for 1/3, and 50% for both 50 and 0.5."""
    answers, rng = ["1/3", "0.333333", "0.3333333", "50%", "50", "0.5", "1/2", "5 cm", "5", ""], random.Random(0)
    for _ in range(50):
        responses = [f"Answer: {answer}" for answer in rng.choices(answers, k=8)]
        first, second = score(responses), score(rng.sample(responses, 8))
        assert [(c.answer, c.probability) for c in first.clusters] == [
            (c.answer, c.probability) for c in second.clusters
        ]


def test_likelihood_weights_sum_to_one_with_duplicates():
    weigh = SemanticEntropy(weighting="likelihood").score
    result = weigh([Sample("1", logprob=-2), Sample("1", logprob=-2), Sample("2", logprob=-0.5)])
    likeliest = exp(-0.5) / (exp(-0.5) + 2 * exp(-2))
    assert [(c.answer, c.probability) for c in result.clusters] == [
        ("2", pytest.approx(likeliest)),
        ("1", pytest.approx(1 - likeliest)),
    ]
    assert weigh([Sample("1", logprob=-9000), Sample("2", logprob=-1)]).entropy == 0
    with pytest.raises(InputError, match="log-probabilities"):
        weigh(["1", "2"])


@pytest.mark.parametrize(("answers", "drawn"), [("7", 5), ("123456", 5), ("77177", 5), ("7717277", 7), ("12", 10)])
def test_adaptive_sampling_goes_on_while_a_majority_hangs_on_one_sample(answers, drawn):
    source = cycle(answers)
    assert len(SemanticEntropy(adaptive=True).sample(lambda count: islice(source, count)).samples) == drawn


@pytest.mark.parametrize(
    ("responses", "cause"),
    [
        ([], "at least two"),
        (["1"], "at least two"),
        ("12", "not one str"),
        (["", " \n", None], "empty"),
        ([1, 2], "must be text"),
        ([{"a": 1, "b": 2}] * 2, "one of: a, b"),
    ],
)
def test_bad_responses_are_refused(responses, cause):
    with pytest.raises(InputError, match=cause):
        score(responses)


@pytest.mark.parametrize("setting", [{"temperature": 0}, {"samples": 1}, {"by": "words"}, {"weighting": "even"}])
def test_bad_settings_are_refused(setting):
    with pytest.raises(InputError, match=next(iter(setting))):
        SemanticEntropy(**setting)


def test_answers_need_no_heavy_library():
    code = "import sys, telemath.entropy as e; e.SemanticEntropy().score(['1', '2']).entropy; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "telemath.entropy" in loaded
    assert not {"torch", "transformers", "dspy", "langchain_core"} & set(loaded)
