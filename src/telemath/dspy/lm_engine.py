"""DSPy's engine protocol over the chat engine: requests in, responses and stream events out."""

import json
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import aclosing, closing, contextmanager
from dataclasses import dataclass
from typing import Any, Self, TypeAlias

from dspy import lm15

from telemath.engine import chat
from telemath.engine.chat import Delta, Event, Message, Reply, Request, Settings, Tool, ToolCall
from telemath.engine.chat.messages import ANY_OBJECT, Logprob, choose_tools
from telemath.engine.chat.settings import from_hosted
from telemath.errors import InputError

CHECKPOINT = "telemath_checkpoint"
"""The extension that keys DSPy's cache on the weights."""
TIMEOUT = "telemath_timeout"
"""The extension that carries one call's timeout."""

_StreamEvent: TypeAlias = lm15.StreamStartEvent | lm15.StreamDeltaEvent | lm15.StreamEndEvent
_STATE_VERSION = 1
_REASONING, _CONTENT, _FIRST_CALL = range(3)  # the numbers of a streamed response's parts


@dataclass(frozen=True)
class _Engine:
    """Holds no weights: each request names its model."""

    timeout: float | None = None

    supports_function_calling = True
    supports_response_schema = True
    supported_params = frozenset({*Settings.model_fields, "n", "tools", "tool_choice", "response_format"})

    def dump_state(self) -> dict[str, Any]:
        return {"version": _STATE_VERSION, "timeout": self.timeout}

    @classmethod
    def load_state(cls, state: dict[str, Any]) -> Self:
        if state.get("version") != _STATE_VERSION:
            raise InputError(f"This release cannot open a local model saved in format {state.get('version')}.")
        return cls(state["timeout"])


class Engine(_Engine):
    def complete(self, request: lm15.Request) -> lm15.Response:
        with _host_errors():
            return _response(chat.load(request.model).complete(_request(request, self.timeout)), request.model)

    def stream(self, request: lm15.Request) -> Iterator[_StreamEvent]:
        calls: list[ToolCall] = []
        with _host_errors(), closing(chat.load(request.model).stream(_request(request, self.timeout))) as events:
            yield lm15.StreamStartEvent(model=request.model)
            for event in events:
                yield from _stream_events(event, calls)


class AsyncEngine(_Engine):
    async def complete(self, request: lm15.Request) -> lm15.Response:
        with _host_errors():
            model = await chat.aload(request.model)
            return _response(await model.acomplete(_request(request, self.timeout)), request.model)

    async def stream(self, request: lm15.Request) -> AsyncIterator[_StreamEvent]:
        calls: list[ToolCall] = []
        with _host_errors():
            model = await chat.aload(request.model)
            async with aclosing(model.astream(_request(request, self.timeout))) as events:
                yield lm15.StreamStartEvent(model=request.model)
                async for event in events:
                    for translated in _stream_events(event, calls):
                        yield translated


@contextmanager
def _host_errors() -> Iterator[None]:
    """DSPy turns these into its own errors, on which modules act: ReAct shortens a trajectory that is too long."""
    try:
        yield
    except chat.ContextError as error:
        raise lm15.ContextLengthError(str(error)) from error
    except InputError as error:
        raise lm15.InvalidRequestError(str(error)) from error
    except TimeoutError as error:
        raise lm15.TimeoutError(str(error)) from error


def _request(request: lm15.Request, timeout: float | None) -> Request:
    messages = [] if request.system is None else [Message("system", _text(request.system))]
    for message in request.messages:
        messages += _messages(message)
    choice = request.config.tool_choice or lm15.ToolChoice()
    tools = [] if choice.mode == "none" else [_tool(tool) for tool in request.tools]
    response_format = request.config.response_format
    return Request(
        messages,
        _settings(request.config, timeout),
        tools=choose_tools(tools, choice.allowed) if tools and choice.allowed else tools,
        must_call=choice.mode == "required",
        parallel_calls=choice.parallel is not False and not (choice.mode == "required" and len(choice.allowed) == 1),
        schema=response_format.get("schema", ANY_OBJECT) if response_format else None,
    )


def _settings(config: lm15.Config, timeout: float | None) -> Settings:
    values = {name: getattr(config, name) for name in ("max_tokens", "temperature", "top_p", "top_k", "seed", "stop")}
    values |= {"logprobs": config.logprobs is not None, "top_logprobs": config.logprobs}
    # Handed on so that `Settings` refuses them by name, if they ask for something.
    values |= {name: getattr(config, name) for name in ("frequency_penalty", "presence_penalty", "probabilities")}
    values |= {name: value for name, value in (config.extensions or {}).items() if name != CHECKPOINT}
    values["timeout"] = values.pop(TIMEOUT, timeout)
    if config.reasoning and config.reasoning.is_off:
        values["think"] = False
    elif config.reasoning:
        values["thinking_budget"] = config.reasoning.thinking_budget
    return Settings(**from_hosted(values))


def _tool(tool: lm15.FunctionTool | lm15.BuiltinTool) -> Tool:
    if not isinstance(tool, lm15.FunctionTool):
        raise InputError(f"The built-in tool {tool.name!r} is not supported.")
    return Tool(tool.name, tool.description or "", tool.parameters)


def _messages(message: lm15.Message) -> list[Message]:
    if message.role == "tool":
        return [Message("tool", _text(result.content), call_id=result.id) for result in message.parts]
    said = [part for part in message.parts if not isinstance(part, lm15.ThinkingPart | lm15.ToolCallPart)]
    reasoning = "".join(part.text for part in message.parts_of(lm15.ThinkingPart))
    calls = [ToolCall(part.name, part.input, part.id) for part in message.parts_of(lm15.ToolCallPart)]
    return [Message("system" if message.role == "developer" else message.role, _text(said), reasoning, calls)]


def _text(parts: str | Sequence[Any]) -> str:
    if isinstance(parts, str):
        return parts
    return "".join(map(_part_text, parts))


def _part_text(part: Any) -> str:
    if isinstance(part, lm15.TextPart):
        return part.text
    if isinstance(part, lm15.DataPart):
        return json.dumps(part.value, ensure_ascii=False)
    raise InputError(f"The model reads text only, and a message holds content of the type {part.type!r}.")


def _response(reply: Reply, model: str) -> lm15.Response:
    parts: list[Any] = [lm15.ThinkingPart(reply.reasoning)] if reply.reasoning else []
    if reply.content or not reply.tool_calls:
        parts.append(lm15.TextPart(reply.content))
    parts += [lm15.ToolCallPart(call.id, call.name, call.arguments) for call in reply.tool_calls]
    logprobs = None if reply.logprobs is None else tuple(map(_logprob, reply.logprobs))
    return lm15.Response(None, model, lm15.Message("assistant", tuple(parts)), logprobs=logprobs, **_ending(reply))


def _stream_events(event: Event, calls: list[ToolCall]) -> Iterator[_StreamEvent]:
    """`calls` collects the stream's tool calls, which are numbered."""
    match event:
        case Delta(part="reasoning"):
            yield lm15.StreamDeltaEvent(lm15.ThinkingDelta(event.text, _REASONING))
        case Delta():
            yield lm15.StreamDeltaEvent(lm15.TextDelta(event.text, _CONTENT))
        case ToolCall():
            index = _FIRST_CALL + len(calls)
            calls.append(event)
            yield lm15.StreamDeltaEvent(lm15.ToolCallDelta(json.dumps(event.arguments), index, event.id, event.name))
        case Reply():
            if event.logprobs:
                yield lm15.StreamDeltaEvent(lm15.TextDelta("", _CONTENT, tuple(map(_logprob, event.logprobs))))
            yield lm15.StreamEndEvent(**_ending(event))


def _ending(reply: Reply) -> dict[str, Any]:
    usage = reply.usage
    return {
        "finish_reason": "tool_call" if reply.finish_reason == "tool_calls" else reply.finish_reason,
        "usage": lm15.Usage(
            input_tokens=usage.input_tokens,
            output_tokens=usage.output_tokens,
            total_tokens=usage.input_tokens + usage.output_tokens,
            cache_read_tokens=usage.cached_tokens,
            reasoning_tokens=usage.reasoning_tokens,
        ),
        "provider_data": {"tsar": reply.tsar, "backend": reply.backend},
    }


def _logprob(token: Logprob) -> lm15.TokenLogprob:
    top = tuple(lm15.TopLogprob(other.token, other.logprob) for other in token.top)
    return lm15.TokenLogprob(token.token, token.logprob, top=top)
