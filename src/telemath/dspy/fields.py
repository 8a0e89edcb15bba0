"""Where each output of a signature stands in a reply, and how it is written and read."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from enum import Enum
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin

import dspy
from dspy.adapters.utils import format_field_value, get_field_description_string, parse_value
from pydantic import TypeAdapter
from pydantic.fields import FieldInfo

from telemath.answers.extraction import stated_answer
from telemath.answers.reading import read
from telemath.answers.values import Choice, Number, Words, result_in
from telemath.dspy.signature import REASONING
from telemath.errors import LimitError
from telemath.lang.keywords import keyword_of
from telemath.lang.notation import simplify
from telemath.lang.solution import Solution, read_solution, trace_of
from telemath.lang.styles import answer_line

_KINDS = {int: "a whole number", float: "a number", bool: "True or False"}
_XML = dspy.XMLAdapter()
_TEXT_COMMAND = re.compile(r"\\(?:text|textbf|mathrm)\{([^{}]*)\}")
_BOXED_WORDS = re.compile(r"^Answer: \\boxed\{(?:\\text\{)?(?!answer\}|result\})(\w[^{}\n]*)\}+\Z", re.MULTILINE)
_LATE_ANSWER = re.compile(r"<answer>[^<]*</answer>|^Answer:[^<\n]*\Z", re.MULTILINE)
_FIRST_PARAGRAPH = re.compile(r"\s*(.*?)\s*(?:\n\n|\Z)", re.DOTALL)
_ESCAPE = re.compile(r"\\([ %&_#$])")


class Layout:
    """A reply is a trace, then DSPy's XML tags for every output but the boxed one, which is the trace's answer.

    The boxed output is `answer`, or the only output, if it is a number, a truth value or a choice. Text is boxed
    only under the name `answer`: a summary or a program does not fit on a line.
    """

    def __init__(self, signature: type[dspy.Signature]) -> None:
        self.outputs = {name: field for name, field in signature.output_fields.items() if name != REASONING}
        self.boxed = next((name for name in self.outputs if self._is_boxed(name)), None)
        self.tagged = {name: field for name, field in self.outputs.items() if name != self.boxed}
        self._first_tag = re.compile(rf"(?:```xml\s*)?<(?:{'|'.join(self.tagged) or '(?!)'})\s*/?>")

    def _is_boxed(self, name: str) -> bool:
        kind = _kind(self.outputs[name])
        if kind is str:
            return name == "answer"
        return (kind in (int, float, bool) or bool(_choices(kind))) and (name == "answer" or len(self.outputs) == 1)

    def describe(self) -> list[str]:
        """What the system prompt must say about the outputs, beyond the syntax rules."""
        lines = []
        if self.boxed:
            field = self.outputs[self.boxed]
            if wanted := "; ".join(filter(None, [_kind_in_words(field), description(self.boxed, field)])):
                lines.append(f"In the box, write the {self.boxed}: {wanted}")
        if self.tagged:
            lines.append("After the Answer line, give these outputs:")
            lines.append(get_field_description_string(self.tagged))
            lines.append(_XML.user_message_output_requirements(_signature(self.tagged)))
        return lines

    def trace(self, reply: str) -> str:
        return self.split(reply)[0]

    def split(self, reply: str) -> tuple[str, str]:
        """The trace, and the tagged outputs that follow it."""
        text = trace_of(reply)
        tag = self._first_tag.search(text)
        if not tag:
            return text, ""
        trace, tags = text[: tag.start()].rstrip(), text[tag.start() :]
        if self.boxed and (late := _LATE_ANSWER.search(tags)):  # among the tags, or after them
            tags = (tags[: late.start()] + tags[late.end() :]).strip()
            trace = trace if stated_answer(trace) else f"{trace}\n{late[0]}".lstrip()
        return trace, tags

    def read_trace(self, trace: str, cut_off: bool) -> Solution:
        """Grading wants one short result, but a signature may ask for the word "unknown", or for some sentences."""
        solution = read_solution(trace, cut_off)
        if not solution.answer:
            words = _BOXED_WORDS.search(solution.reasoning)
            return replace(solution, answer=words[1]) if words else solution
        is_text = self.boxed is not None and _kind(self.outputs[self.boxed]) is str
        return replace(solution, answer=_with_the_rest(solution)) if is_text and not cut_off else solution

    def read_boxed(self, answer: str) -> Any:
        """The answer as the boxed output's type. Raises a ValueError, worded for the model, if it is not one."""
        field = self.outputs[self.boxed or ""]
        try:
            return TypeAdapter(field.rebuild_annotation()).validate_python(_convert(answer, field))
        except (ValueError, OverflowError) as error:
            wanted = "; ".join(filter(None, [_kind_in_words(field), _extra(field, "constraints")]))
            raise ValueError(f"The answer {answer[:80]!r} cannot be used. It must be {wanted}.") from error

    def read_tagged(self, text: str) -> dict[str, Any]:
        """Raises a ValueError, worded for the model, if an output is missing or of the wrong type."""
        if not self.tagged:
            return {}
        form = f"The outputs follow the Answer line. {_XML.format_field_structure(_signature(self.tagged))}"
        if not text and not self.boxed:  # An optional output would be None, although the box may hold it.
            raise ValueError(f"An output is missing.\n{form}")
        try:
            return _XML.parse(_signature(self.tagged), self._with_plain_numbers(text))
        except dspy.AdapterParseError as error:
            cause = str(error.__cause__ or "An output is missing.")[:400]
            raise ValueError(f"{cause}\n{form}") from error

    def read_untagged(self, solution: Solution) -> dict[str, Any] | None:
        """A signature's only output, from a reply that left its tag out but has it in the box."""
        if len(self.outputs) != 1 or not solution.answer or "\\boxed" not in solution.reasoning:
            return None
        [(name, field)] = self.outputs.items()
        try:
            return {name: parse_value(_plain_text(solution.answer), field.annotation)}
        except ValueError:
            return None

    def _with_plain_numbers(self, tags: str) -> str:
        """A number in a tag is read like one in the box."""
        for name, field in self.tagged.items():
            if _kind(field) in (int, float) and (tag := re.search(f"<{name}>([^<]+)</{name}>", tags)):
                with suppress(ValueError, OverflowError):  # The XML adapter will say what is wrong.
                    tags = f"{tags[: tag.start(1)]}{_convert(tag[1].strip(), field)}{tags[tag.end(1) :]}"
        return tags

    def write(self, values: Mapping[str, Any]) -> str:
        """The reply that gives `values`. An Answer line is added to reasoning that lacks one."""
        trace = str(values.get(REASONING) or "").strip()
        if self.boxed and self.boxed in values and not any(keyword_of(line) == "Answer" for line in trace.split("\n")):
            trace += "\n" + answer_line(format_field_value(self.outputs[self.boxed], values[self.boxed]))
        given = {name: field for name, field in self.tagged.items() if name in values}
        tags = _XML.format_assistant_message_content(_signature(given), dict(values)) if given else ""
        return f"{trace}\n{tags}".strip()


def description(name: str, field: FieldInfo) -> str:
    """What the signature's author said about a field. DSPy's placeholder counts as nothing."""
    return "; ".join(filter(None, [_extra(field, "desc").replace(f"${{{name}}}", ""), _extra(field, "constraints")]))


def _extra(field: FieldInfo, key: str) -> str:
    extra = field.json_schema_extra
    return str(extra.get(key) or "") if isinstance(extra, dict) else ""


def _signature(fields: dict[str, FieldInfo]) -> type[dspy.Signature]:
    return dspy.Signature(fields, "")


def _kind(field: FieldInfo) -> Any:
    """A field's type. That of `int | None` is `int`."""
    members = get_args(field.annotation) if get_origin(field.annotation) in (Union, UnionType) else ()
    others = [member for member in members if member is not NoneType]
    return others[0] if len(others) == 1 else field.annotation


def _choices(kind: Any) -> dict[str, Any]:
    """The members of a Literal or an Enum, by the text that stands for each."""
    if isinstance(kind, type) and issubclass(kind, Enum):
        return {str(member.value): member for member in kind}
    return {str(member): member for member in get_args(kind)} if get_origin(kind) is Literal else {}


def _kind_in_words(field: FieldInfo) -> str:
    kind = _kind(field)
    choices = ", ".join(_choices(kind))
    words = f"one of {choices}" if choices else _KINDS.get(kind, "")
    return words if kind is field.annotation else f"{words or 'text'}, or None"


def _with_the_rest(solution: Solution) -> str:
    """The answer, with the rest of its paragraph if it is unboxed text that runs on."""
    paragraph = _FIRST_PARAGRAPH.match(solution.reasoning.rpartition("Answer:")[2])
    text, answer = paragraph[1] if paragraph else "", solution.answer
    runs_on = text.startswith(answer) and len(text) > len(answer) + 1 and "\\boxed" not in text
    with suppress(LimitError):
        if runs_on and isinstance(result_in(read(answer)), Number | Choice):
            return answer
    return text if runs_on else answer


def _plain_text(answer: str) -> str:
    """Words without the LaTeX that a box made them wear. A formula stays as it is."""
    wrapped = _TEXT_COMMAND.fullmatch(answer)
    text = wrapped[1].strip() if wrapped else answer
    unescaped = _ESCAPE.sub(r"\1", text)
    return text if "\\" in unescaped else unescaped


def _convert(answer: str, field: FieldInfo) -> Any:
    """Read maths as models write it, such as "\\$1,200", which a JSON parser would misread."""
    kind, text = _kind(field), _plain_text(answer)
    choices = _choices(kind)
    if text in choices:
        return choices[text]
    if kind is not field.annotation and text.casefold() in ("none", "null"):
        return None
    if kind is str:
        return text
    value, words = result_in(read(answer)), simplify(answer).strip(" \"'")
    if kind in (int, float):
        value = value.option or value if isinstance(value, Choice) else value  # (C) 18
        if not isinstance(value, Number) or (kind is int and value.value.denominator != 1):
            raise ValueError(answer)
        return kind(value.value)
    result = value.letter if isinstance(value, Choice) else value.text if isinstance(value, Words) else words
    for spelling in words, result:
        matches = [member for name, member in choices.items() if name.casefold() == spelling.casefold()]
        if len(matches) == 1:
            return matches[0]
    return result
