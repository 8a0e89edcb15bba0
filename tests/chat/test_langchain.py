"""What LangChain's standard suites, in integrations/langchain, leave out."""

import json
import math
from typing import TypedDict

import pytest
from langchain.agents import create_agent
from langchain_core.caches import InMemoryCache
from langchain_core.exceptions import ContextOverflowError, OutputParserException
from langchain_core.messages import HumanMessage
from langchain_core.tools import tool
from pydantic import BaseModel

from telemath import backends
from telemath.errors import InputError, LimitError, ModelError
from telemath.langchain import ChatTSAR
from telemath.tsar.settings import AutoPrecision
from tests.conftest import SMALL_MODEL

CALL = '<tool_call>[{"name": "add", "arguments": {"a": 2, "b": 3}}]</tool_call>'
METHODS = ["json_schema", "function_calling", "json_mode"]


@tool
def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


class Person(BaseModel):
    name: str
    age: int


class Tree(BaseModel):
    children: list["Tree"]


@pytest.fixture
def llm():
    return ChatTSAR(model=SMALL_MODEL, max_tokens=8)


def joined(chunks):
    first, *rest = chunks
    return sum(rest, first)


def test_a_stream_joins_to_what_invoke_returns(llm):
    prompt, options = "Repeat exactly: π ≈ 3,14 日本語 🙂", {"max_tokens": 24, "top_logprobs": 3}
    whole, streamed = llm.invoke(prompt, **options), joined(llm.stream(prompt, **options))
    assert "\ufffd" not in whole.text and not whole.text.isascii()
    assert (streamed.text, streamed.response_metadata) == (whole.text, whole.response_metadata)
    assert streamed.usage_metadata["input_tokens"] == llm.get_num_tokens_from_messages([HumanMessage(prompt)])
    for token in whole.response_metadata["logprobs"]["content"]:
        top = [other["logprob"] for other in token["top_logprobs"]]
        assert token["logprob"] == top[0] >= top[1] >= top[2] and sum(map(math.exp, top)) <= 1.0001


def test_a_warm_engine_and_a_batch_answer_as_a_cold_one_does(llm):
    prompts = ["Name three rivers of Europe and one of Asia", "Name three rivers of Europe"]
    cold = []
    for prompt in prompts:
        llm.release()
        cold.append(llm.invoke(prompt, logprobs=True))
    warm = [llm.invoke(prompt, logprobs=True) for prompt in [*prompts, prompts[1]]] + llm.batch(prompts, logprobs=True)
    assert cold[1].usage_metadata["input_token_details"]["cache_read"] == 0
    assert all(message.usage_metadata["input_token_details"]["cache_read"] for message in warm)
    assert [m.response_metadata for m in warm] == [cold[i].response_metadata for i in (0, 1, 1, 0, 1)]


def test_samples_are_independent_with_the_cache_on():
    cache = InMemoryCache()
    llm = ChatTSAR(model=SMALL_MODEL, max_tokens=4, temperature=2.0, cache=cache)
    assert len({message.text for message in llm.batch(["A word:"] * 10) + llm.batch(["A word:"] * 10)}) > 15
    assert not cache._cache


def test_seeded_samples_repeat_and_count_their_seeds_up(llm):
    options = {"temperature": 1.5, "max_tokens": 4}
    samples = [g.text for g in llm.generate([[HumanMessage("A word:")]], n=3, seed=5, **options).generations[0]]
    assert samples == [llm.invoke("A word:", seed=seed, **options).text for seed in (5, 6, 7)]
    assert len(set(samples)) == 3


async def test_the_cache_is_keyed_on_every_setting_and_on_the_weights(scripted, monkeypatch):
    model, cache = scripted("Yes."), InMemoryCache()
    changes = [{}, {"precision": 4}, {"precision": AutoPrecision(alpha=1)}, {"early_exit": None}, {"stop": ["s"]}]
    changes += [{"max_tokens": 1}, {"logprobs": True}, {"think": False}, {"temperature": 0.1, "seed": 1}]
    for change in changes:
        ChatTSAR(model="scripted", cache=cache, **change).invoke("?")
    passes = model.runner.backend.passes
    for change in changes:
        await ChatTSAR(model="scripted", cache=cache, **change).ainvoke("?")
    assert len(cache._cache) == len(changes) and model.runner.backend.passes == passes
    monkeypatch.setattr(model, "fingerprint", "quantized again")
    ChatTSAR(model="scripted", cache=cache).invoke("?")
    assert len(cache._cache) == len(changes) + 1


@pytest.mark.parametrize("version", ["v0", "v1"])
def test_reasoning_is_a_block_of_its_own(scripted, version):
    scripted("<think>\nSix sevens.\n</think>\n\nIt is 42.", kind="opens_thinking")
    llm = ChatTSAR(model="scripted", output_version=version)
    for message in (llm.invoke("?"), joined(llm.stream("?")), llm.stream_events("?", version="v3").output):
        blocks = [(block["type"], block[block["type"]]) for block in message.content_blocks]
        assert blocks == [("reasoning", "Six sevens."), ("text", "It is 42.")]
        assert message.usage_metadata["output_token_details"]["reasoning"] > 0
        assert message.response_metadata["tsar"]["thoughts"][0]["text"] == "Six sevens."


@pytest.mark.parametrize(
    ("choice", "script", "calls"),
    [
        (None, "No.", 0),
        ("auto", CALL, 1),
        ("none", CALL, 0),
        *[(choice, CALL, 1) for choice in ("any", "required", True, "add")],
        ({"type": "function", "function": {"name": "add"}}, CALL, 1),
    ],
)
def test_every_tool_choice(scripted, choice, script, calls):
    scripted(script)
    llm = ChatTSAR(model="scripted").bind_tools([add], tool_choice=choice)
    for message in (llm.invoke("?"), joined(llm.stream("?"))):
        assert [call["args"] for call in message.tool_calls] == [{"a": 2, "b": 3}] * calls
        assert message.response_metadata["finish_reason"] == ("tool_calls" if calls else "stop")


def test_an_agent_calls_a_tool_and_then_gives_structured_output(scripted):
    backend = scripted(CALL).runner.backend

    @tool("add")
    def add_then_answer(a: int, b: int) -> int:
        """Add two numbers."""
        backend.says('{"name": "Ada", "age": 5}')
        return a + b

    result = create_agent(ChatTSAR(model="scripted"), [add_then_answer], response_format=Person).invoke(
        {"messages": "?"}
    )
    assert result["structured_response"] == Person(name="Ada", age=5)
    assert "Result: 5\n" in backend.tokenizer.decode(backend.last_seen)


@pytest.mark.parametrize("method", METHODS)
def test_the_small_model_fills_a_schema_and_a_cut_off_one_is_an_error(method):
    class Age(TypedDict):
        age: int

    llm, prompt = ChatTSAR(model=SMALL_MODEL, max_tokens=48), "Maria is 31 years old. Who is she?"
    assert llm.with_structured_output(Person, method=method).invoke(prompt) == Person(name="Maria", age=31)
    with pytest.raises(OutputParserException, match="max_tokens"):
        list(llm.with_structured_output(Age, method=method, max_tokens=3).stream(prompt))
    raw = llm.with_structured_output(Person, method=method, include_raw=True, max_tokens=3).invoke(prompt)
    assert raw["parsed"] is None and isinstance(raw["parsing_error"], OutputParserException)


def test_a_recursive_schema(scripted):
    tree = {"children": [{"children": [{"children": [{"children": []}]}]}]}
    scripted(json.dumps(tree))
    assert ChatTSAR(model="scripted").with_structured_output(Tree).invoke("?") == Tree(**tree)


def test_checked_for_a_model_or_for_one_call(llm):
    for message in (
        llm.invoke("1+1?", checked=True, max_tokens=40),
        llm.bind(checked=True, max_tokens=40).invoke("1+1?"),
    ):
        assert message.text.splitlines()[-1].startswith("Answer: \\boxed{")
        assert message.response_metadata["tsar"]["thoughts"][-1]["phase"] == "CF"


def test_arguments_written_for_a_hosted_model_are_taken(scripted):
    scripted("Yes.")
    llm = ChatTSAR(model="scripted", request_timeout=1e300, presence_penalty=0)
    assert llm.invoke("?", frequency_penalty=0, stream_options={"include_usage": True}).text == "Yes."
    assert llm.invoke("?", stop_sequences=["."]).text == "Yes"
    llm = ChatTSAR(model_name="m", max_completion_tokens=5, stop_sequences="x", temperature=None, api_key="secret")
    assert (llm.model_name, llm.max_tokens, llm.stop, llm.temperature) == ("m", 5, ("x",), 0)
    assert "secret" not in f"{llm!r} {llm.asdict()}"


def test_the_profile_and_token_counts_are_the_models_own(llm):
    assert llm.get_num_tokens("1234<|im_end|>") > 5
    llm.release()
    for model in (SMALL_MODEL, backends.locate(SMALL_MODEL)):
        assert ChatTSAR(model=model).profile["max_input_tokens"] == 8192
    assert ChatTSAR(model="./not/there").profile["tool_calling"]


def test_bad_input_is_refused_by_name(scripted, tmp_path):
    scripted()
    llm = ChatTSAR(model="scripted")
    image = HumanMessage([{"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}])
    for attempt, cause in [
        (lambda: ChatTSAR(temprature=1), "temprature. Did you mean temperature"),
        (lambda: ChatTSAR(precision="fast"), "precision 'fast'"),
        (lambda: ChatTSAR(max_tokens=0), "max_tokens"),
        (lambda: llm.invoke("?", precision=7), "7"),
        (lambda: llm.invoke("?", frequency_penalty=1), "frequency_penalty"),
        (lambda: llm.invoke([image]), "image"),
        (lambda: llm.invoke([]), "message"),
        (lambda: llm.bind_tools([add], tool_choice="sub").invoke("?"), "'sub'"),
        (lambda: llm.bind_tools([{"type": "web_search"}]).invoke("?"), "web_search"),
        (lambda: list(llm.stream("?", n=2)), "n must"),
        (lambda: llm.bind_tools([add]).invoke("?", checked=True), "no place for a tool call"),
    ]:
        with pytest.raises(InputError, match=cause):
            attempt()
    with pytest.raises(ContextOverflowError) as caught:
        llm.invoke("word " * 3000)
    assert isinstance(caught.value, LimitError)
    with pytest.raises(ModelError):
        ChatTSAR(model=tmp_path).invoke("?")
