"""Prompt styles: TeleMathLang and the four that the paper compares it with, all on the same worked problems."""

import tomllib
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

from telemath.errors import InputError
from telemath.lang.keywords import KEYWORDS

TASK = "Solve the problem."
ENDING = 'End the reasoning with "Answer:" and the final answer in \\boxed{}.'  # Small models copy a placeholder.
DEFAULT_SHOTS = 4

_RULES = {
    "telemathlang": (
        "Think step by step in TeleMathLang, a minimal syntax.\n"
        f"Begin every line with one of these keywords and a colon: {', '.join(KEYWORDS)}.\n"
        "Write one short step a line, in symbols rather than prose, with LaTeX where plain symbols will not do.\n"
        'Name each quantity and show its calculation, as in "Then: area = 3 * 2 = 6".'
    ),
    "cot": "Think step by step, and explain each step.",
    "beconcise": "Think step by step, and be concise.",
    "nopropergrammar": "Think step by step, but do not use proper grammar: drop every word that you can.",
    "chainofdraft": "Think step by step, but write only a draft of each step, of five words at most.",
}
STYLES = tuple(_RULES)


@dataclass(frozen=True, slots=True)
class Demo:
    """A worked problem. `reasoning` is the whole reply, which ends with its Answer line."""

    question: str
    reasoning: str
    answer: str


def messages(question: str, style: str = "telemathlang", shots: int = DEFAULT_SHOTS) -> list[dict[str, str]]:
    """The chat prompt for `question`. All but the last message is the same for every question.

    >>> [message["role"] for message in messages("What is 6 * 7?", shots=1)]
    ['system', 'user', 'assistant', 'user']
    """
    turns = [("system", f"{TASK}\n{rules(style)}")]
    for demo in demos(style, shots):
        turns += [("user", demo.question), ("assistant", demo.reasoning)]
    return [{"role": role, "content": content} for role, content in [*turns, ("user", question)]]


@cache
def openings() -> frozenset[tuple[tuple[str, str], ...]]:
    """The roles and texts that stand before the question, for every style and count of shots."""
    prompts = (messages("", style, shots) for style in STYLES for shots in range(len(_problems()) + 1))
    return frozenset(tuple((turn["role"], turn["content"]) for turn in turns[:-1]) for turns in prompts)


def rules(style: str = "telemathlang") -> str:
    """How to reason in `style`, whatever the task."""
    return f"{_RULES[_known(style)]}\n{ENDING}"


def demos(style: str = "telemathlang", shots: int = DEFAULT_SHOTS) -> list[Demo]:
    """`shots` worked problems in `style`, in the order in which a prompt shows them."""
    style, problems = _known(style), _problems()
    if not isinstance(shots, int) or not 0 <= shots <= len(problems):
        raise InputError(f"shots must be a whole number from 0 to {len(problems)}, not {shots!r}")
    return [
        Demo(problem["question"], f"{problem[style]}\n{answer_line(problem['answer'])}", problem["answer"])
        for problem in reversed(problems[:shots])
    ]


def answer_line(answer: str) -> str:
    """The last line of a reply, in every style."""
    return f"Answer: \\boxed{{{answer}}}"


def _known(style: str) -> str:
    if style not in _RULES:
        raise InputError(f"Unknown style {style!r}. The styles are {', '.join(STYLES)}.")
    return style


@cache
def _problems() -> list[dict[str, str]]:
    return tomllib.loads(files(__package__).joinpath("demos.toml").read_text(encoding="utf-8"))["demo"]
