"""What an answer can be: a number, words, a choice, a formula, or a group of these."""

from dataclasses import dataclass, field
from fractions import Fraction


@dataclass(frozen=True, slots=True)
class Number:
    value: Fraction
    unit: str | None = field(default=None, compare=False)  # a measure, or "%"
    label: frozenset[str] = field(default=frozenset(), compare=False)  # the words after it, in standard form
    places: int = field(default=0, compare=False)  # if it is written as a decimal


@dataclass(frozen=True, slots=True)
class Words:
    text: str
    result: "Value | None" = field(default=None, compare=False)  # the 45 of "She has 45 apples"


@dataclass(frozen=True, slots=True)
class Choice:
    """An option's letter, with the option's text if that follows."""

    letter: str
    option: "Value | None" = field(default=None, compare=False)


@dataclass(frozen=True, slots=True)
class Formula:
    latex: str


@dataclass(frozen=True, slots=True)
class Group:
    """`kind` is a pair of brackets such as "[)", or "matrix", "row", "set" or "union". The last two have no order."""

    kind: str
    items: "tuple[Value, ...]"

    @property
    def ordered(self) -> bool:
        return self.kind not in ("set", "union")


@dataclass(frozen=True, slots=True)
class Named:
    """`x = 11` or `x \\in [2, 7]`."""

    name: str
    value: "Value"
    equation: Formula


Value = Number | Words | Choice | Formula | Group | Named


def result_in(value: Value) -> Value:
    """The 45 of "x = 45" or of "She has 45 apples". Any other value is its own result."""
    match value:
        case Named(value=result) | Words(result=result) if result is not None:
            return result_in(result)
    return value
