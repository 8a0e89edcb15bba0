"""Decides whether two values are the same answer, and gives each a key for clustering."""

import re
from collections import Counter
from collections.abc import Hashable, Iterable
from fractions import Fraction
from functools import lru_cache

from telemath.answers.reading import read
from telemath.answers.values import Choice, Formula, Group, Named, Number, Value, Words
from telemath.answers.worker import FORMULA_SECONDS, WORKER
from telemath.errors import LimitError
from telemath.lang.notation import NUMBER

_ROUNDED_DIGITS = 6  # a decimal with this many significant digits may stand for an endless one
_NOT_ALGEBRA = re.compile(r"-?\\infty|\\emptyset|[\dA-F]+_\{?\d+\}?|[\d:]+:\d+.*")
_SUFFIXED = re.compile(r"(\d+)(?:_\{?\d+\}?|[mgshL])")
_MAY_BE_A_SET = re.compile(r"[<>≤≥≠]|setminus|mid|cap|mathbb")
_SCALES = {"%": Fraction(1, 100), "dozen": Fraction(12)}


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
def _fingerprint(latex: str) -> tuple[tuple[str, ...], float]:
    reply, seconds = WORKER.ask(latex)
    return tuple(reply or ()), seconds


class Comparison:
    """The work on one answer. It shares one allowance of time among all the formulas in it."""

    def __init__(self) -> None:
        self._seconds_left = FORMULA_SECONDS
        self._fingerprints: dict[str, tuple[str, ...]] = {}

    def key(self, value: Value) -> Hashable:
        """A Fraction for a rational, a tuple for a fingerprint or group, and the value itself for what stays text."""
        match value:
            case Number():
                return value.value
            case Choice():
                return Words(value.letter.lower())
            case Words(result=result) if result is not None:
                return self.key(result)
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
        if formula.latex not in self._fingerprints and self._seconds_left > 0:
            self._fingerprints[formula.latex], seconds = _fingerprint(formula.latex)
            self._seconds_left -= seconds
        fingerprint = self._fingerprints.get(formula.latex)
        if not fingerprint:
            return formula
        if fingerprint[0] == "letter":
            return Words(fingerprint[1].lower())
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
                agree = answer.label <= gold.label or gold.label <= answer.label  # 5 cats may not be 5 dogs
                return _same_number(answer, gold) and (agree or None)
            case Choice(), Choice():
                return answer == gold
            case (Choice(option=option) as choice, other) | (other, Choice(option=option) as choice) if option:
                return self.key(choice) == self.key(other) or self.same(option, other)
            case Words(), _:
                return self._same_words(answer, gold)
            case _, Words(result=result) if result:
                return self.same(answer, result)
            case Named(), Named():
                return self._same_named(answer, gold)
            case Named(), _:
                return self.same(answer.equation if _is_equation(gold) else answer.value, gold)
            case _, Named():
                return self.same(answer, gold.equation if _is_equation(answer) else gold.value)
            case Group(), Group():
                return self._same_group(answer, gold)
            case (Group(), other) | (other, Group()):
                return None if isinstance(other, Formula) and _MAY_BE_A_SET.search(other.latex) else False
            case (Number() as number, Formula(latex)) | (Formula(latex), Number() as number):
                if suffixed := _SUFFIXED.fullmatch(latex):  # 52_8 is 52 in the base asked for; 5m may be a product
                    return suffixed[1] == str(number.value) and (True if "_" in latex or number.unit else None)
        return answer == gold or self._same_key(answer, gold)

    def _same_named(self, answer: Named, gold: Named) -> bool | None:
        is_description = answer.name.replace(" ", "").isalpha() and len(answer.name) > 1  # "area = 6" for A = 6
        if is_description or answer.name.lower() == gold.name.lower():
            return self.same(answer.value, gold.value)
        return isinstance(gold.value, Formula) and self.same(answer.equation, gold.equation)

    def _same_words(self, answer: Words, gold: Value) -> bool | None:
        if answer == gold:
            return True
        if answer.result is None:
            return self._mentions(answer, gold)
        verdict = self.same(answer.result, gold)
        if isinstance(gold, Words) and gold.result and verdict:  # two sentences with one number may still differ
            return None
        return self._mentions(answer, gold) if verdict is False and isinstance(answer.result, Number) else verdict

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

    def _mentions(self, answer: Words, gold: Value) -> bool | None:
        """Words that hold the gold answer among other things are neither plainly right nor plainly wrong."""
        key = self.key(gold)
        if isinstance(key, Words):
            return None if _spaced(key.text) in _spaced(answer.text) else False
        numbers = [read(number) for number in re.findall(rf"-?{NUMBER}(?:/\d+)?", answer.text)]
        is_plain = isinstance(gold, Number) and "\\" not in answer.text
        return None if gold in numbers or (numbers and not is_plain and answer.result is None) else False

    def _same_group(self, answer: Group, gold: Group) -> bool | None:
        if len(answer.items) != len(gold.items):
            return False
        names = {item.name for item in answer.items if isinstance(item, Named)}
        if answer.kind == "set" and gold.kind == "()" and len(names) == len(gold.items):  # x = 1, y = 2
            answer = Group("()", tuple(sorted(answer.items, key=lambda item: getattr(item, "name", ""))))
        if answer.kind != gold.kind:
            return False
        in_order = _all(map(self.same, answer.items, gold.items))
        if in_order or gold.ordered:
            return in_order
        unmatched = list(gold.items)
        in_any_order = _all(self._take_match(item, unmatched) for item in answer.items)
        # In a list of words, such as "true, false", the order may be the answer.
        return in_any_order and (None if all(isinstance(item, Words) for item in gold.items) else True)

    def _take_match(self, item: Value, candidates: list[Value]) -> bool | None:
        """Remove the first of `candidates` that equals `item`, and say whether there was one."""
        undecided = False
        for index, candidate in enumerate(candidates):
            verdict = self.same(item, candidate)
            if verdict:
                del candidates[index]
                return True
            undecided |= verdict is None
        return None if undecided else False


def _spaced(words: str) -> str:
    return re.sub(r"\W+", " ", f" {words} ")


def _all(verdicts: Iterable[bool | None]) -> bool | None:
    outcome: bool | None = True
    for verdict in verdicts:
        if verdict is False:
            return False
        outcome = outcome and verdict
    return outcome


def _is_equation(value: Value) -> bool:
    return isinstance(value, Formula) and "=" in value.latex


def _constant(fingerprint: tuple[str, ...]) -> Fraction | None:
    """The real number that a fingerprint has at every point, if there is one of a workable size."""
    kind, *parts = fingerprint
    if kind != "value" or parts != [parts[0], "0"] * (len(parts) // 2) or len(parts[0].partition("e")[2]) > 4:
        return None
    return Fraction(parts[0])


def _same_number(answer: Number, gold: Number) -> bool:
    if answer.unit and gold.unit and answer.unit != gold.unit:
        return False
    if answer.value == gold.value:
        return True
    for number, other in (answer, gold), (gold, answer):
        if number.unit in _SCALES and other.unit is None and number.value * _SCALES[number.unit] == other.value:
            return True
        is_endless = pow(10, other.value.denominator.bit_length(), other.value.denominator) != 0
        if is_endless and _rounds_to(other.value, number):
            return True
    return False


def _rounds_to(exact: Fraction, written: Number) -> bool:
    scale = 10**written.places
    precise = written.places > 0 and abs(written.value) * scale >= 10 ** (_ROUNDED_DIGITS - 1)
    return precise and abs(exact - written.value) * scale < 1
