"""One response, from any host."""

import math
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from telemath.errors import InputError
from telemath.lang.solution import Solution, read_solution

_CUT_OFF = ("length", "max_tokens", "max_output_tokens")


@dataclass(frozen=True, slots=True)
class Sample:
    text: str
    answer: str | None = None
    """The final answer where it is already known, or "" if there is none. None has it read from the text."""
    logprob: float | None = None
    """The mean log-probability of its tokens."""

    def __post_init__(self) -> None:
        if self.logprob is not None and not -math.inf < self.logprob <= 0:
            raise InputError(f"A log-probability must be finite and at most 0, not {self.logprob}")

    @classmethod
    def of_reply(cls, text: str, cut_off: bool, logprob: float | None = None) -> "Sample":
        """A reply that was cut off has an answer only if it had finished stating one."""
        return cls(text, read_solution(text, cut_off).answer if cut_off else None, logprob)


def as_sample(response: Any, field: str | None = None) -> Sample:
    """From text, a LangChain message, a `Solution`, or a DSPy prediction or dict, whose `field` holds the answer."""
    match response:
        case Sample():
            return response
        case None:
            return Sample("")
        case str():
            return Sample(response)
        case Solution():
            return Sample(response.reasoning, response.answer)
        case object(response_metadata=dict() as metadata, text=text):
            tokens = (metadata.get("logprobs") or {}).get("content")
            reason = metadata.get("finish_reason") or metadata.get("stop_reason") or metadata.get("done_reason")
            logprob = min(fmean(token["logprob"] for token in tokens), 0) if tokens else None
            return Sample.of_reply(str(text), str(reason).lower() in _CUT_OFF, logprob)
        case object(items=items) if callable(items):
            return _of_fields(dict(items()), field)
    raise InputError(f"A response must be text, a message, a prediction or a dict, not {response!r:.60}")


def _of_fields(fields: dict[str, Any], field: str | None) -> Sample:
    reasoning = "" if field == "reasoning" else fields.pop("reasoning", None) or ""
    if not fields:
        return Sample(str(reasoning), "")
    name = field or ("answer" if len(fields) > 1 or "answer" in fields else next(iter(fields)))
    name = "messages" if not field and name not in fields and "messages" in fields else name
    if name not in fields:
        raise InputError(f"Name the output to compare with field=..., one of: {', '.join(map(str, fields))}")
    value = fields[name]
    if name == "messages" and isinstance(value, list) and value:  # an agent's state
        return as_sample(value[-1])
    if isinstance(value, Solution) or hasattr(value, "response_metadata"):
        return as_sample(value)
    answer = "" if value is None else str(value).strip()
    return Sample(f"{reasoning}\n{answer}".strip(), answer)
