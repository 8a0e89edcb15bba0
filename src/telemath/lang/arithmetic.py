"""Exact arithmetic on lines of text: evaluate an expression, find a false equation, or supply a result."""

import re
from collections.abc import Iterable, Iterator
from decimal import Context, Decimal, Inexact
from fractions import Fraction
from itertools import pairwise

from telemath.lang.equations import Scope, Side, left_side, right_side
from telemath.lang.expression import value_of
from telemath.lang.keywords import BULLET, split_label
from telemath.lang.leniency import is_loosely_true, is_running_total
from telemath.lang.notation import is_number, is_word, tokenize
from telemath.lang.units import is_neutral, word_set

_MAX_WRITTEN_DIGITS = 40
_WHOLE_NUMBERS = re.compile(r"remainder|quotient|round|nearest|floor|ceil|left ?over|whole|integer div", re.IGNORECASE)
_BULLET = re.compile(BULLET)
_VERBS = word_set("is are was were cost costs has have had takes uses needs makes gets weighs contains")
_BEFORE_A_VERB = word_set("he she it they we you will can must to")
_BEFORE_AN_AMOUNT = word_set("for to with in at him her them only worth out")
_CALCULATES = word_set("add added adding raise raised ratio compared")
_TOTALS = word_set("total cost price profit area volume distance length weight speed value")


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
    scope, earlier_lines = Scope(), list(earlier_lines)
    for earlier in earlier_lines:
        for chain in scope.chains(*split_line(earlier)):
            scope.define(chain)
    chains = scope.chains(*split_line(line))
    if not chains or chains[-1][-1] or line.rstrip()[-2:] in ("<=", ">=", "!=", ":="):
        return None
    for chain in chains[:-1]:
        scope.define(chain)
    side = left_side(chains[-1][-2], scope.names) or _ending(chains[-1][-2])
    if side is None or side.is_literal or side.label or _may_be_percentage(side) or _may_be_fraction(side):
        return None
    if side.is_share or (side.value.denominator != 1 and any(map(_WHOLE_NUMBERS.search, earlier_lines))):
        return None
    result = _write(side)
    return None if result is None or tokenize(result) == side.tokens else result


def false_equations(scope: Scope, keyword: str | None, text: str) -> Iterator[str]:
    """Read one more line into `scope`, and describe each of its equations that is certainly false."""
    chains = scope.chains(keyword, text)
    for chain in chains:
        right = None
        for index, (before, after) in enumerate(pairwise(chain)):
            # `a + b = 20` may be a condition on new values, while `total = a + b = 20` is a calculation.
            left = right if right and right.tokens == before else left_side(before, scope.names if index else {})
            right = left and right_side(after)
            if not left or not right or left.value == right.value or (index and left.is_literal):
                continue
            continues = index + 2 < len(chain)
            if not is_loosely_true(left, right, text) and not (
                continues and is_running_total(left, right, chain is not chains[-1])
            ):
                yield _describe(left, right)
        scope.define(chain)


def split_line(line: str) -> tuple[str | None, str]:
    """The label and the text of a line, without any bullet, which would read as a sign."""
    label, text = split_label(line)
    return label, text if label else _BULLET.sub("", text, 1)


def _ending(tokens: list[str]) -> Side | None:
    """The calculation that ends a sentence such as "5 pens cost 5 * 3" or "in 2 days he has a total of 45 + 27".

    The validator passes these over, since it must never accuse in error. Here a true result is merely written.
    """
    last = max((index for index, token in enumerate(tokens) if is_word(token)), default=0)
    if not last:
        return None
    before, word = tokens[last - 1].lower(), tokens[last].lower()
    is_verb = word in _VERBS or (before in _BEFORE_A_VERB and len(word) > 2 and is_neutral(word))
    lead = tokens[:last]
    is_amount = (word == "of" and _names_a_total(lead)) or (word in _BEFORE_AN_AMOUNT and _is_plain_prose(lead))
    return left_side(["is", *tokens[last + 1 :]], {}) if is_verb or is_amount else None


def _names_a_total(tokens: list[str]) -> bool:
    """Whether `tokens` end as in "has a total", and not as in "half the total" or "3 times a total"."""
    words = [token.lower() for token in tokens[-3:]]
    return words[-1] in _TOTALS and words[-2:-1] in (["a"], ["an"]) and _is_plain_prose(words) and "of" not in words


def _is_plain_prose(tokens: list[str]) -> bool:
    """Whether no calculation has begun, as one has in "add 5 to", "3 * 4 pens for" or "twice the cost for"."""
    words = [token.lower() for token in tokens]
    return all(is_word(word) and is_neutral(word) for word in words) and _CALCULATES.isdisjoint(words)


def _may_be_percentage(side: Side) -> bool:
    """Whether the result may be meant in percent, as after 20% + 30% or 1/4 * 100%."""
    tokens = side.tokens
    if "%" not in tokens:
        return False
    return side.is_percentage or tokens[-2:] == ["100", "%"] or side.size < 1


def _may_be_fraction(side: Side) -> bool:
    """Whether this is a division such as 3 / 24, which may be meant as 1/8, 0.125 or 12.5%."""
    return side.tokens[1:-1] == ["÷"] and all(map(str.isdigit, side.numbers)) and 0 < side.value < 1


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
    if left.is_literal or _quote(left) == _show(left):
        left, right = right, left
    if _quote(left) == _show(left):
        return f"{_quote(right)} does not equal {_quote(left)}."
    if right.is_literal or _quote(right) == _show(right):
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
