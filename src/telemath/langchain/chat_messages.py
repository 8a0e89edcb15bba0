"""Translates between LangChain's messages and tools and the engine's."""

import json
from collections.abc import Sequence
from typing import Any

from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage, ChatMessage, ToolMessage
from langchain_core.messages.ai import UsageMetadata
from langchain_core.messages.tool import tool_call, tool_call_chunk
from langchain_core.utils.function_calling import convert_to_json_schema, convert_to_openai_tool
from pydantic import BaseModel

from telemath.engine.chat import Delta, Event, Message, Reply, Request, Settings, Tool, ToolCall
from telemath.engine.chat.messages import ANY_OBJECT, Logprob, Schema, choose_tools
from telemath.errors import InputError

_ROLES = {"human": "user", "ai": "assistant", "developer": "system", "function": "tool"}
_CALL_BLOCKS = {"tool_call", "tool_call_chunk", "invalid_tool_call", "tool_use", "function_call"}


def to_request(
    messages: Sequence[BaseMessage],
    *,
    tools: Sequence[Any] | None = None,
    tool_choice: Any = None,
    parallel_tool_calls: bool | None = None,
    response_format: Any = None,
    **settings: Any,
) -> Request:
    """The options are those of OpenAI's chat API, which LangChain's agents and parsers expect of any model."""
    offered = [_to_tool(tool) for tool in tools or ()]
    parallel, must_call = parallel_tool_calls is not False, False
    match tool_choice:
        case None | False | "auto":
            pass
        case "none":
            offered = []
        case True | "any" | "required":
            must_call = True
        case str(name) | {"function": {"name": str(name)}} | {"name": str(name)}:
            offered, must_call, parallel = choose_tools(offered, [name]), True, False
        case _:
            raise InputError(f'Unsupported tool_choice {tool_choice!r}. Use "auto", "any", "none" or a tool\'s name.')
    turns = [_to_message(message) for message in messages]
    return Request(turns, Settings(**settings), offered, must_call, parallel, to_schema(response_format))


def to_schema(response_format: Any) -> Schema | None:
    """The JSON Schema in one of OpenAI's response formats, or of anything that `with_structured_output` takes."""
    match response_format:
        case None | {"type": "text"}:
            return None
        case {"type": "json_object"}:
            return ANY_OBJECT
        case {"type": "json_schema", "json_schema": {"schema": dict(schema)}} | {"name": str(), "schema": dict(schema)}:
            return schema
        case {"type": "function"} | {"name": str(), "parameters": dict()} | {"input_schema": dict()}:
            return _to_tool(response_format).parameters
        case dict():
            return response_format
        case type() if issubclass(response_format, BaseModel):
            return response_format.model_json_schema()  # unlike LangChain's conversion, this keeps a recursive model
    return convert_to_json_schema(response_format)


def to_message(reply: Reply, model: str) -> AIMessage:
    return AIMessage(
        reply.content,
        additional_kwargs={"reasoning_content": reply.reasoning} if reply.reasoning else {},
        tool_calls=[tool_call(name=call.name, args=call.arguments, id=call.id) for call in reply.tool_calls],
        **_metadata(reply, model),
    )


def to_chunk(event: Event, model: str, calls: list[ToolCall]) -> AIMessageChunk:
    """`calls` collects the stream's tool calls, which are numbered."""
    match event:
        case Delta(part="content"):
            return AIMessageChunk(content=event.text)
        case Delta():
            return AIMessageChunk(content="", additional_kwargs={"reasoning_content": event.text})
        case ToolCall():
            calls.append(event)
            arguments = json.dumps(event.arguments, ensure_ascii=False)
            chunk = tool_call_chunk(name=event.name, args=arguments, id=event.id, index=len(calls) - 1)
            return AIMessageChunk(content="", tool_call_chunks=[chunk])
    return AIMessageChunk(content="", chunk_position="last", **_metadata(event, model))


def _to_tool(tool: Any) -> Tool:
    converted = convert_to_openai_tool(tool)
    if "function" not in converted:
        raise InputError(f"The built-in tool {converted.get('type')!r} is not supported.")
    function = converted["function"]
    return Tool(function["name"], function.get("description") or "", function.get("parameters") or {})


def _to_message(message: BaseMessage) -> Message:
    kind = message.role if isinstance(message, ChatMessage) else message.type.removesuffix("MessageChunk").lower()
    role: Any = _ROLES.get(kind, kind)
    texts, thoughts = [], []
    for block in message.content_blocks:
        fields: Any = block["value"] if block["type"] == "non_standard" else block
        block_type = fields.get("type")
        if block_type in ("text", "text-plain") and "text" in fields:
            texts.append(fields["text"])
        elif block_type in ("reasoning", "thinking"):
            thoughts.append(fields.get(block_type, ""))
        elif not (role == "assistant" and block_type in _CALL_BLOCKS):
            raise InputError(f"The model reads text only, and a message holds content of the type {block_type!r}.")
    calls = message.tool_calls if isinstance(message, AIMessage) else []
    return Message(
        role,
        ("" if role == "assistant" else "\n").join(texts),
        "".join(thoughts),
        [ToolCall(call["name"], call["args"], call["id"] or "") for call in calls],
        message.tool_call_id if isinstance(message, ToolMessage) else None,
    )


def _metadata(reply: Reply, model: str) -> dict[str, Any]:
    usage = reply.usage
    metadata = {"model_name": model, "finish_reason": reply.finish_reason, "tsar": reply.tsar, "backend": reply.backend}
    if reply.logprobs is not None:
        metadata["logprobs"] = {"content": [_logprob(token) for token in reply.logprobs]}
    return {
        "response_metadata": metadata,
        "usage_metadata": UsageMetadata(
            input_tokens=usage.input_tokens,
            output_tokens=usage.output_tokens,
            total_tokens=usage.input_tokens + usage.output_tokens,
            input_token_details={"cache_read": usage.cached_tokens},
            output_token_details={"reasoning": usage.reasoning_tokens},
        ),
    }


def _logprob(token: Logprob) -> dict[str, Any]:
    top = [{"token": other.token, "logprob": other.logprob} for other in token.top]
    return {"token": token.token, "logprob": token.logprob, "top_logprobs": top}
