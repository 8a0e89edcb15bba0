"""Exact arithmetic on lines of text: evaluate an expression, find a false equation, or supply a result."""

import re
from collections.abc import Iterable, Iterator
from decimal import Context, Decimal, Inexact
from fractions import Fraction
from itertools import pairwise

from telemath.lang.equations import Scope, Side, may_convert
from telemath.lang.expression import Exact, value_of
from telemath.lang.keywords import BULLET, split_label
from telemath.lang.notation import decimal_places, is_number, tokenize

_MAX_WRITTEN_DIGITS = 40
_BULLET = re.compile(BULLET)


def evaluate(expression: str) -> Fraction | None:
    """The exact value of `expression`. None if it is not plain arithmetic, not rational, or too large.

    >>> evaluate(r"15\\% \\times \\$1,200 + \\frac{1}{2}")
    Fraction(361, 2)
    """
    value = value_of(tokenize(expression))
    return None if value is None else Fraction(value)


def result_after(line: str, earlier_lines: Iterable[str] = ()) -> str | None:
    """The text to write after the "=" that ends `line`, or None wherever plain arithmetic may not be meant.

    >>> result_after("Then: total = boxes * 4 =", ["Let: boxes = 12"])
    '48'
    """
    if not line.rstrip().endswith("="):
        return None
    scope = Scope()
    for earlier in earlier_lines:
        for chain in scope.chains(*split_line(earlier)):
            scope.define(chain)
    chains = scope.chains(*split_line(line))
    if not chains or chains[-1][-1] or line.rstrip()[-2:] in ("<=", ">=", "!=", ":="):
        return None
    for chain in chains[:-1]:
        scope.define(chain)
    side = scope.left_side(chains[-1][-2])
    if side is None or side.is_literal or side.label or _may_be_percentage(side):
        return None
    result = _write(side)
    return None if result is None or side.is_share or tokenize(result) == side.tokens else result


def false_equations(scope: Scope, keyword: str | None, text: str) -> Iterator[str]:
    """Read one more line into `scope`, and describe each of its equations that is certainly false."""
    for chain in scope.chains(keyword, text):
        for position, (before, after) in enumerate(pairwise(chain), 2):
            left = scope.left_side(before)
            right = left and scope.right_side(after)
            if left and right and left.value != right.value and not _excused(left, right, position < len(chain)):
                yield _describe(left, right)
        scope.define(chain)


def split_line(line: str) -> tuple[str | None, str]:
    """The label and the text of a line, without any bullet, which would read as a sign."""
    label, text = split_label(line)
    return label, text if label else _BULLET.sub("", text, 1)


def _excused(left: Side, right: Side, continues: bool) -> bool:
    """Whether two unequal sides are a common way to write something true."""
    if left.is_literal and (right.is_literal or left.is_share or left.label):  # 1 = 12, in some other unit
        return True
    if left.is_share and right.value >= 1:  # 3/4 = 18, of the pupils
        return True
    if continues and not right.is_literal and _opens_with(right, left.value):  # 3 + 4 = 7 * 2 = 14
        return True
    if right.tokens[-1] == "!" and value_of(right.tokens[:-1]) == left.value:  # an exclamation
        return True
    percent = "%" in left.tokens or "%" in right.tokens  # 15/60 * 100 = 25%
    if percent and (left.value * 100 == right.value or right.value * 100 == left.value):
        return True
    return may_convert(left, right) or _rounds(left, right) or _rounds(right, left)


def _opens_with(side: Side, value: Exact) -> bool:
    return any(value_of(side.tokens[:length]) == value for length in (1, 2, 3))


def _rounds(exact: Side, written: Side) -> bool:
    """Whether `written` is `exact` rounded, up or down, at its last digit."""
    if not written.is_literal:
        return False
    step = Fraction(1, 10 ** decimal_places(next(filter(is_number, written.tokens))))
    if written.tokens[-1] == "%":
        return abs(exact.value - written.value) < step / 100 or abs(exact.value - written.value * 100) < step
    # An operand with many decimals was probably rounded itself, and passes its error on.
    places = [decimal_places(token) for token in exact.tokens if is_number(token)]
    inherited = abs(exact.value) * Fraction(10, 10 ** max(places)) if max(places) >= 3 else 0
    return abs(exact.value - written.value) < step + inherited


def _may_be_percentage(side: Side) -> bool:
    """Whether the result may be meant in percent, as after 20% + 30% or 1/4 * 100%."""
    tokens = side.tokens
    if "%" not in tokens:
        return False
    return tokens.count("%") == sum(map(is_number, tokens)) or tokens[-2:] == ["100", "%"] or abs(side.value) < 1


def _write(side: Side) -> str | None:
    """The value of `side` in the notation that it uses. None for an endless decimal or a very long number."""
    top, bottom, tokens = side.value.numerator, side.value.denominator, side.tokens
    if max(abs(top), bottom) >= 10**_MAX_WRITTEN_DIGITS:
        return None
    if bottom == 1:
        return str(top)
    if not any("." in token for token in tokens):
        if r"\frac" in tokens:
            return rf"{'-' * (top < 0)}\frac{{{abs(top)}}}{{{bottom}}}"
        if _has_fraction(tokens):
            return f"{top}/{bottom}"
    context = Context(prec=_MAX_WRITTEN_DIGITS)
    decimal = context.divide(Decimal(top), Decimal(bottom))
    return None if context.flags[Inexact] else f"{decimal:f}"


def _has_fraction(tokens: list[str]) -> bool:
    """Whether a proper fraction such as 2/3 is an operand. 20/3 is a division."""
    triples = (tokens[index - 1 : index + 2] for index, token in enumerate(tokens) if token == "/")
    return len(tokens) > 3 and any(0 < (value_of(triple) or 0) < 1 for triple in triples)


def _describe(left: Side, right: Side) -> str:
    if left.is_literal:
        left, right = right, left
    if right.is_literal:
        return f"{_quote(left)} is {_show(left)}, not {_quote(right)}."
    return f"{_quote(left)} is {_show(left)}, but {_quote(right)} is {_show(right)}."


def _show(side: Side) -> str:
    return _write(side) or f"about {Context(prec=8).divide(side.value.numerator, side.value.denominator)}"


def _quote(side: Side) -> str:
    spaced = {"+": " + ", "-": " - ", "*": " * ", "÷": " / ", "of": " of "}
    text = ""
    for before, token in pairwise(["(", *side.tokens[:60]]):
        is_sign = before in spaced or before in "([{^"
        text += (
            token if is_sign else f" {token}" if is_number(before) and is_number(token) else spaced.get(token, token)
        )
    return text if len(side.tokens) <= 60 and len(text) <= 200 else f"{text[:200]}..."
