"""Decides whether two values are the same answer, and gives each a key for clustering."""

import re
import time
from collections import Counter
from collections.abc import Hashable, Iterable
from decimal import Context, Decimal
from fractions import Fraction
from functools import lru_cache

from telemath.answers.values import Choice, Formula, Group, Named, Number, Value, Words, read
from telemath.answers.worker import FORMULA_SECONDS, WORKER
from telemath.errors import LimitError
from telemath.lang.notation import NUMBER

_ROUNDED_DIGITS = 6  # a decimal with this many significant digits may stand for an endless one
_NOT_ALGEBRA = re.compile(r"-?\\infty|\\emptyset|[\dA-F]+_\{?\d+\}?|[\d:]+:\d+.*")
_BASE = re.compile(r"([\dA-F]+)_\{?(\d+)\}?")


def canonical(answer: str) -> Hashable:
    """A key that equal answers share, whatever order they are met in.

    Units and percent signs are dropped and decimals are exact, since looser rules would not be transitive.

    >>> canonical("0.5") == canonical(r"\\frac{2}{4}")
    True
    """
    try:
        return Comparison().key(read(answer))
    except LimitError:
        return Words(answer.strip())


@lru_cache(maxsize=4096)
def _fingerprint(latex: str) -> tuple[str, ...] | None:
    reply = WORKER.ask(latex)
    return tuple(reply) if reply else None


class Comparison:
    """The work on one answer. It shares one allowance of time among all the formulas in it."""

    def __init__(self) -> None:
        self._failed_seconds = 0.0
        self._formulas_left = 200

    def key(self, value: Value) -> Hashable:
        """A Fraction for a rational, a tuple for a fingerprint or group, and the value itself for what stays text."""
        match value:
            case Number():
                return value.value
            case Choice():
                return Words(value.letter.lower())
            case Named():
                return self.key(value.value)
            case Group():
                names = [item.name for item in value.items if isinstance(item, Named)]
                keys = tuple(map(self.key, value.items))
                if len(set(names)) > 1 and len(names) == len(keys):
                    return "named", frozenset(zip(names, keys, strict=True))
                return value.kind, keys if value.ordered else frozenset(Counter(keys).items())
            case Formula(latex) if len(latex) == 1 or _NOT_ALGEBRA.fullmatch(latex):
                return Words(re.sub(r"[{}. ]", "", latex).lower())
            case Formula():
                return self._formula_key(value)
        return value

    def _formula_key(self, formula: Formula) -> Hashable:
        self._formulas_left -= 1
        if self._formulas_left < 0 or self._failed_seconds >= FORMULA_SECONDS:
            return formula
        start = time.monotonic()
        fingerprint = _fingerprint(formula.latex)
        if fingerprint is None:
            self._failed_seconds += time.monotonic() - start
            return formula
        constant = _constant(fingerprint)
        if constant is not None:  # a rational in disguise, such as \sqrt{2}\sqrt{8}
            simple = constant.limit_denominator(10**9)
            if abs(simple - constant) * 10**38 <= abs(constant) < 10**20:
                return simple
        return fingerprint

    def same(self, answer: Value, gold: Value) -> bool | None:
        """Whether `answer` equals `gold`, or None if that could not be decided."""
        match answer, gold:
            case Number(), Number():
                return _same_number(answer, gold)
            case Named(), Named():
                if answer.name == gold.name or not isinstance(gold.value, Formula):
                    return answer.name.lower() == gold.name.lower() and self.same(answer.value, gold.value)
                return self.same(answer.equation, gold.equation)
            case Named(), _:
                return self.same(answer.equation if _is_equation(gold) else answer.value, gold)
            case _, Named():
                return self.same(answer, gold.equation if _is_equation(answer) else gold.value)
            case Group(), Group():
                return self._same_group(answer, gold)
            case Choice(option=option), Number() | Words() | Group() | Formula() if option:
                return self.key(answer) == self.key(gold) or self.same(option, gold)
            case _, Choice(option=option) if option and not isinstance(answer, Choice):
                return self.key(answer) == self.key(gold) or self.same(answer, option)
            case Words(), _ if answer != gold:
                return self._same_words(answer, gold)
            case (Group(), _) | (_, Group()):
                return False
            case (Number(value), Formula(latex)) | (Formula(latex), Number(value)) if base := _BASE.fullmatch(latex):
                return base[1] == str(value)
        return answer == gold or self._same_key(answer, gold)

    def _same_key(self, answer: Value, gold: Value) -> bool | None:
        first, second = self.key(answer), self.key(gold)
        if first == second:
            return True
        if isinstance(first, Formula) or isinstance(second, Formula):
            return None
        for number, key in (answer, second), (gold, first):
            if isinstance(number, Number) and isinstance(key, tuple) and (constant := _constant(key)) is not None:
                return _rounds_to(constant, number)
        return False

    def _same_words(self, answer: Words, gold: Value) -> bool | None:
        """Words that contain the gold answer among other things are neither plainly right nor plainly wrong."""
        key = self.key(gold)
        if isinstance(key, Words):
            return key == answer or (None if f" {key.text} " in re.sub(r"\W+", " ", f" {answer.text} ") else False)
        numbers = map(read, re.findall(rf"-?{NUMBER}(?:/\d+)?", answer.text))
        if isinstance(gold, Number) and "\\" not in answer.text:
            return None if gold in numbers else False
        return None if any(numbers) else False

    def _same_group(self, answer: Group, gold: Group) -> bool | None:
        if len(answer.items) != len(gold.items):
            return False
        names = {item.name for item in answer.items if isinstance(item, Named)}
        if answer.kind == "set" and gold.kind == "()" and len(names) == len(gold.items):  # x = 1, y = 2
            answer = Group("()", tuple(sorted(answer.items, key=lambda item: getattr(item, "name", ""))))
        if answer.kind != gold.kind:
            return False
        if gold.ordered:
            return _all(map(self.same, answer.items, gold.items))
        if self.key(answer) == self.key(gold) and not names and not _has_units(answer):
            return True
        unmatched, undecided = list(gold.items), False
        for item in answer.items:
            verdicts = []
            for candidate in unmatched:
                verdicts.append(self.same(item, candidate))
                if verdicts[-1]:
                    del unmatched[len(verdicts) - 1]
                    break
            else:
                if None not in verdicts:
                    return False
                undecided = True
        return None if undecided else True


def _all(verdicts: Iterable[bool | None]) -> bool | None:
    seen = set(verdicts)
    return False if False in seen else None if None in seen else True


def _has_units(group: Group) -> bool:
    return any(isinstance(item, Number) and item.unit for item in group.items)


def _is_equation(value: Value) -> bool:
    return isinstance(value, Formula) and "=" in value.latex


def _constant(fingerprint: tuple[str, ...]) -> Fraction | None:
    """The real number that a fingerprint has at every point, if there is one of a workable size."""
    kind, *parts = fingerprint
    if kind != "value" or parts != [parts[0], "0"] * 3 or len(parts[0].partition("e")[2]) > 4:
        return None
    return Fraction(Decimal(parts[0], Context()))


def _same_number(answer: Number, gold: Number) -> bool:
    if answer.unit and gold.unit and answer.unit != gold.unit:
        return False
    if answer.value == gold.value:
        return True
    for number, other in (answer, gold), (gold, answer):
        if number.unit == "%" and other.unit is None and number.value == other.value * 100:
            return True
        is_endless = pow(10, other.value.denominator.bit_length(), other.value.denominator) != 0
        if is_endless and _rounds_to(other.value, number):
            return True
    return False


def _rounds_to(exact: Fraction, written: Number) -> bool:
    scale = 10**written.places
    precise = written.places > 0 and abs(written.value) * scale >= 10 ** (_ROUNDED_DIGITS - 1)
    return precise and abs(exact - written.value) * scale < 1
