"""Tells any model about tools and schemas, in plain system, user and assistant turns."""

import json
from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any

from telemath.engine.chat.markup import CALL, END_CALL
from telemath.engine.chat.messages import Message, Schema, Tool
from telemath.errors import InputError

_OFFER = """\
You can call functions. These are the available tools:
<tools>{tools}</tools>

To call them, reply in exactly this format and with no other text:
<tool_call>[{{"name": "function_name", "arguments": {{"parameter": "value"}}}}]</tool_call>
If no call is needed, or you already have the results, answer in plain text."""

_AFTER_RESULTS = "Use these results to answer my question. Do not repeat a call that you have already made."


def describe(tool: Tool) -> dict[str, Any]:
    """A tool in the shape that chat templates expect."""
    function = {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
    return {"type": "function", "function": function}


def offer_tools(tools: Sequence[Tool]) -> str:
    return _OFFER.format(tools=as_json([describe(tool) for tool in tools]))


def ask_for_json(schema: Schema) -> str:
    return f"Give your answer as JSON that matches this schema:\n{as_json(schema)}"


def as_plain_turns(messages: Sequence[Message]) -> list[Message]:
    """`messages` with tool calls written into the assistant's text, and each run of results as one user turn."""
    plain = []
    for are_results, run in groupby(messages, key=lambda message: message.role == "tool"):
        if are_results:
            results = [f"<tool_response>\n{message.content}\n</tool_response>" for message in run]
            plain.append(Message("user", "\n".join([*results, _AFTER_RESULTS])))
        else:
            plain += map(_with_calls_as_text, run)
    return plain


def _with_calls_as_text(message: Message) -> Message:
    if not message.tool_calls:
        return message
    calls = as_json([{"name": call.name, "arguments": call.arguments} for call in message.tool_calls])
    return replace(message, content=f"{message.content}\n{CALL}{calls}{END_CALL}".lstrip(), tool_calls=())


def as_json(value: Any) -> str:
    try:
        return json.dumps(value, ensure_ascii=False)
    except TypeError as error:
        raise InputError(f"Schemas and tool arguments must be plain JSON: {error}") from error
