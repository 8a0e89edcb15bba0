"""The prompt of a run: one of the styles, or plain thinking."""

import tomllib
from collections.abc import Callable
from importlib.resources import files

import dspy

from telemath.dspy.lm import default_shots, is_local
from telemath.engine.chat import load
from telemath.errors import InputError
from telemath.lang.styles import messages

THINK = "think"
"""A thinking model gets CoT with no demos. A local one that does not think is shown how to think aloud."""

Turns = list[dict[str, str]]


def check_style(style: str, shots: int | None) -> None:
    if style != THINK:
        messages("", style, shots or 0)
    elif shots:
        raise InputError(f"The style {THINK!r} takes no shots")


def choose_prompt(lm: dspy.LM, style: str, shots: int | None) -> tuple[Callable[[str], Turns], int]:
    """What makes a question's prompt, and how many worked problems that holds."""
    if style == THINK and is_local(lm) and not load(lm.model).template.thinks:
        shown = tomllib.loads(files(__package__).joinpath("think_aloud.toml").read_text(encoding="utf-8"))["turn"]
        return lambda question: [*shown, {"role": "user", "content": question}], len(shown) // 2
    style, count = ("cot", 0) if style == THINK else (style, default_shots(lm) if shots is None else shots)
    return lambda question: messages(question, style, count), count
