"""The prompt for a signature and its demos. For a plain question it is `telemath.lang.styles.messages`."""

from collections.abc import Mapping, Sequence
from typing import Any

import dspy
from dspy.adapters.types.base_type import CUSTOM_TYPE_START_IDENTIFIER as _MEDIA
from dspy.adapters.utils import format_field_value

from telemath.answers.extraction import stated_answer
from telemath.dspy.fields import Layout, description
from telemath.dspy.signature import REASONING
from telemath.lang import styles
from telemath.lang.validator import validate

Values = Mapping[str, Any]


def write_inputs(signature: type[dspy.Signature], values: Values) -> str:
    """A signature's only input stands bare, and each of several under its name."""
    fields = {name: field for name, field in signature.input_fields.items() if field.annotation is not dspy.History}
    texts = {name: format_field_value(field, values[name]) for name, field in fields.items() if name in values}
    return "\n\n".join(text if len(fields) == 1 else f"{name}: {text}" for name, text in texts.items())


def write_prefix(
    signature: type[dspy.Signature], demos: Sequence[Values], shots: int
) -> tuple[str, list[tuple[str, str]]]:
    """The system prompt, and the (question, reply) turns that follow it.

    Only a demo with a faultless trace becomes a turn, since a model copies what it sees in its own earlier replies.
    The outputs of the others are listed in the system prompt, unless their inputs hold media, which it cannot carry.
    Built-in demos make the turns up to `shots`.
    """
    layout = Layout(signature)
    worked, known = [], []
    for demo in demos:
        question, reply = write_inputs(signature, demo), layout.write(demo)
        if question and _is_worked(layout, demo, reply):
            worked.append((question, reply))
        elif question and _MEDIA not in question and (outputs := _write_outputs(layout, demo)):
            known.append(f"{question}\n{outputs}")
    spare = styles.demos(shots=max(shots - len(worked), 0))
    turns = [(demo.question, demo.reasoning) for demo in spare if _suits(layout, demo)] + worked

    inputs = {name: description(name, field) for name, field in signature.input_fields.items()}
    lines = [signature.instructions, *(f"Input {name}: {text}" for name, text in inputs.items() if text)]
    lines.append(styles.rules())
    if spare and not turns:
        lines.append(f"\nThe syntax, on another task:\n{spare[-1].question}\n{spare[-1].reasoning}\n")
    lines += layout.describe()
    if known:
        lines.append("\nThese were solved before, and are shown without their reasoning:\n\n" + "\n\n".join(known))
    return "\n".join(lines).strip(), turns


def _is_worked(layout: Layout, demo: Values, reply: str) -> bool:
    complete = demo.get(REASONING) and all(name in demo for name in layout.outputs)
    return bool(complete) and not validate(layout.trace(reply)).problems


def _suits(layout: Layout, demo: styles.Demo) -> bool:
    """Whether a built-in demo would be a right reply under this layout."""
    if layout.tagged or not layout.boxed or layout.outputs[layout.boxed].annotation not in (str, int, float):
        return False
    try:
        layout.read_boxed(demo.answer)
    except ValueError:
        return False
    return True


def _write_outputs(layout: Layout, demo: Values) -> str:
    texts = {name: format_field_value(field, demo[name]) for name, field in layout.outputs.items() if name in demo}
    if layout.boxed in texts:  # A label may be a whole worked solution, as in GSM8K.
        texts[layout.boxed] = stated_answer(texts[layout.boxed]) or texts[layout.boxed]
    return "\n".join(f"Right {name}: {text}" for name, text in texts.items())
