"""Where each output of a signature stands in a reply, and how it is written and read."""

import re
from collections.abc import Mapping
from dataclasses import replace
from enum import Enum
from typing import Any, Literal, get_args, get_origin

import dspy
from dspy.adapters.utils import format_field_value, get_field_description_string
from pydantic import TypeAdapter
from pydantic.fields import FieldInfo

from telemath.answers.reading import read
from telemath.answers.values import Choice, Number
from telemath.dspy.signature import REASONING
from telemath.lang.keywords import keyword_of
from telemath.lang.notation import simplify
from telemath.lang.solution import Solution, read_solution, trace_of
from telemath.lang.styles import answer_line

_XML = dspy.XMLAdapter()
_TEXT_COMMAND = re.compile(r"\\(?:text|textbf|mathrm)\{([^{}]*)\}")
_BOXED_WORDS = re.compile(r"^Answer: \\boxed\{(?:\\text\{)?(?!answer\}|result\})(\w[^{}\n]*)\}+\Z", re.MULTILINE)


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
        kind = self.outputs[name].annotation
        if kind is str:
            return name == "answer"
        return (kind in (int, float, bool) or bool(_choices(kind))) and (name == "answer" or len(self.outputs) == 1)

    def describe(self) -> list[str]:
        """What the system prompt must say about the outputs, beyond the syntax rules."""
        lines = []
        if self.boxed:
            field = self.outputs[self.boxed]
            if wanted := "; ".join(filter(None, [_kind_in_words(field.annotation), description(self.boxed, field)])):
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
        return (text[: tag.start()].rstrip(), text[tag.start() :]) if tag else (text, "")

    def read_trace(self, trace: str, cut_off: bool) -> Solution:
        """Grading takes a boxed "unknown" for no answer, but a signature may well ask for just that word."""
        solution = read_solution(trace, cut_off)
        words = _BOXED_WORDS.search(solution.reasoning)
        return replace(solution, answer=words[1]) if words and not solution.answer else solution

    def read_boxed(self, answer: str) -> Any:
        """The answer as the boxed output's type. Raises a ValueError, worded for the model, if it is not one."""
        field = self.outputs[self.boxed or ""]
        try:
            return TypeAdapter(field.rebuild_annotation()).validate_python(_convert(answer, field.annotation))
        except (ValueError, OverflowError) as error:
            wanted = "; ".join(filter(None, [_kind_in_words(field.annotation), _extra(field, "constraints")]))
            raise ValueError(f"The answer {answer[:80]!r} cannot be used. It must be {wanted}.") from error

    def read_tagged(self, text: str) -> dict[str, Any]:
        """Raises a ValueError, worded for the model, if an output is missing or of the wrong type."""
        if not self.tagged:
            return {}
        try:
            return _XML.parse(_signature(self.tagged), text)
        except dspy.AdapterParseError as error:
            cause = str(error.__cause__ or "An output is missing.")[:400]
            form = _XML.format_field_structure(_signature(self.tagged))
            raise ValueError(f"{cause}\nThe outputs follow the Answer line. {form}") from error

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


def _choices(kind: Any) -> dict[str, Any]:
    """The members of a Literal or an Enum, by the text that stands for each."""
    if isinstance(kind, type) and issubclass(kind, Enum):
        return {str(member.value): member for member in kind}
    return {str(member): member for member in get_args(kind)} if get_origin(kind) is Literal else {}


def _kind_in_words(kind: Any) -> str:
    if choices := _choices(kind):
        return f"one of {', '.join(choices)}"
    return {int: "a whole number", float: "a number", bool: "True or False"}.get(kind, "")


def _convert(answer: str, kind: Any) -> Any:
    """Read maths as models write it, such as "\\$1,200", which a JSON parser would misread."""
    if kind is str:
        wrapped = _TEXT_COMMAND.fullmatch(answer)
        return wrapped[1].strip() if wrapped else answer
    choices = _choices(kind)
    if answer in choices:
        return choices[answer]
    value, words = read(answer), simplify(answer).strip(" \"'")
    if kind in (int, float):
        if not isinstance(value, Number) or (kind is int and value.value.denominator != 1):
            raise ValueError(answer)
        return kind(value.value)
    spellings = {words.casefold(), value.letter.casefold() if isinstance(value, Choice) else ""} - {""}
    matches = [member for text, member in choices.items() if text.casefold() in spellings]
    return matches[0] if len(matches) == 1 else words
