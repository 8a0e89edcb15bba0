"""Turns a request into prompt tokens with the model's chat template, making up for whatever the template drops."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from jinja2 import TemplateError
from numpy.typing import NDArray

from telemath.engine.chat.literal import LiteralText
from telemath.engine.chat.markup import CALL
from telemath.engine.chat.messages import ANY_OBJECT, Message, Request, Tool, ToolCall
from telemath.engine.chat.tools import as_plain_turns, ask_for_json, describe, offer_tools
from telemath.engine.prefixes import common_length
from telemath.errors import InputError, ModelError
from telemath.lang.styles import openings
from telemath.tsar.text import END_THINK, THINK

_QUESTION = Message("user", "?")
_CONTINUE = "{{ messages | map(attribute='content') | join('\\n\\n') }}"
"""For a base model, which has no template: it goes on from the messages' text."""


@dataclass(frozen=True, slots=True)
class Prompt:
    tokens: list[int]
    thinking: bool
    """Whether the prompt ends inside a think block."""


class Template:
    """What a template can do is found by rendering samples with it, never from the model's name."""

    def __init__(self, tokenizer: Any) -> None:
        if not tokenizer.chat_template:
            starts = tokenizer.encode("")[:1] == [tokenizer.bos_token_id]
            tokenizer.chat_template = "{{ bos_token }}" * starts + _CONTINUE
        self._tokenizer = tokenizer
        self._openings: dict[object, NDArray[np.int64]] = {}
        self._literal = LiteralText(tokenizer.backend_tokenizer)
        if "a question" not in self._render([Message("user", "a question")]):
            raise ModelError("The model's chat template drops messages that are plain text.")

    def prompt(self, request: Request) -> Prompt:
        messages, tools, schema = self._literal.protect([request.messages, request.tools, request.schema])
        instructions = []
        if not self._has_tools:
            messages = as_plain_turns(messages)
            if tools:
                instructions.append(offer_tools(tools))
            tools = []
        if schema not in (None, ANY_OBJECT):
            instructions.append(ask_for_json(schema))
        text = self._render(self._place_system(messages, instructions), tools, think=request.settings.think)
        if _ends_thinking(text) and not request.settings.think:
            text += f"\n{END_THINK}\n\n"
        return Prompt(self._literal.encode(text), _ends_thinking(text))

    def built_in(self, request: Request, prompt: Prompt) -> int:
        """How many of the prompt's first tokens are our own rules and demos, with nothing of the user's."""
        turns = tuple((message.role, message.content) for message in request.messages[:-1])
        if turns not in openings():
            return 0
        if turns not in self._openings:
            alone = Request([*(Message(*turn) for turn in turns), _QUESTION])
            self._openings[turns] = np.array(self.prompt(alone).tokens)
        return common_length(self._openings[turns], np.array(prompt.tokens))

    def encode(self, text: str) -> list[int]:
        """The tokens of `text` as part of a message."""
        return self._literal.encode(self._literal.protect(text))

    @cached_property
    def thinks(self) -> bool:
        """Whether the template opens a think block, or can turn off thinking that is on by default."""
        text = self._render([_QUESTION])
        return _ends_thinking(text) or text != self._render([_QUESTION], think=False)

    @cached_property
    def _has_tools(self) -> bool:
        """Whether the template shows tools and their results, and writes calls in the form that `Reader` reads."""
        call = Message("assistant", "", tool_calls=[ToolCall("sample", {"x": 1})])
        return self._shows(
            [_QUESTION, call, Message("tool", "its result")],
            ["its description", CALL, '{"name": "sample", "arguments": {"x": 1}}', "its result"],
            [Tool("sample", "its description", {"type": "object", "properties": {"x": {"type": "integer"}}})],
        )

    @cached_property
    def _has_system(self) -> bool:
        return self._shows([Message("system", "first rule"), _QUESTION], ["first rule"])

    @cached_property
    def _has_later_system(self) -> bool:
        first, second = Message("system", "first rule"), Message("system", "second rule")
        return self._shows(
            [first, _QUESTION, Message("assistant", "!"), second, _QUESTION], ["first rule", "second rule"]
        )

    def _place_system(self, messages: list[Message], instructions: list[str]) -> list[Message]:
        """Join the leading system messages and `instructions`, with any later ones that the template would lose."""
        system: list[str] = []
        turns: list[Message] = []
        for message in messages:
            if message.role == "system" and not (turns and self._has_later_system):
                system.append(message.content)
            else:
                turns.append(message)
        if not system and not instructions:
            return turns
        text = "\n\n".join(system + instructions)
        if self._has_system:
            return [Message("system", text), *turns]
        if turns and turns[0].role == "user":
            return [replace(turns[0], content=f"{text}\n\n{turns[0].content}"), *turns[1:]]
        return [Message("user", text), *turns]

    def _shows(self, messages: Sequence[Message], expected: Sequence[str], tools: Sequence[Tool] = ()) -> bool:
        try:
            text = self._render(messages, tools)
        except InputError:
            return False
        return all(part in text for part in expected)

    def _render(self, messages: Sequence[Message], tools: Sequence[Tool] = (), *, think: bool = True) -> str:
        try:
            return self._tokenizer.apply_chat_template(
                [_turn(message) for message in messages],
                tools=[describe(tool) for tool in tools] or None,
                add_generation_prompt=True,
                tokenize=False,
                **({} if think else {"enable_thinking": False}),
            )
        except (TemplateError, TypeError) as error:
            raise InputError(f"The model's chat template refuses these messages: {error}") from error


def _turn(message: Message) -> dict[str, Any]:
    calls = [
        {"type": "function", "id": call.id, "function": {"name": call.name, "arguments": call.arguments}}
        for call in message.tool_calls
    ]
    optional = {"reasoning_content": message.reasoning, "tool_calls": calls, "tool_call_id": message.call_id}
    return {"role": message.role, "content": message.content} | {key: value for key, value in optional.items() if value}


def _ends_thinking(text: str) -> bool:
    return text.rstrip().endswith(THINK)
