"""Metrics for `dspy.Evaluate` and the optimizers, and a reward for `dspy.Refine` and `dspy.BestOfN`."""

from enum import Enum
from typing import Any

import dspy

from telemath.answers import grade
from telemath.answers.extraction import stated_answer
from telemath.dspy.signature import REASONING
from telemath.errors import InputError
from telemath.lang.styles import answer_line
from telemath.lang.validator import validate

_RIGHT, _VALID, _SHORT = 0.7, 0.2, 0.1
_SHORT_CHARACTERS = 300


def answer_metric(example: dspy.Example, prediction: dspy.Prediction | None, *optimizer_args: Any) -> bool:
    """Whether every output that the example has a label for is right. Works with any module."""
    return not _wrong_outputs(example, prediction)


def telemathlang_metric(
    example: dspy.Example,
    prediction: dspy.Prediction | None,
    trace: Any = None,
    pred_name: str | None = None,
    pred_trace: Any = None,
) -> float | dspy.Prediction:
    """0 if wrong. Otherwise 0.7, with 0.2 for a faultless trace and up to 0.1 for a short one.

    GEPA also gets feedback in words. While demos are bootstrapped, only a right answer with a faultless trace passes.
    """
    wrong = _wrong_outputs(example, prediction)
    reasoning = _reasoning(prediction)
    problems = validate(reasoning).problems
    if trace is not None and pred_name is None:
        return not wrong and not problems
    shortness = _SHORT_CHARACTERS / max(len(reasoning), _SHORT_CHARACTERS) if reasoning else 0.0
    score = 0.0 if wrong else round(_RIGHT + _VALID * (not problems) + _SHORT * shortness, 6)
    if pred_name is None:
        return score
    feedback = [*(wrong or ["The answer is right."]), *map(str, problems[:5])]
    if len(reasoning) > _SHORT_CHARACTERS:
        feedback.append(f"The trace has {len(reasoning)} characters. Keep every step, but drop needless words.")
    return dspy.Prediction(score=score, feedback="\n".join(feedback))


def trace_reward(inputs: dict[str, Any], prediction: dspy.Prediction) -> float:
    """Needs no label: 1 for a faultless trace, 0.5 for slips of style alone, 0 for false arithmetic or no trace."""
    report = validate(_reasoning(prediction))
    if not report.steps or any(problem.code == "arithmetic" for problem in report.problems):
        return 0.0
    return 1.0 if report.valid else 0.5


def _reasoning(prediction: dspy.Prediction | None) -> str:
    return "" if prediction is None else str(prediction.get(REASONING) or "")


def _wrong_outputs(example: dspy.Example, prediction: dspy.Prediction | None) -> list[str]:
    if prediction is None or not prediction.keys():  # The program raised an error.
        return ["There is no answer."]
    outputs = [name for name in prediction.keys() if name != REASONING]  # noqa: SIM118
    labelled = [name for name in outputs if name in example]
    if not labelled:
        raise InputError(f"The example has no label for any of the outputs: {', '.join(outputs)}")
    return [
        f"The {name} {prediction[name]} is wrong. The right one is: {example[name]}"
        for name in labelled
        if not _is_right(prediction[name], example[name])
    ]


def _is_right(value: Any, label: Any) -> bool:
    if value == label:
        return True
    if isinstance(value, Enum):
        return _is_right(value.value, label)
    scalar = str | int | float
    if isinstance(value, scalar) and isinstance(label, list):  # Any of them, as in `answer_exact_match`.
        return any(_is_right(value, accepted) for accepted in label)
    if not (isinstance(value, scalar) and isinstance(label, scalar)):
        return False
    spellings = {str(value).casefold(), ("yes" if value else "no") if isinstance(value, bool) else None}
    return str(label).strip().casefold() in spellings or bool(grade(_as_reply(value), label))


def _as_reply(value: str | float) -> str:
    """Mark a bare answer as one, or the grader might take a long one for prose."""
    text = str(value)
    return text if stated_answer(text) else answer_line(text)
