"""Exact evaluation of a list of tokens, in bounded time and memory."""

import math
from fractions import Fraction

from telemath.lang.notation import is_number

MAX_DIGITS = 1_000
MAX_DEPTH = 50

Exact = int | Fraction  # whole numbers stay `int`, which is many times faster

_MAX_BITS = math.ceil(MAX_DIGITS * math.log2(10))
_CLOSING = {"(": ")", " (": ")", "[": "]", "{": "}"}
_ENDS_OPERAND = frozenset(["", *"+-*÷)]}"])
SYMBOLS = frozenset([*"+-*/÷^!%)]}", *_CLOSING, r"\frac", r"\sqrt", r"\binom"])


class _NotExact(Exception):
    """The tokens are not arithmetic, are ambiguous, have no rational value, or pass a limit."""


def value_of(tokens: list[str]) -> Exact | None:
    """The rational value of `tokens`, or None if they have none within the limits."""
    try:
        if len(tokens) == 1:
            return _number(tokens[0])
        reader = _Reader(tokens)
        value = reader.sum()
    except (_NotExact, ZeroDivisionError):
        return None
    return None if reader.ahead[-1] else value


class _Reader:
    """Recursive descent: one method for each level of precedence, loosest first."""

    def __init__(self, tokens: list[str]) -> None:
        self.ahead = ["", *reversed(tokens)]  # the next token is last, and "" marks the end
        self.depth = 0

    def sum(self) -> Exact:
        value = self.product()
        while self.ahead[-1] in ("+", "-"):
            value = _bounded(value + self.product() if self.ahead.pop() == "+" else value - self.product())
        return value

    def product(self) -> Exact:
        value, divided = self.ratio(), False
        while True:
            operator = self.ahead[-1]
            if operator in ("*", "÷", "of"):
                self.ahead.pop()
            elif operator not in ("(", " (", "[", r"\sqrt", r"\binom", r"\frac"):
                return value
            elif divided:  # 6 ÷ 2(1 + 2) has two readings
                raise _NotExact
            divided = operator == "÷"
            value = _bounded(_divide(value, self.ratio()) if divided else value * self.ratio())

    def ratio(self) -> Exact:
        """A slash without spaces binds first, so that 6 ÷ 1/2 is 12."""
        if self.ahead[-1].isdigit() and self.ahead[-2] in _ENDS_OPERAND:  # the usual case, in one step
            return _number(self.ahead.pop())
        value = self.power()
        if self.ahead[-1] == "/":
            self.ahead.pop()
            value = _bounded(_divide(value, self.power()))
            if self.ahead[-1] == "(":  # 1/2(4) has two readings
                raise _NotExact
        return value

    def power(self) -> Exact:
        self.depth += 1
        if self.depth > MAX_DEPTH:
            raise _NotExact
        if self.ahead[-1] in ("+", "-"):
            value = self.power() if self.ahead.pop() == "+" else -self.power()
        else:
            value = self.atom()
            if self.ahead[-1] == "!":
                self.ahead.pop()
                value = _bounded(math.factorial(_count(value)))
            if self.ahead[-1] == "^":
                self.ahead.pop()
                value = _power(value, self.power())
            if self.ahead[-1] == "%":
                self.ahead.pop()
                value = _divide(value, 100)
        self.depth -= 1
        return value

    def atom(self) -> Exact:
        token = self.ahead[-1]
        if token in _CLOSING:
            return self.group()
        if not token:
            raise _NotExact
        self.ahead.pop()
        if token == r"\frac":
            return _bounded(_divide(self.group(), self.group()))
        if token == r"\binom":
            return math.comb(_count(self.group()), _count(self.group()))
        if token == r"\sqrt":
            degree = self.group() if self.ahead[-1] == "[" else 2
            return _power(self.group() if self.ahead[-1] in _CLOSING else self.power(), _divide(1, degree))
        value = _number(token)
        return value + self.mixed_part() if token.isdigit() else value

    def group(self) -> Exact:
        if self.ahead[-1] not in _CLOSING:
            raise _NotExact
        closing = _CLOSING[self.ahead.pop()]
        value = self.sum()
        if self.ahead.pop() != closing:
            raise _NotExact
        return value

    def mixed_part(self) -> Exact:
        """The fraction of a mixed number, 2 1/2 or 2\\frac{1}{2}, or else 0."""
        if self.ahead[-1] in SYMBOLS and self.ahead[-1] != r"\frac":
            return 0
        match self.ahead[:-8:-1]:
            case [top, "/", bottom, *_]:
                length = 3
            case [r"\frac", "{", top, "}", "{", bottom, "}"] if top.isdigit() and bottom.isdigit():
                length = 7
            case _:
                return 0
        if not (top.isdigit() and bottom.isdigit() and top[0] != "0" and _number(top) < _number(bottom)):
            raise _NotExact
        del self.ahead[-length:]
        if self.ahead[-1] in ("^", "/", "(", r"\frac", r"\sqrt"):  # this may apply to the fraction alone
            raise _NotExact
        return _divide(_number(top), _number(bottom))


def _number(token: str) -> Exact:
    if len(token) > MAX_DIGITS or not token.isascii() or token[0] == ",":
        raise _NotExact
    token = token.replace(",", "")
    if token.isdigit():
        return int(token)
    if not is_number(token):
        raise _NotExact
    digits, _, exponent = token.lower().partition("e")
    whole, _, decimals = digits.partition(".")
    value = _divide(int(whole + decimals), 10 ** len(decimals))
    return _bounded(value * _power(10, int(exponent))) if exponent else value


def _bounded(value: Exact) -> Exact:
    if value.numerator.bit_length() > _MAX_BITS or value.denominator.bit_length() > _MAX_BITS:
        raise _NotExact
    return value


def _divide(top: Exact, bottom: Exact) -> Exact:
    return Fraction(top, bottom) if top % bottom else top // bottom


def _count(value: Exact) -> int:
    if value.denominator != 1 or not 0 <= value <= _MAX_BITS:
        raise _NotExact
    return int(value)


def _power(base: Exact, exponent: Exact) -> Exact:
    if base == 0 and exponent == 0:
        raise _NotExact
    top, bottom, times = base.numerator, base.denominator, abs(exponent.numerator)
    if exponent.denominator != 1:
        top, bottom = _root(top, exponent.denominator), _root(bottom, exponent.denominator)
    if (max(abs(top), bottom).bit_length() - 1) * times > _MAX_BITS:
        raise _NotExact
    return _bounded(_divide(top**times, bottom**times) if exponent >= 0 else _divide(bottom**times, top**times))


def _root(number: int, degree: int) -> int:
    if number < 0 and degree % 2:
        return -_root(-number, degree)
    if number < 0 or degree > _MAX_BITS or (degree > 2 and number.bit_length() > 128):
        raise _NotExact
    root = math.isqrt(number) if degree == 2 else round(number ** (1 / degree))
    if root**degree != number:
        raise _NotExact
    return root
