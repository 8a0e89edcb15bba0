"""The chain, its parts and its tool on a real ChatOpenAI, over HTTP."""

import asyncio

import pytest
from langchain.agents import create_agent
from langchain_core.callbacks import get_usage_metadata_callback
from langchain_core.exceptions import OutputParserException
from langchain_core.language_models import FakeMessagesListChatModel
from langchain_core.messages import AIMessage, HumanMessage
from langchain_openai import ChatOpenAI

from telemath.errors import InputError, NoAnswerError
from telemath.lang.styles import messages
from telemath.langchain import (
    Solution,
    TeleMathLangOutputParser,
    telemathlang_chain,
    telemathlang_prompt,
    telemathlang_tool,
)
from tests.hosts.replies import MISCALCULATED, QUESTION, RIGHT, UNANSWERED, UNTIDY
from tests.hosts.server import CutOff, Refusal


@pytest.fixture
def llm(server):
    return ChatOpenAI(model="test", base_url=server.url, api_key="key", max_retries=0)


async def _last(stream):
    return [item async for item in stream][-1]


WAYS = {
    "invoke": lambda chain, question: chain.invoke(question),
    "stream": lambda chain, question: list(chain.stream(question))[-1],
    "batch": lambda chain, question: chain.batch([question])[0],
    "ainvoke": lambda chain, question: asyncio.run(chain.ainvoke(question)),
    "astream": lambda chain, question: asyncio.run(_last(chain.astream(question))),
    "abatch": lambda chain, question: asyncio.run(chain.abatch([question]))[0],
}


@pytest.fixture(params=WAYS)
def run(request):
    return WAYS[request.param]


@pytest.mark.parametrize("repair", [True, False])
def test_a_question_gets_the_shared_prompt(server, llm, run, repair):
    server.script(RIGHT)
    assert run(telemathlang_chain(llm, repair=repair), "Is {x} in \\frac{a}{b}?") == Solution(RIGHT, "48")
    assert server.prompts == [messages("Is {x} in \\frac{a}{b}?")]
    assert "checked" not in server.requests[0]


@pytest.mark.parametrize("first", [MISCALCULATED, "", CutOff("Then: 12 * 4 = 48\nAnswer: 4")])
def test_a_faulty_reply_is_repaired(server, llm, run, first):
    server.script(first, RIGHT)
    assert run(telemathlang_chain(llm), {"question": QUESTION}) == Solution(RIGHT, "48")
    assert server.prompts[1][:-2] == server.prompts[0]


@pytest.mark.parametrize("second", [UNANSWERED, Refusal()])
def test_a_repair_that_does_no_good_keeps_the_first_answer(server, llm, run, second):
    server.script(MISCALCULATED, second)
    solution = run(telemathlang_chain(llm), QUESTION)
    assert (solution.answer, [problem.line for problem in solution.problems]) == ("46", [2])


@pytest.mark.parametrize("repair", [True, False])
def test_no_answer_is_an_error(server, llm, run, repair):
    server.script(UNANSWERED)
    with pytest.raises(NoAnswerError) as caught:
        run(telemathlang_chain(llm, repair=repair), QUESTION)
    assert isinstance(caught.value, OutputParserException)
    assert len(server.requests) == 1 + repair


def test_only_a_question_reaches_the_model(server, llm):
    server.script(RIGHT)
    chain = telemathlang_chain(llm)
    for given in None, " ", {"input": QUESTION}, [("user", QUESTION)]:
        with pytest.raises(InputError, match="Expected a question"):
            chain.invoke(given)
    chain.invoke(HumanMessage(QUESTION))
    assert server.prompts == [messages(QUESTION)]
    assert chain.get_input_jsonschema()["required"] == ["question"]


def test_a_slip_of_style_costs_no_call(server, llm):
    server.script(UNTIDY)
    assert telemathlang_chain(llm).invoke(QUESTION).answer == "48"
    assert len(server.requests) == 1


def test_a_stream_grows_by_lines_and_answers_last(server, llm):
    server.script(f"<think>\nHm.\n</think>\n{RIGHT}")
    lines = RIGHT.split("\n")
    seen = [(item.reasoning, item.answer) for item in telemathlang_chain(llm).stream(QUESTION)]
    assert seen == [(lines[0], ""), ("\n".join(lines[:2]), ""), (RIGHT, "48")]


def test_a_batch_keeps_its_order_and_feeds_the_next_step(server, llm):
    server.respond = lambda turns: f"Given: it\nAnswer: \\boxed{{{turns[-1]['content']}}}"
    chain = telemathlang_chain(llm) | (lambda solution: int(solution.answer))
    assert chain.batch([str(number) for number in range(20)]) == list(range(20))
    assert list(chain.stream("7")) == [7]


def test_callbacks_see_the_repair_call(server, llm):
    server.script(MISCALCULATED, RIGHT)
    with get_usage_metadata_callback() as usage:
        telemathlang_chain(llm).invoke(QUESTION)
    assert usage.usage_metadata["test"]["output_tokens"] == len(f"{MISCALCULATED} {RIGHT}".split())


def test_the_prompt_and_the_parser_work_alone():
    assert telemathlang_prompt(8).input_variables == ["question"]
    parser = TeleMathLangOutputParser()
    blocks = AIMessage([{"type": "thinking", "thinking": "Answer: 1"}, {"type": "text", "text": RIGHT}])
    assert parser.invoke(blocks) == parser.invoke(RIGHT) == parser.parse(RIGHT) == Solution(RIGHT, "48")
    with pytest.raises(NoAnswerError, match="cut off"):
        parser.invoke(AIMessage("Answer: 4", response_metadata={"stop_reason": "max_tokens"}))


class _Planner(FakeMessagesListChatModel):
    def bind_tools(self, tools, **options):
        return self


@pytest.mark.parametrize("way", ["invoke", "ainvoke"])
@pytest.mark.parametrize(
    ("reply", "expected"),
    [(RIGHT, ("48", "success", Solution(RIGHT, "48"))), (UNANSWERED, ("The solver found no answer.", "error", None))],
)
def test_an_agent_uses_the_tool(server, llm, way, reply, expected):
    server.script(reply)
    call = AIMessage("", tool_calls=[{"name": "solve", "args": {"question": QUESTION}, "id": "1"}])
    agent = create_agent(_Planner(responses=[call, AIMessage("Done.")]), [telemathlang_tool(llm, shots=0)])
    result = WAYS[way](agent, {"messages": [("user", "Count the pens.")]})["messages"][2]
    assert (result.content, result.status, result.artifact) == expected
    assert server.prompts[0] == messages(QUESTION, shots=0)
