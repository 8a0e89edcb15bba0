"""Tells any model about tools and schemas, in plain system, user and assistant turns."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import Any

from telemath.engine.chat.markup import CALL, END_CALL
from telemath.engine.chat.messages import Message, Schema, Tool, ToolCall
from telemath.errors import InputError

_OFFER = """\
You can call functions. These are the available tools:
<tools>{tools}</tools>

To call them, reply in exactly this format and with no other text:
<tool_call>[{{"name": "function_name", "arguments": {{"parameter": "value"}}}}]</tool_call>
If no call is needed, or you already have the results, answer in plain text."""

# Small models copy a tag around a result, and call again after any mention of functions or calls, even "do not call".
_AFTER_RESULTS = "Write your reply to me in plain sentences, or take the next step if one is left."
_AFTER_A_REPEAT = "Write your reply to me in a plain sentence."


def describe(tool: Tool) -> dict[str, Any]:
    """A tool in the shape that chat templates expect."""
    function = {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
    return {"type": "function", "function": function}


def offer_tools(tools: Sequence[Tool]) -> str:
    return _OFFER.format(tools=as_json([describe(tool) for tool in tools]))


def ask_for_json(schema: Schema) -> str:
    return f"Give your answer as JSON that matches this schema:\n{as_json(schema)}"


@dataclass(slots=True)
class _Results:
    text: str
    """With anything that the user said right after them, since some templates refuse two user turns in a row."""
    request: str = field(default=_AFTER_RESULTS, compare=False)


def as_plain_turns(messages: Sequence[Message]) -> list[Message]:
    """`messages` with tool calls written into the assistant's text, and each run of results as one user turn.

    Calls that only repeat the last ones, with the same results, are shown once: a model copies what it sees twice.
    """
    turns: list[Message | _Results] = []
    calls: Sequence[ToolCall] = ()
    for are_results, run in groupby(messages, key=lambda message: message.role == "tool"):
        if are_results:
            text = _results(list(run), calls)
            turns.append(_Results(text))
            if turns[-2:] == turns[-4:-2]:
                turns[-3:] = [_Results(text, _AFTER_A_REPEAT)]
            continue
        for message in run:
            calls = message.tool_calls
            if message.role == "user" and turns and isinstance(last := turns[-1], _Results):
                last.text += f"\n\n{message.content}"
            else:
                turns.append(_with_calls_as_text(message))
    return [turn if isinstance(turn, Message) else Message("user", f"{turn.text}\n\n{turn.request}") for turn in turns]


def _results(results: Sequence[Message], calls: Sequence[ToolCall]) -> str:
    """Several results say which call each answers."""
    by_id = {call.id: call for call in calls} if len(results) > 1 else {}
    lines = []
    for result in results:
        call = by_id.get(result.call_id or "")
        label = f"Result of {call.name} for {as_json(call.arguments)}" if call else "Result"
        lines.append(f"{label}: {result.content}")
    return "\n".join(lines)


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
