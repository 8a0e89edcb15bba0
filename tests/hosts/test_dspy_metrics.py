import dspy
import pytest

from telemath.dspy import answer_metric, telemathlang_metric, trace_reward
from telemath.errors import InputError
from tests.hosts.replies import MISCALCULATED, QUESTION, RIGHT, UNTIDY

EXAMPLE = dspy.Example(question=QUESTION, answer="12*4=<<12*4=48>>48\n#### 48").with_inputs("question")
GOOD = dspy.Prediction(reasoning=RIGHT, answer="48")
LONG = dspy.Prediction(reasoning="Check: 4 * 12 = 48\n" * 30 + RIGHT, answer=48)
SLOPPY = dspy.Prediction(reasoning=UNTIDY, answer="$48.00")
WRONG = dspy.Prediction(reasoning=MISCALCULATED, answer="46")


def test_right_counts_most_then_valid_then_short():
    scores = [telemathlang_metric(EXAMPLE, prediction) for prediction in (GOOD, LONG, SLOPPY, WRONG, None)]
    assert scores == [1.0, pytest.approx(0.9 + 0.1 * 300 / len(LONG.reasoning)), 0.8, 0.0, 0.0]


def test_bootstrapping_takes_only_right_and_faultless_traces():
    assert [telemathlang_metric(EXAMPLE, prediction, []) for prediction in (GOOD, SLOPPY, WRONG)] == [1, 0, 0]


def test_gepa_gets_the_same_score_with_feedback():
    assert telemathlang_metric(EXAMPLE, SLOPPY, [], "predict", []).score == 0.8
    feedback = telemathlang_metric(EXAMPLE, WRONG, [], "predict", []).feedback
    assert all(text in feedback for text in ["46 is wrong", "#### 48", "Line 2"])


def test_every_labelled_output_must_be_right():
    example = dspy.Example(total="\\frac{1}{2}", parts=[1, 2])
    assert answer_metric(example, dspy.Prediction(total=0.5, parts=[1, 2], note="unlabelled"))
    assert not answer_metric(example, dspy.Prediction(total=0.5, parts=[1]))
    with pytest.raises(InputError, match="no label"):
        answer_metric(example, GOOD)


@pytest.mark.parametrize(
    ("value", "label", "right"),
    [(True, "Yes", True), (False, "yes", False), ("unknown", "Unknown", True), ("0.5", ["2", "1/2"], True)],
)
def test_labels_as_data_sets_write_them(value, label, right):
    assert answer_metric(dspy.Example(answer=label), dspy.Prediction(answer=value)) is right


def test_the_reward_needs_no_label():
    assert [trace_reward({}, prediction) for prediction in (GOOD, SLOPPY, WRONG)] == [1.0, 0.5, 0.0]
