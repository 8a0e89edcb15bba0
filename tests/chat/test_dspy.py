import copy
import json

import dspy
import pytest
from dspy import lm15

from telemath.dspy.lm import is_local, local_lm
from telemath.engine import chat
from telemath.errors import InputError
from telemath.tsar.settings import AutoPrecision
from tests.conftest import SMALL_MODEL

pytestmark = pytest.mark.usefixtures("dspy_cache")


@pytest.fixture
def seen(monkeypatch):
    """The settings of each request that reaches a model."""
    from telemath.engine.chat.model import Model

    settings, complete = [], Model.complete
    monkeypatch.setattr(Model, "complete", lambda self, r: settings.append(r.settings) or complete(self, r))
    return settings


def request(lm, text="?", **config):
    return lm15.Request(model=lm.model, messages=(lm15.Message.user(text),), config=lm15.Config(**config))


async def test_sync_and_async_report_the_same():
    lm = local_lm(SMALL_MODEL, cache=False, precision=6)
    asked = request(lm, "Name a river.", max_tokens=5, logprobs=2)
    with dspy.track_usage() as usage:
        response, other = lm(asked), await lm.acall(asked)
    assert (response.text, response.logprobs, response.finish_reason) == (other.text, other.logprobs, "length")
    assert "".join(token.token for token in response.logprobs) == response.text and len(response.logprobs[0].top) == 2
    assert response.provider_data["tsar"]["mean_bits"] == 6 and other.usage.cache_read_tokens > 0
    assert usage.get_total_tokens()[SMALL_MODEL]["completion_tokens"] == 10
    assert is_local(lm) and is_local(lm.copy()) and not is_local(dspy.LM("openai/gpt-4o-mini"))


def test_settings_reach_the_engine_from_the_model_a_copy_a_call_and_a_predictor(scripted, seen):
    scripted("<answer>\n4\n</answer>")
    lm = local_lm("scripted", cache=False, early_exit=None, precision=AutoPrecision(alpha=1), top_k=3, timeout=60)
    lm("?")
    lm(request(lm))
    lm.copy(early_exit="paper").copy(early_exit=None, precision=4)("?", timeout=30, checked="reasoning", max_tokens=2)
    with dspy.context(lm=lm.copy(early_exit="auto")):
        predict = dspy.Predict("question -> answer", early_exit=None, precision=AutoPrecision(alpha=2), stop=["!"])
        assert predict(question="?").answer == "4"
    assert [settings.early_exit for settings in seen] == [None] * 4
    assert [settings.precision for settings in seen] == [*[AutoPrecision(alpha=1)] * 2, 4, AutoPrecision(alpha=2)]
    assert (seen[0].top_k, seen[0].timeout, seen[2].timeout) == (3, 60, 30)
    assert (seen[2].checked, seen[3].stop) == ("reasoning", ("!",))


def test_arguments_written_for_a_hosted_model_are_taken(scripted, seen):
    scripted("Yes.")
    lm = local_lm("scripted", cache=False, api_key="secret", max_completion_tokens=5, presence_penalty=0, timeout=9)
    lm.copy(timeout=70)("?", top_logprobs=2)
    assert (seen[0].max_tokens, seen[0].timeout, seen[0].top_logprobs, lm.engine.timeout) == (5, 70, 2, 9)
    assert "secret" not in str(lm.dump_state())


def test_the_cache_is_keyed_on_settings_and_weights(scripted, seen, monkeypatch):
    model = scripted("Yes.")
    for _ in range(2):
        for settings in ({}, {"precision": 4}, {"early_exit": None}, {"temperature": 0.5, "seed": 1}):
            lm = local_lm("scripted", **settings)
            assert lm("?") == ["Yes."]
    assert len(seen) == 4
    monkeypatch.setattr(model, "fingerprint", "quantized again")
    lm("?")
    assert len(seen) == 5


def test_samples_are_independent_with_the_cache_on(dspy_cache):
    lm = local_lm(SMALL_MODEL, max_tokens=3, temperature=2.0)
    asked = request(lm, "A word:", max_tokens=3, temperature=2.0)
    samples = [*lm("A word:", n=5), *lm("A word:", n=5), *(lm(asked).text for _ in range(10))]
    assert len(set(samples)) > 15 and not dspy_cache


def test_seeded_samples_repeat_and_rollouts_differ():
    lm = local_lm(SMALL_MODEL, max_tokens=4, temperature=1.5, seed=5, cache=False)
    samples = lm("A word:", n=3)
    assert samples == [lm("A word:", seed=seed)[0] for seed in (5, 6, 7)]
    rollouts = [lm.copy(rollout_id=rollout)("A word:")[0] for rollout in (0, 1, 1)]
    assert len({*samples, *rollouts}) == 5 and rollouts[1] == rollouts[2]


def test_evaluate_scores_the_same_with_sixteen_threads():
    lm = local_lm(SMALL_MODEL, max_tokens=6, cache=False)
    examples = [dspy.Example(n=n).with_inputs("n") for n in range(16)]

    def run(threads):
        evaluate = dspy.Evaluate(devset=examples, metric=lambda _, text: len(text), num_threads=threads)
        return [(text, score) for _, text, score in evaluate(lambda n: lm(f"Double {n}.")[0]).results]

    assert run(16) == run(1)


@pytest.mark.parametrize("asynchronous", [False, True])
async def test_streaming_with_native_reasoning(scripted, asynchronous):
    scripted("<think>\nSix sevens.\n</think>\n\n<answer>\nIt is forty and two.\n</answer>", kind="opens_thinking")

    class Ask(dspy.Signature):
        question: str = dspy.InputField()
        reasoning: dspy.Reasoning = dspy.OutputField()
        answer: str = dspy.OutputField()

    listeners = [dspy.streaming.StreamListener(name) for name in ("reasoning", "answer")]
    program = dspy.streamify(dspy.Predict(Ask), stream_listeners=listeners, is_async_program=asynchronous)
    with dspy.context(lm=local_lm("scripted", cache=False)):
        *chunks, prediction = [item async for item in program(question="?")]
    assert (str(prediction.reasoning), prediction.answer) == ("Six sevens.", "It is forty and two.")
    for name in ("reasoning", "answer"):
        streamed = [chunk.chunk for chunk in chunks if chunk.signature_field_name == name]
        assert len(streamed) > 1 and "".join(streamed).strip() == str(prediction[name])


def test_only_a_thinking_model_claims_native_reasoning(scripted):
    for kind, thinks in [("plain", False), ("opens_thinking", True), ("native", True)]:
        scripted(kind=kind)
        assert local_lm("scripted").supports_reasoning is thinks
    assert not local_lm("scripted", think=False).supports_reasoning


def test_native_tool_calls_and_their_results(scripted):
    backend = scripted('<tool_call>{"name": "half", "arguments": {"x": "\\frac{1}{2}"}}</tool_call>').runner.backend

    def half(x: str) -> str:
        return x

    class Act(dspy.Signature):
        question: str = dspy.InputField()
        tools: list[dspy.Tool] = dspy.InputField()
        calls: dspy.ToolCalls = dspy.OutputField()

    lm = local_lm("scripted", cache=False)
    with dspy.context(lm=lm, adapter=dspy.ChatAdapter(use_native_function_calling=True)):
        (call,) = dspy.Predict(Act)(question="?", tools=[dspy.Tool(half)]).calls.tool_calls
    assert (call.name, call.args) == ("half", {"x": "\\frac{1}{2}"})
    asked, response = lm.history[-1]["request"], lm.history[-1]["response"]
    assert response.finish_reason == "tool_call"
    result = lm15.Message("tool", (lm15.ToolResultPart(response.tool_calls[0].id, (lm15.TextPart("one half"),)),))
    lm(lm15.Request(model=lm.model, messages=(*asked.messages, response.message, result), tools=asked.tools))
    assert "Result: one half" in backend.tokenizer.decode(backend.last_seen)


def test_the_small_model_gives_typed_fields_through_a_schema():
    with dspy.context(lm=local_lm(SMALL_MODEL, max_tokens=24), adapter=dspy.JSONAdapter()):
        prediction = dspy.Predict("text -> age: int, adult: bool")(text="Maria is 31 years old.")
    assert type(prediction.age) is int and type(prediction.adult) is bool


def test_copying_and_saving_copy_no_weights(tmp_path):
    program = dspy.Predict("question -> answer")
    program.lm = local_lm(SMALL_MODEL, max_tokens=3, early_exit=None, precision=AutoPrecision(alpha=1), timeout=99)
    expected, model = program.lm("Hello"), chat.load(SMALL_MODEL)
    program.save(tmp_path / "state.json")
    program.save(tmp_path / "whole", save_program=True)
    assert sum(file.stat().st_size for file in tmp_path.rglob("*.*")) < 100_000
    loaded = dspy.Predict("question -> answer")
    loaded.load(tmp_path / "state.json", allow_unsafe_lm_state=True)
    for other in (loaded, dspy.load(tmp_path / "whole", allow_pickle=True), program.deepcopy(), copy.deepcopy(program)):
        assert is_local(other.lm) and other.lm.kwargs == program.lm.kwargs and other.lm.engine.timeout == 99
        assert other.lm("Hello", cache=False) == expected
    assert chat.load(SMALL_MODEL) is model

    state = json.loads((tmp_path / "state.json").read_text())
    state["lm"]["engine"]["state"]["version"] = 2
    with pytest.raises(InputError, match="format 2"):
        loaded.load_state(state, allow_unsafe_lm_state=True)


def test_bad_input_is_refused_by_name(scripted):
    backend = scripted().runner.backend
    lm = local_lm("scripted")
    with pytest.raises(InputError, match="Did you mean precision"):
        local_lm(precison=4)
    with pytest.raises(InputError, match="not as NoneType"):
        local_lm(None)
    image = lm15.Message.user([lm15.ImagePart(media_type="image/png", data="AAAA")])
    for attempt, cause in [
        (lambda: lm("?", precison=4), "precison"),
        (lambda: lm("?", frequency_penalty=1), "frequency_penalty"),
        (lambda: lm("?", logit_bias={"1": 1}), "logit_bias"),
        (lambda: lm("?", timeout=0), "timeout"),
        (lambda: lm(lm15.Request(model=lm.model, messages=(image,))), "image"),
    ]:
        with pytest.raises(dspy.LMInvalidRequestError, match=cause):
            attempt()
    with pytest.raises(dspy.ContextWindowExceededError):
        lm("word " * 3000)
    backend.gate.clear()
    with pytest.raises(dspy.LMTimeoutError):
        lm("?", timeout=0.01)
    backend.gate.set()
