"""The module, the chain and the eval on the real engine. Without demos, only checking keeps it to the syntax."""

import dspy
import pytest

from telemath import validate
from telemath.dspy import TeleMathLangSolve, local_lm
from telemath.errors import NoAnswerError
from telemath.evaluation import evaluate
from telemath.langchain import ChatTSAR, telemathlang_chain
from tests.conftest import SMALL_MODEL

QUESTION = "A box holds 12 pens. How many pens are in 7 boxes?"
SETTINGS = {"max_tokens": 64, "precision": 8}


@pytest.fixture(scope="module")
def lm():
    return local_lm(SMALL_MODEL, cache=False, **SETTINGS)


@pytest.fixture(scope="module")
def trace(lm):
    with dspy.context(lm=lm):
        return TeleMathLangSolve(shots=0)(question=QUESTION).reasoning


def test_the_module_turns_checked_decoding_on(lm, trace):
    assert validate(trace).problems == ()
    with dspy.context(lm=lm), pytest.raises(NoAnswerError):
        TeleMathLangSolve(shots=0, checked=False, repair=False)(question=QUESTION)


@pytest.mark.parametrize("wrap", [lambda llm: llm, lambda llm: llm.bind(seed=1).with_config(tags=["a"]).with_retry()])
def test_the_chain_writes_the_same_trace(trace, wrap):
    chain = telemathlang_chain(wrap(ChatTSAR(model=SMALL_MODEL, **SETTINGS)), shots=0)
    assert chain.invoke(QUESTION).reasoning == list(chain.stream(QUESTION))[-1].reasoning == trace


def test_outputs_after_the_answer_line_stay_free(lm):
    solve = TeleMathLangSolve("question -> answer, unit", shots=0, repair=False, max_tokens=160)
    solve.predict.demos = [
        {"question": f"A bag holds {k} {unit}. How many {unit} are in 3 bags?", "unit": unit, "answer": str(3 * k)}
        | {"reasoning": f"Then: {unit} = 3 * {k} = {3 * k}"}
        for k, unit in [(5, "apples"), (11, "nails"), (8, "coins")]
    ]
    with dspy.context(lm=lm):
        prediction = solve(question=QUESTION)
    assert (prediction.unit, validate(prediction.reasoning).problems) == ("pens", ())


def test_an_eval_is_checked_only_when_asked(trace, tmp_path):
    data = tmp_path / "problems.csv"
    data.write_text(f"question,answer\n{QUESTION},84\n")
    plain = evaluate(data, SMALL_MODEL, shots=0, out=tmp_path, **SETTINGS)
    checked = evaluate(data, SMALL_MODEL, shots=0, out=tmp_path, checked=True, **SETTINGS)
    assert not validate(plain.rows[0].reply.text).valid
    assert (checked.rows[0].reply.text.strip(), checked.mean_bits, checked.reused) == (trace, 8, 0)
