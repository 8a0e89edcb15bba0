"""What goes into a chat model and what comes out, free of any framework."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, get_args
from uuid import uuid4

from telemath.engine.chat.settings import Settings
from telemath.errors import InputError, LimitError
from telemath.tsar import Report
from telemath.tsar.phases import Phase
from telemath.tsar.settings import S1Exit, resolve_early_exit

Role = Literal["system", "user", "assistant", "tool"]
Schema = Mapping[str, Any]
ANY_OBJECT: Schema = {"type": "object"}


class ContextError(LimitError):
    """A prompt that leaves no room in the model's context."""


@dataclass(frozen=True, slots=True)
class Tool:
    name: str
    description: str
    parameters: Schema


@dataclass(frozen=True, slots=True)
class ToolCall:
    name: str
    arguments: dict[str, Any]
    id: str = field(default_factory=lambda: f"call_{uuid4().hex[:24]}", compare=False)


@dataclass(frozen=True, slots=True)
class Message:
    role: Role
    content: str
    reasoning: str = ""
    tool_calls: Sequence[ToolCall] = ()
    call_id: str | None = None
    """The call that a tool message answers."""

    def __post_init__(self) -> None:
        if self.role not in get_args(Role):
            raise InputError(f"Messages with the role {self.role!r} are not supported.")


@dataclass(frozen=True, slots=True)
class Request:
    messages: Sequence[Message]
    settings: Settings = field(default_factory=Settings)
    tools: Sequence[Tool] = ()
    """The tools that the model may call."""
    must_call: bool = False
    parallel_calls: bool = True
    schema: Schema | None = None
    """Unless it calls a tool, the answer is JSON that matches this."""

    def __post_init__(self) -> None:
        if not self.messages:
            raise InputError("A request needs at least one message.")
        if self.must_call and not self.tools:
            raise InputError("tool_choice asks for a tool call, but there are no tools.")
        if self.tools and self.settings.checked is True:
            raise InputError('checked=True leaves no place for a tool call. Use checked="reasoning", or no tools.')
        if self.must_call or self.schema is not None:  # these settings would write text of their own into the JSON
            if self.settings.checked:
                raise InputError("checked cannot be combined with a forced tool call or a response format.")
            if isinstance(resolve_early_exit(self.settings.early_exit), S1Exit):
                raise InputError('The early_exit "s1" cannot be combined with a forced tool call or a response format.')


def choose_tools(tools: Sequence[Tool], names: Sequence[str]) -> list[Tool]:
    """The tools that a `tool_choice` names."""
    by_name = {tool.name: tool for tool in tools}
    for name in names:
        if name not in by_name:
            raise InputError(f"tool_choice names {name!r}, which is not among the tools {list(by_name)}.")
    return [by_name[name] for name in names]


@dataclass(frozen=True, slots=True)
class Delta:
    """More text of a streamed reply."""

    part: Literal["reasoning", "content"]
    text: str
    phase: Phase | None = None
    """The reasoning phase, if any, after the token that released this text."""
    bits: int | None = None
    """The width of that token."""


@dataclass(frozen=True, slots=True)
class Logprob:
    """The model's own log-probability of a token, before masks and sampling settings; 0 if the engine wrote it."""

    token: str
    logprob: float
    top: tuple["Logprob", ...] = ()


@dataclass(frozen=True, slots=True)
class Usage:
    input_tokens: int
    output_tokens: int
    cached_tokens: int
    """Of the input."""
    reasoning_tokens: int
    """Of the output."""


@dataclass(frozen=True, slots=True)
class Reply:
    content: str
    reasoning: str
    tool_calls: Sequence[ToolCall]
    finish_reason: Literal["stop", "length", "tool_calls"]
    usage: Usage
    logprobs: Sequence[Logprob] | None
    """If asked for: one for each generated token but the end-of-reply token."""
    tsar: Report
    backend: str
    """Which one ran: "cpu", "transformers" or "triton"."""


Event = Delta | ToolCall | Reply
"""A stream yields text as it comes and each tool call once it is whole, and ends with the reply."""
