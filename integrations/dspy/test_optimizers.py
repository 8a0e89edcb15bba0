"""DSPy's real optimizers and wrappers on TeleMathLangSolve, over HTTP.

The model is scripted, and is built to be teachable: it adds where it should multiply, unless the first factor is
even, or its prompt holds a product that was worked for it, or the advice that it gives when an optimizer asks.
So a score rises only if what was tuned has reached the prompt.
"""

import json
import re

import dspy
import pytest

from telemath import validate
from telemath.dspy import TeleMathLangSolve, answer_metric, telemathlang_metric
from telemath.lang.styles import messages, rules

ADVICE = "Rows of seats call for multiplication."
_QUESTION = re.compile(r"How many seats are in (\d+) rows of (\d+)\?")


def _trace(rows, seats, sign="*"):
    total = rows * seats if sign == "*" else rows + seats
    return f"Given: {rows} rows of {seats}\nThen: seats = {rows} {sign} {seats} = {total}\nAnswer: \\boxed{{{total}}}"


def _examples(rows, worked=False):
    return [
        dspy.Example(
            question=f"How many seats are in {count} rows of 7?",
            answer=str(count * 7),
            **({"reasoning": _trace(count, 7)} if worked else {}),
        ).with_inputs("question")
        for count in rows
    ]


TRAIN, DEV = _examples(range(3, 11)), _examples(range(21, 29))


def _respond(turns):
    system, last = turns[0]["content"], turns[-1]["content"]
    if system.count(rules()) and (question := _QUESTION.match(last)):
        rows, seats = map(int, question.groups())
        shown = any(turn["role"] == "assistant" and "seats =" in turn["content"] for turn in turns)
        return _trace(rows, seats, "*" if rows % 2 == 0 or shown or ADVICE in system + last else "+")
    fields = re.findall(r"^\d+\. `(\w+)` \((\w+)", system.partition("Your output fields are:")[2], re.MULTILINE)
    if "Respond with a JSON object" in last:
        return json.dumps({name: ADVICE for name, _ in fields})
    by_module = f"<predict>{ADVICE}</predict>"
    return "\n".join(f"<{name}>\n{by_module if kind == 'dict' else ADVICE}\n</{name}>" for name, kind in fields)


@pytest.fixture(autouse=True)
def _teachable(server, lm):
    server.respond = _respond


def _score(program, threads=1):
    return dspy.Evaluate(devset=DEV, metric=answer_metric, num_threads=threads)(program).score


def _mipro(student, demos):
    optimizer = dspy.MIPROv2(
        telemathlang_metric, auto=None, num_candidates=4, max_bootstrapped_demos=demos, max_labeled_demos=demos
    )
    return optimizer.compile(student, trainset=TRAIN, valset=TRAIN, num_trials=4, minibatch=False)


OPTIMIZERS = {
    "LabeledFewShot": lambda student: dspy.LabeledFewShot(k=2).compile(student, trainset=_examples([3, 4], True)),
    "BootstrapFewShot": lambda student: dspy.BootstrapFewShot(telemathlang_metric).compile(student, trainset=TRAIN),
    "MIPROv2 with demos": lambda student: _mipro(student, demos=2),
    "MIPROv2 on instructions": lambda student: _mipro(student, demos=0),
    "GEPA": lambda student: dspy.GEPA(telemathlang_metric, max_metric_calls=30, reflection_lm=dspy.settings.lm).compile(
        student, trainset=TRAIN
    ),
    "SIMBA": lambda student: dspy.SIMBA(metric=telemathlang_metric, bsize=4, num_candidates=2, max_steps=2).compile(
        student, trainset=TRAIN
    ),
}


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_an_optimizer_tunes_the_module_and_the_result_saves_and_loads(server, tmp_path, name):
    student = TeleMathLangSolve()
    tuned = OPTIMIZERS[name](student)
    assert (_score(student), _score(tuned)) == (50, 100)

    system, *turns, _ = prompt = server.prompts[-1]
    assert system["content"].startswith(f"{tuned.predict.signature.instructions}\n{rules()}")
    assert len(turns) >= 8
    assert all(validate(turn["content"]).problems == () for turn in turns[1::2])
    if name in ("GEPA", "MIPROv2 on instructions"):
        assert tuned.predict.signature.instructions == ADVICE

    tuned.save(tmp_path / "tuned.json")
    loaded = TeleMathLangSolve()
    loaded.load(tmp_path / "tuned.json")
    assert _score(loaded) == 100
    assert server.prompts[-1] == prompt


@pytest.mark.parametrize("name", ["BootstrapFewShot", "GEPA", "SIMBA"])
def test_a_problem_that_gets_no_answer_does_not_stop_an_optimizer(server, name):
    def respond(turns):
        stumped = any(turn["content"] == TRAIN[0].question for turn in turns[-3:])
        return "Given: some rows" if stumped else _respond(turns)

    server.respond = respond
    assert _score(OPTIMIZERS[name](TeleMathLangSolve())) == 100


def test_answer_only_examples_reach_the_prompt_and_leave_the_demos_alone(server):
    tuned = dspy.LabeledFewShot(k=8).compile(TeleMathLangSolve(), trainset=TRAIN)
    tuned(**DEV[0].inputs())
    system, *turns = server.prompts[-1]
    assert turns == messages(DEV[0].question)[1:]
    assert all(f"{example.question}\nRight answer: {example.answer}" in system["content"] for example in TRAIN)


def test_a_whole_program_saves_and_loads(tmp_path):
    OPTIMIZERS["BootstrapFewShot"](TeleMathLangSolve()).save(tmp_path / "program", save_program=True)
    assert _score(dspy.load(str(tmp_path / "program"), allow_pickle=True)) == 100


def _is_147(inputs, prediction):
    return float(prediction.answer == "147")


def test_refine_hints_arrive(server):
    refine = dspy.Refine(TeleMathLangSolve(), N=2, reward_fn=_is_147, threshold=1)
    assert refine(**DEV[0].inputs()).answer == "147"
    assert server.prompts[-1] == messages(f"{DEV[0].question}\n\nHint: {ADVICE}")


def test_best_of_n_passes_over_a_wrong_sample(server):
    server.script(_trace(21, 7, "+"), _trace(21, 7))
    assert dspy.BestOfN(TeleMathLangSolve(), N=3, reward_fn=_is_147, threshold=1)(**DEV[0].inputs()).answer == "147"


def test_evaluate_scores_the_same_on_1_and_16_threads(server):
    """Half of the answers are symbolic, which is where graders fail off the main thread."""
    labels = ["{k}", "\\sqrt{{{k}^2 \\cdot 2}}/\\sqrt{{2}}", "-{k}", "{k} + \\sqrt{{2}}"]
    devset = [
        dspy.Example(question=str(k), answer=labels[k % 4].format(k=k)).with_inputs("question") for k in range(1, 49)
    ]
    server.respond = lambda turns: f"Given: it\nAnswer: \\boxed{{{turns[-1]['content']}}}"
    for threads in (1, 16):
        result = dspy.Evaluate(devset=devset, metric=telemathlang_metric, num_threads=threads)(TeleMathLangSolve())
        assert [score for *_, score in result.results] == [float(k % 4 < 2) for k in range(1, 49)]


class Agent(dspy.Module):
    def __init__(self):
        self.solve = TeleMathLangSolve("question -> answer: int")
        self.react = dspy.ReAct("question -> answer", tools=[self.solve.as_tool()])

    def forward(self, question):
        return self.react(question=question)


def _respond_as_agent(turns):
    """Hands the question to the tool, and submits what comes back."""
    if "You are an Agent" not in turns[0]["content"]:
        return _respond(turns)
    text = json.dumps([turn["content"] for turn in turns])
    *_, question = _QUESTION.finditer(text)
    result = re.search(r'"answer\\+": (\d+)', text[question.end() :])
    call = ("submit", {"answer": result[1]}) if result else ("solve", {"question": question[0]})
    calls = json.dumps({"tool_calls": [{"name": call[0], "args": call[1]}]})
    return f"<next_thought>\nGo on.\n</next_thought>\n<tool_calls>\n{calls}\n</tool_calls>"


def test_the_tool_is_typed_and_is_tuned_inside_react(server):
    server.respond = _respond_as_agent
    agent = Agent()
    assert agent.react.tools["solve"].args == {"question": {"type": "string"}}
    tuned = dspy.BootstrapFewShot(answer_metric, max_labeled_demos=0).compile(agent, trainset=TRAIN)
    assert (_score(agent), _score(tuned)) == (50, 100)
