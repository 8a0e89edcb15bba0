"""The TeleMathLang chain as an agent's tool."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from langchain_core.language_models import LanguageModelInput
from langchain_core.runnables import Runnable, RunnableConfig
from langchain_core.tools import BaseTool, StructuredTool, ToolException
from pydantic import BaseModel, Field

from telemath.errors import NoAnswerError
from telemath.lang.solution import Solution
from telemath.langchain.chain import telemathlang_chain


class _Question(BaseModel):
    question: str = Field(description="The whole problem, with every number that it needs.")


def telemathlang_tool(llm: Runnable[LanguageModelInput, Any], *, name: str = "solve", **options: Any) -> BaseTool:
    """A tool for `create_agent`. The agent reads the answer, and the `Solution` is the tool message's artifact.

    `options` are those of `telemathlang_chain`. When there is no answer, the agent is told so.
    """
    chain = telemathlang_chain(llm, **options)

    def solve(question: str, config: RunnableConfig) -> tuple[str, Solution]:
        with _telling_the_agent():
            solution = chain.invoke(question, config)
        return solution.answer, solution

    async def asolve(question: str, config: RunnableConfig) -> tuple[str, Solution]:
        with _telling_the_agent():
            solution = await chain.ainvoke(question, config)
        return solution.answer, solution

    return StructuredTool.from_function(
        solve,
        asolve,
        name=name,
        description="Solve a maths or reasoning problem step by step, with checked arithmetic. Returns the answer.",
        args_schema=_Question,
        response_format="content_and_artifact",
        handle_tool_error=True,
    )


@contextmanager
def _telling_the_agent() -> Iterator[None]:
    try:
        yield
    except NoAnswerError as error:
        raise ToolException("The solver found no answer.") from error
