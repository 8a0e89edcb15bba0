"""JSON Schemas and tools as llguidance grammars."""

from collections.abc import Mapping, Sequence
from typing import Any

from telemath.engine.chat.messages import Schema, Tool
from telemath.engine.chat.tools import as_json

# One fixed layout: a model cannot pad it without end, and the engine writes the keys and punctuation itself.
_OPTIONS = {
    "whitespace_flexible": False,
    "item_separator": ", ",
    "key_separator": ": ",
    "coerce_one_of": True,
    "json_allow_general_unicode_escapes": True,
}


def answer_grammar(schema: Schema) -> str:
    """JSON that matches `schema`. A keyword that cannot be enforced makes the grammar invalid."""
    return f"start: {_json(schema, lenient=False)}"


def call_grammar(tools: Sequence[Tool], *, parallel: bool, optional: bool) -> str:
    """What may follow `<tool_call>`: one call or a list of calls, since models are trained on either.

    As with a hosted model, a keyword that cannot be enforced is left to the tool's own validation.
    """
    calls = 'call (", " call)*' if parallel else "call"
    rules = [
        f'start: /[ \\n]/? (call | "[" {calls} "]"' + (' | "[" "]")' if optional else ")"),
        "call: " + " | ".join(f"call_{index}" for index in range(len(tools))),
    ]
    for index, tool in enumerate(tools):
        head = f'{{"name": {as_json(tool.name)}, "arguments": '
        parameters = {"type": "object", **(tool.parameters or {"properties": {}})}
        rules.append(f'call_{index}: {as_json(head)} arguments_{index} "}}"')
        rules.append(f"arguments_{index}: {_json(parameters, lenient=True)}")
    return "\n".join(rules)


def _json(schema: Schema, *, lenient: bool) -> str:
    try:
        closed = _closed(schema)
    except (AttributeError, TypeError):
        closed = schema  # malformed, and llguidance will say how
    return "%json " + as_json({**closed, "x-guidance": {**_OPTIONS, "lenient": lenient}})


def _closed(schema: Any) -> Any:
    """`schema`, with no room for invented keys in the objects whose keys it lists."""
    if isinstance(schema, list):
        return [_closed(member) for member in schema]
    if not isinstance(schema, Mapping):
        return schema
    closed = dict(schema)
    combined = closed.keys() & {"allOf", "anyOf", "oneOf", "$ref"}
    if "allOf" in combined or (combined and "properties" in closed):
        return closed  # its parts list the keys between them
    for keyword in closed.keys() & {"items", "prefixItems", "additionalProperties", "anyOf", "oneOf"}:
        closed[keyword] = _closed(closed[keyword])
    for keyword in closed.keys() & {"properties", "$defs", "definitions"}:
        closed[keyword] = {name: _closed(member) for name, member in closed[keyword].items()}
    if "properties" in closed and set(closed.get("required", ())) <= closed["properties"].keys():
        closed.setdefault("additionalProperties", False)
    return closed
