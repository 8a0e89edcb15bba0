"""From a model's reply to a `Solution`."""

from collections.abc import AsyncIterator, Iterator

from langchain_core.exceptions import OutputParserException
from langchain_core.messages import BaseMessage
from langchain_core.output_parsers import BaseTransformOutputParser
from langchain_core.outputs import ChatGeneration, Generation

from telemath.errors import NoAnswerError
from telemath.lang.solution import Solution, read_solution, trace_of, whole_lines
from telemath.lang.styles import rules

_REASON_KEYS = ("finish_reason", "stop_reason", "stopReason", "done_reason", "status")
_CUT_OFF_REASONS = ("length", "max_tokens", "incomplete")


class UnusableReplyError(NoAnswerError, OutputParserException):
    """A `NoAnswerError` that LangChain also knows as a reply that could not be parsed."""


class TeleMathLangOutputParser(BaseTransformOutputParser[Solution]):
    """Reads a trace, checks it, and raises a `NoAnswerError` if it has no answer.

    A stream yields the solution so far after each line. Only the last has the answer.
    """

    require_answer: bool = True

    def parse(self, text: str) -> Solution:
        return self._checked(read_solution(text))

    def parse_result(self, result: list[Generation], *, partial: bool = False) -> Solution:
        reply = _Reply()
        reply.add(result[0].message if isinstance(result[0], ChatGeneration) else result[0].text)
        return self._checked(reply.solution())

    def get_format_instructions(self) -> str:
        return rules()

    def _transform(self, input: Iterator[str | BaseMessage]) -> Iterator[Solution]:
        reply = _Reply()
        for chunk in input:
            if so_far := reply.add(chunk):
                yield so_far
        yield self._checked(reply.solution())

    async def _atransform(self, input: AsyncIterator[str | BaseMessage]) -> AsyncIterator[Solution]:
        reply = _Reply()
        async for chunk in input:
            if so_far := reply.add(chunk):
                yield so_far
        yield self._checked(reply.solution())

    def _checked(self, solution: Solution) -> Solution:
        return answered(solution) if self.require_answer else solution

    @property
    def _type(self) -> str:
        return "telemathlang"


def answered(solution: Solution) -> Solution:
    if not solution.answer:
        raise UnusableReplyError(
            f"The model gave no usable answer. {solution.faults[0]}", llm_output=solution.reasoning
        )
    return solution


class _Reply:
    """A reply that arrives whole or in chunks."""

    def __init__(self) -> None:
        self._pieces: list[str] = []
        self._shown = ""
        self._cut_off = False

    def add(self, chunk: str | BaseMessage) -> Solution | None:
        """The solution so far, if this chunk has ended a line of it."""
        if isinstance(chunk, BaseMessage):
            reasons = (str(chunk.response_metadata.get(key)).lower() for key in _REASON_KEYS)
            self._cut_off |= any(reason in _CUT_OFF_REASONS for reason in reasons)
        self._pieces.append(chunk if isinstance(chunk, str) else str(chunk.text))
        if "\n" not in self._pieces[-1]:
            return None
        shown, self._shown = self._shown, trace_of(whole_lines("".join(self._pieces)))
        return Solution(self._shown, finished=False) if self._shown not in ("", shown) else None

    def solution(self) -> Solution:
        return read_solution("".join(self._pieces), self._cut_off)
