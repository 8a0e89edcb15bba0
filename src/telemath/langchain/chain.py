"""A chain from a question to a checked `Solution`."""

from collections.abc import AsyncIterator, Iterator
from functools import cache, partial
from typing import Any

from langchain_core.language_models import LanguageModelInput
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage
from langchain_core.prompt_values import PromptValue
from langchain_core.runnables import Runnable, RunnableGenerator, RunnableLambda
from langchain_core.runnables.base import RunnableBindingBase

from telemath.errors import InputError
from telemath.lang.solution import Solution, keeping_the_first_reply, repair_request
from telemath.lang.styles import DEFAULT_SHOTS
from telemath.langchain.chat import ChatTSAR
from telemath.langchain.parser import TeleMathLangOutputParser, answered
from telemath.langchain.prompt import telemathlang_prompt

_LOCAL_CONCURRENCY = 32


def telemathlang_chain(
    llm: Runnable[LanguageModelInput, Any], *, shots: int | None = None, repair: bool = True, checked: bool = True
) -> Runnable[Any, Solution]:
    """A chain that takes a question, or `{"question": ...}`, and gives a `Solution` or raises a `NoAnswerError`.

    Args:
        llm: Any chat model.
        shots: Worked problems in the prompt, 0 to 8. By default 4, or none for a model from `telemath finetune`.
        repair: Ask once more, with the validator's feedback, after false arithmetic or a reply with no answer.
        checked: On a `ChatTSAR`, have the engine enforce the syntax and do the arithmetic.
    """
    if isinstance(llm, str):
        raise InputError(f"Expected a chat model, not its name. Try langchain.chat_models.init_chat_model({llm!r}).")
    local = _local_model(llm)
    if local and checked:
        llm = llm.bind(checked=True)
    template_for = cache(telemathlang_prompt)
    template = template_for(DEFAULT_SHOTS if shots is None else shots)
    prompt: Runnable[Any, PromptValue] = template
    if local and shots is None:
        prompt = RunnableLambda(lambda _: template_for(local.default_shots), name="prompt")
    ask = llm | TeleMathLangOutputParser(require_answer=False)
    # A partial, since `entropy_runnable` can reach a model there, and not in a closure.
    solve: Runnable[Any, Solution] = RunnableLambda(partial(_solve, ask), name="solve")
    answer = solve if repair else llm | TeleMathLangOutputParser()
    steps = RunnableLambda(_question, name="question") | prompt | answer
    chain = steps.with_types(input_type=template.input_schema, output_type=Solution)
    # A batch runs on threads, and the default of a few would leave the engine's own batch half empty.
    return chain.with_config(max_concurrency=_LOCAL_CONCURRENCY) if local else chain


def _solve(ask: Runnable[Any, Solution], prompt: PromptValue) -> Runnable[Any, Solution]:
    mend = _Repair(ask, prompt.to_messages())
    return ask | RunnableGenerator(mend.transform, mend.atransform, name="repair")


def _question(given: Any) -> dict[str, str]:
    """A template would take anything at all, and send the model its repr."""
    question = given.get("question") if isinstance(given, dict) else given
    text = question.text if isinstance(question, BaseMessage) else question
    if not isinstance(text, str) or not text.strip():
        raise InputError(f'Expected a question as text, as one message or as {{"question": ...}}, not {given!r:.80}')
    return {"question": str(text)}


def _local_model(llm: Runnable[Any, Any]) -> ChatTSAR | None:
    while isinstance(llm, RunnableBindingBase):  # bind, with_config and with_retry
        llm = llm.bound
    return llm if isinstance(llm, ChatTSAR) else None


class _Repair:
    """Passes a stream of solutions on, but replaces the last by a better one if it has faults."""

    def __init__(self, ask: Runnable[Any, Solution], prompt: list[BaseMessage]) -> None:
        self._ask = ask
        self._prompt = prompt

    def transform(self, solutions: Iterator[Solution]) -> Iterator[Solution]:
        for solution in solutions:
            if solution.finished and solution.faults:
                with keeping_the_first_reply(Exception):
                    solution = solution.or_better(self._ask.invoke(self._follow_up(solution)))
            yield answered(solution) if solution.finished else solution

    async def atransform(self, solutions: AsyncIterator[Solution]) -> AsyncIterator[Solution]:
        async for solution in solutions:
            if solution.finished and solution.faults:
                with keeping_the_first_reply(Exception):
                    solution = solution.or_better(await self._ask.ainvoke(self._follow_up(solution)))
            yield answered(solution) if solution.finished else solution

    def _follow_up(self, faulty: Solution) -> list[BaseMessage]:
        return [*self._prompt, AIMessage(faulty.reasoning or "..."), HumanMessage(repair_request(faulty.faults))]
