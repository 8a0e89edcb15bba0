"""TeleMathLangSolve on a real dspy.LM, over HTTP."""

import asyncio
import enum
import json
from typing import Literal

import dspy
import pydantic
import pytest

from telemath.dspy import TeleMathLangSignature, TeleMathLangSolve
from telemath.errors import InputError, NoAnswerError
from telemath.lang.styles import demos, messages, rules
from tests.hosts.replies import MISCALCULATED, QUESTION, RIGHT, UNANSWERED, UNTIDY
from tests.hosts.server import CutOff, Refusal

pytestmark = pytest.mark.usefixtures("lm")


@pytest.fixture(params=["sync", "async"])
def call(request):
    if request.param == "sync":
        return lambda module, **inputs: module(**inputs)
    return lambda module, **inputs: asyncio.run(module.acall(**inputs))


@pytest.mark.parametrize("shots", [0, 4, 8])
def test_a_plain_question_gets_the_shared_prompt(server, call, shots):
    server.script(RIGHT)
    prediction = call(TeleMathLangSolve(shots=shots, max_tokens=99), question=QUESTION)
    assert dict(prediction) == {"reasoning": RIGHT, "answer": "48"}
    assert server.prompts == [messages(QUESTION, shots=shots)]
    assert 99 in server.requests[0].values()
    assert "checked" not in server.requests[0]


@pytest.mark.parametrize("adapter", [dspy.ChatAdapter(), dspy.JSONAdapter()])
def test_the_configured_adapter_changes_nothing(server, adapter):
    server.script("Answer: \\boxed{\\frac{1}{2}}")
    with dspy.context(adapter=adapter):
        assert TeleMathLangSolve()(question=QUESTION).answer == "\\frac{1}{2}"
    assert server.prompts == [messages(QUESTION)]


def test_the_signature_carries_the_rules_on_its_own(server):
    server.script(f"<reasoning>\n{RIGHT}\n</reasoning>\n<answer>\n48\n</answer>")
    assert dspy.Predict(TeleMathLangSignature.with_instructions("Other."))(question=QUESTION).answer == "48"
    assert rules() in server.prompts[0][0]["content"]


@pytest.mark.parametrize(
    ("first", "feedback"),
    [
        (MISCALCULATED, "Line 2"),
        (UNANSWERED, "no answer"),
        ("", "no answer"),
        (CutOff("Then: 12 * 4 = 48\nAnswer: \\boxed{4"), "cut off"),
        (CutOff("Then: 12 * 4 = 48\nAnswer: 4"), "cut off"),
    ],
)
def test_a_faulty_reply_is_repaired_and_leaves_one_step_in_the_trace(server, call, first, feedback):
    server.script(first, RIGHT)
    with dspy.context(trace=[]):
        assert call(TeleMathLangSolve(), question=QUESTION).answer == "48"
        [(_, inputs, outputs)] = dspy.settings.trace
    assert (inputs, outputs.reasoning) == ({"question": QUESTION}, RIGHT)
    assert server.prompts[1][:-2] == server.prompts[0]
    assert feedback in server.prompts[1][-1]["content"]


def test_a_slip_of_style_costs_no_call(server):
    server.script(UNTIDY)
    assert TeleMathLangSolve()(question=QUESTION).answer == "48"
    assert len(server.requests) == 1


@pytest.mark.parametrize("second", [UNANSWERED, Refusal(), MISCALCULATED.replace("46", "44")])
def test_a_repair_that_does_no_good_keeps_the_first_answer(server, call, second):
    server.script(MISCALCULATED, second)
    assert call(TeleMathLangSolve(), question=QUESTION).answer == "46"
    assert len(server.requests) == 2


@pytest.mark.parametrize(("repair", "calls"), [(True, 2), (False, 1)])
def test_no_answer_is_an_error(server, call, repair, calls):
    server.script(UNANSWERED)
    with pytest.raises(NoAnswerError, match="no usable answer") as caught:
        call(TeleMathLangSolve(repair=repair), question=QUESTION)
    assert isinstance(caught.value, dspy.AdapterParseError)
    assert caught.value.lm_response == UNANSWERED
    assert len(server.requests) == calls


def test_each_of_several_samples_is_repaired_or_dropped(server):
    server.script(UNANSWERED, MISCALCULATED, RIGHT, UNANSWERED, RIGHT)
    assert TeleMathLangSolve(n=3)(question=QUESTION).completions.answer == ["48", "48"]


class Colour(enum.Enum):
    RED = "red"
    BLUE = "blue"


def _answering(kind, **constraints):
    fields = {"question": (str, dspy.InputField()), "answer": (kind, dspy.OutputField(**constraints))}
    return TeleMathLangSolve(dspy.Signature(fields), repair=False)


@pytest.mark.parametrize(
    ("kind", "boxed", "value"),
    [
        (int, "\\$1,200", 1200),
        (int, "18 \\text{ pens}", 18),
        (int, "\\frac{36}{2}", 18),
        (int, "x = 18", 18),
        (int, "She has 18 pens", 18),
        (int | None, "18", 18),
        (int | None, "\\text{None}", None),
        (bool, "Yes, since both are even", True),
        (str, "\\text{50\\% of R\\&D}", "50% of R&D"),
        (float, "-\\frac{1}{4}", -0.25),
        (bool, "\\text{Yes}", True),
        (bool, "False", False),
        (Literal["A", "B"], "(b)", "B"),
        (Literal["odd", "even"], "\\text{Even}", "even"),
        (Literal[1, 2], "2", 2),
        (Literal["yes", "unknown"], "\\text{Unknown}", "unknown"),
        (str, "I don't know", "I don't know"),
        (Colour, "Blue", Colour.BLUE),
        (str, "\\text{Paris}", "Paris"),
        (str, "\\{1, 2\\}", "\\{1, 2\\}"),
    ],
)
def test_a_boxed_answer_takes_the_type_of_its_field(server, kind, boxed, value):
    server.script(f"Answer: \\boxed{{{boxed}}}")
    answer = _answering(kind)(question=QUESTION).answer
    assert (answer, type(answer)) == (value, type(value))


@pytest.mark.parametrize(
    ("kind", "boxed"), [(int, "2.5"), (int, "3 or 4"), (int, "-1"), (float, "many"), (Literal["A", "B"], "C")]
)
def test_an_answer_of_another_type_is_never_forced(server, kind, boxed):
    server.script(f"Answer: \\boxed{{{boxed}}}")
    with pytest.raises(NoAnswerError, match="It must be"):
        _answering(kind, **({"ge": 0} if kind is int else {}))(question=QUESTION)


def test_several_inputs_are_named_and_demos_of_another_type_left_out(server):
    server.script(RIGHT)
    assert TeleMathLangSolve("context, question -> answer: int")(context="Boxes.", question=QUESTION).answer == 48
    system, *turns, last = server.prompts[0]
    assert "a whole number" in system["content"]
    assert [turn["content"] for turn in turns[1::2]] == [demo.reasoning for demo in demos() if demo.answer != "C"]
    assert last["content"] == f"context: Boxes.\n\nquestion: {QUESTION}"


class Item(pydantic.BaseModel):
    name: str
    count: int


class Stocktake(dspy.Signature):
    """Count the stock."""

    question: str = dspy.InputField(desc="From the storeroom")
    formula: str = dspy.OutputField(desc="In LaTeX")
    answer: int = dspy.OutputField()
    items: list[Item] = dspy.OutputField()
    note: str | None = dspy.OutputField()


TAGS = "<formula>\n\\frac{96}{2}\n</formula>\n<items><item><name>pen</name><count>48</count></item></items>"


def test_further_outputs_follow_the_trace_and_missing_ones_are_asked_for(server):
    server.script(RIGHT, f"<think><formula>no</formula></think>\n{RIGHT}\n{TAGS}")
    prediction = TeleMathLangSolve(Stocktake)(question=QUESTION)
    expected = {"formula": "\\frac{96}{2}", "answer": 48, "items": [Item(name="pen", count=48)], "note": None}
    assert dict(prediction) == {"reasoning": RIGHT, **expected}
    system, _ = server.prompts[0]
    assert all(text in system["content"] for text in ["Count the stock.", "From the storeroom", "In LaTeX", "<items>"])
    assert "<formula>" in server.prompts[1][-1]["content"]


@pytest.mark.parametrize(
    ("outputs", "ending", "expected", "calls"),
    [
        ("answer", "Answer: It is Paris. It is large.\n\nAnything else?", ["It is Paris. It is large."], 1),
        ("answer", "Answer: 48. That took one step.", ["48"], 1),
        ("answer, sure: float", "<sure>0.9</sure>\n<answer>48</answer>", ["48", 0.9], 1),
        ("answer, sure: float", "<sure>0.9</sure>\nAnswer: \\boxed{48}", ["48", 0.9], 1),
        ("total: int, unit", "<total>$1,200</total><unit>pens</unit>", [1200, "pens"], 1),
        ("city", "Answer: \\boxed{\\text{Paris}}", ["Paris"], 2),
        ("answer: list[int]", "Answer: \\boxed{[1, 2]}", [[1, 2]], 2),
        ("answer: list[int] | None", "Answer: \\boxed{[1, 2]}", [[1, 2]], 2),
    ],
)
def test_an_answer_out_of_its_place_is_still_used(server, outputs, ending, expected, calls):
    server.script(f"Given: it\n{ending}")
    prediction = TeleMathLangSolve(f"question -> {outputs}")(question=QUESTION)
    assert ([value for name, value in prediction.items() if name != "reasoning"], len(server.requests)) == (
        expected,
        calls,
    )


def test_an_optional_output_is_not_lost_to_a_cut(server):
    server.script(CutOff(RIGHT))
    with pytest.raises(NoAnswerError, match="cut off"):
        TeleMathLangSolve("question -> answer, note: str | None")(question=QUESTION)


def test_an_image_is_sent_as_one_and_never_as_text(server):
    server.script(RIGHT)
    inputs = {"photo": dspy.Image("data:image/png;base64,AAAA"), "question": QUESTION}
    solve = TeleMathLangSolve("photo: dspy.Image, question -> answer")
    solve.predict.demos = [{**inputs, "answer": "48"}]
    solve(**inputs)
    assert "AAAA" not in server.prompts[0][0]["content"]
    assert [part["type"] for part in server.prompts[0][-1]["content"]] == ["text", "image_url", "text"]


def test_long_text_is_not_squeezed_into_the_box(server):
    code = "def pens(boxes):\n    return 4 * boxes"
    server.script(f"Approach: multiply\n<code>\n{code}\n</code>")
    assert TeleMathLangSolve("task -> code")(task="Count pens.").code == code
    assert len(server.requests) == 1


def test_a_reply_in_dspys_own_tags_is_used(server):
    server.script(f"<reasoning>\n{UNANSWERED}\n</reasoning>\n<answer>\n48\n</answer>")
    assert TeleMathLangSolve()(question=QUESTION).answer == "48"


def test_history_becomes_turns(server):
    server.script(RIGHT)
    history = dspy.History(messages=[{"question": "And 2 boxes?", "answer": "8"}])
    TeleMathLangSolve("question, history: dspy.History -> answer", shots=0)(question=QUESTION, history=history)
    assert [turn["content"] for turn in server.prompts[0][1:]] == ["And 2 boxes?", "Answer: \\boxed{8}", QUESTION]


def test_only_faultless_traces_are_shown_as_the_models_own(server):
    server.script(RIGHT)
    solve = TeleMathLangSolve()
    solve.predict.demos = [
        dspy.Example(question="Worked?", reasoning=UNANSWERED, answer="48"),
        dspy.Example(question="Labelled?", answer="He has 3*6=<<3*6=18>>18.\n#### 18"),
        dspy.Example(question="False?", reasoning=MISCALCULATED, answer="46"),
        dspy.Example(question="Prose?", reasoning="It is plainly seven.", answer="7"),
    ]
    solve(question=QUESTION)
    system, *turns, _ = server.prompts[0]
    assert [turn["content"] for turn in turns[1::2]] == [*(demo.reasoning for demo in demos(shots=3)), RIGHT]
    assert "Labelled?\nRight answer: 18\n" in system["content"]


def test_a_saved_program_keeps_its_demos_and_options(server, tmp_path):
    server.script(f"{RIGHT}\n{TAGS}")
    solve = TeleMathLangSolve(Stocktake, shots=0, repair=False)
    solve.predict.demos = [dspy.Example(question="Before?", **solve(question="Before?"))]
    solve.save(tmp_path / "solve.json")
    loaded = TeleMathLangSolve(Stocktake)
    loaded.load(tmp_path / "solve.json")
    assert loaded(question=QUESTION) == solve(question=QUESTION)
    assert server.prompts[1] == server.prompts[2]
    assert [turn["role"] for turn in server.prompts[1]] == ["system", "user", "assistant", "user"]
    assert loaded.predict.options == solve.predict.options


def test_a_program_saved_in_a_later_format_is_refused():
    state = json.loads(json.dumps(TeleMathLangSolve().dump_state()))
    state["predict"]["telemath"]["format"] = 2
    with pytest.raises(InputError, match="format 2"):
        TeleMathLangSolve().load_state(state)


def test_a_saved_chain_of_thought_loads(server):
    server.script(RIGHT)
    solve = TeleMathLangSolve("question -> answer")
    solve.load_state(dspy.ChainOfThought(dspy.Signature("question -> answer", "Tuned.")).dump_state())
    solve(question=QUESTION)
    assert server.prompts[0][0]["content"] == f"Tuned.\n{rules()}"


@pytest.mark.parametrize(
    "arguments",
    [
        {"shots": 9},
        {"repair": "no"},
        {"rationale_field_type": str},
        {"signature": "reasoning -> answer"},
        {"signature": "question -> thinking"},
    ],
)
def test_bad_arguments_are_refused(arguments):
    with pytest.raises(InputError):
        TeleMathLangSolve(**arguments)


def _stream(module, *fields, **options):
    listeners = [dspy.streaming.StreamListener(field) for field in fields]

    async def collect():
        return [item async for item in dspy.streamify(module, stream_listeners=listeners, **options)(question=QUESTION)]

    return asyncio.run(collect())


@pytest.mark.parametrize("is_async_program", [False, True])
def test_listeners_get_the_trace_by_lines_and_then_the_outputs(server, is_async_program):
    server.script(f"<think>\nHm.\n</think>\n{RIGHT}\n{TAGS}")
    *chunks, answer, prediction = _stream(
        TeleMathLangSolve(Stocktake), "reasoning", "answer", is_async_program=is_async_program
    )
    assert "".join(chunk.chunk for chunk in chunks) == prediction.reasoning == RIGHT
    assert [chunk.is_last_chunk for chunk in chunks] == [False, False, False, True]
    assert (answer.signature_field_name, answer.chunk) == ("answer", "48")


def test_a_stream_says_when_a_repair_replaces_the_trace(server):
    server.script(MISCALCULATED, RIGHT)
    *items, prediction = _stream(TeleMathLangSolve(), "reasoning")
    [restart] = [index for index, item in enumerate(items) if isinstance(item, dspy.streaming.StatusMessage)]
    assert "".join(item.chunk for item in items[restart + 1 :]) == prediction.reasoning == RIGHT


def test_without_listeners_the_raw_chunks_stream(server):
    server.script(RIGHT)
    *chunks, prediction = _stream(TeleMathLangSolve())
    assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == prediction.reasoning
