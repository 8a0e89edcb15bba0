"""The ways in which people and models write an equation that is false to the letter but right in meaning."""

import re
from collections import Counter
from fractions import Fraction

from telemath.lang.equations import Side
from telemath.lang.expression import value_of
from telemath.lang.notation import decimal_places
from telemath.lang.units import measure_of

_CONVERSIONS = {3, 4, 7, 8, 9, 12, 16, 20, 24, 36, 52, 60, 144, 365, 1024, 2000, 3600, 5280}
_CONVERSIONS |= {10, 100, 1000, 10**4, 10**6}
_FAMILIAR_ROUNDING = re.compile(r"3\.14|1\.41|1\.73|2\.72|\d*\.(?:33|66|67)")
_PRICED = re.compile(r"= ?\\?[$€£] ?\d")
_DOTTED_THOUSANDS = re.compile(r"[1-9]\d{0,2}\.\d{3}")


def is_loosely_true(left: Side, right: Side, line: str) -> bool:
    """Whether two unequal sides of `line` say something true about shares, units or rounding."""
    if left.is_literal and (right.is_literal or left.is_share or left.label):  # 1 = 12, in some other unit
        return True
    if left.is_share and right.value >= 1:  # 3/4 = 18, of the pupils
        return True
    if "%" in left.tokens + right.tokens and _mixes_percent(left, right):
        return True
    if right.tokens[-1] == "!" and value_of(right.tokens[:-1]) == left.value:  # an exclamation
        return True
    if right.label and left.value == -right.value < 0:  # 50 - 80 = 30 short
        return True
    if _PRICED.search(line) and right.value in (Fraction(left.value, 100), left.value * 1000):  # 75 + 50 = $1.25
        return True
    if left.value - right.value == 360 and ("°" in line or "circ" in line):  # 350° + 20° = 10°
        return True
    if _is_range(left, right, line):
        return True
    readings = _converts, _rounds, _divides_products, _groups_with_dots
    return any(reading(left, right) for reading in readings) or _rounds(right, left)


def is_running_total(left: Side, right: Side, more_follows: bool) -> bool:
    """Whether an "=" in the middle of a chain means "and next", as on a calculator."""
    if right.is_literal:
        return False
    if any(value_of(right.tokens[:length]) == left.value for length in (1, 2, 3)):  # 3 + 4 = 7 * 2 = 14
        return True
    if more_follows and right.numbers[0] == left.numbers[0]:  # 27 * 608 = 27 * 600 = 16200; 27 * 8 = 216
        return True
    return Counter(right.numbers) < Counter(left.numbers)  # 4 * 9 * 5 = 4 * 9 = 36 * 5 = 180


def _mixes_percent(left: Side, right: Side) -> bool:
    if left.value * 100 == right.value or right.value * 100 == left.value:  # 15/60 * 100 = 25%
        return True
    if right.tokens[1:3] == ["%", "of"] and value_of(right.tokens[:2]) == left.value:  # 45/300 = 15% of 300
        return True
    return left.is_literal and "%" not in left.tokens and right.is_percentage  # 48 = 100% + 20%, of the true count


def _converts(left: Side, right: Side) -> bool:
    """1.5 + 0.5 = 120 minutes"""
    if left.label:
        return left.label != right.label.removesuffix("s")
    if right.label.removesuffix("s") in ("coin", "bill"):  # 25 + 10 + 1 = 3 coins
        return True
    if not measure_of(right.label):
        return False
    small, large = sorted([left.size, right.size])
    return any(large == small * factor for factor in _CONVERSIONS)


def _rounds(exact: Side, written: Side) -> bool:
    """Whether `written` is `exact` rounded, up or down, at its last digit."""
    error, places = abs(Fraction(exact.value - written.value)), max(map(decimal_places, written.numbers))
    if mantissa := _mantissa(written):
        return error * Fraction(mantissa) < written.size / 10 ** decimal_places(mantissa)
    if not written.is_literal:  # 10/3 + 1 = 3.33 + 1
        return places > 0 and not exact.is_literal and error * 100 < exact.size
    step = Fraction(1, 10**places)
    if written.tokens[-1] == "%":
        return error < step / 100 or abs(Fraction(exact.value - written.value * 100)) < step
    return error < step + exact.size * max(map(_inherited_error, exact.numbers))


def _inherited_error(operand: str) -> Fraction:
    """The relative error that an operand passes on if it was rounded itself, as 1.414 and 3.14 probably were."""
    if (places := decimal_places(operand)) > 2:
        return Fraction(5, 10**places)
    return 1 / (100 * Fraction(operand)) if _FAMILIAR_ROUNDING.fullmatch(operand) else Fraction(0)


def _mantissa(side: Side) -> str | None:
    """The 8.38 of 8.38e7 or 8.38 * 10^7."""
    scientific = re.fullmatch(r"-?([1-9](?:\.\d+)?)(?:[eE]|\*10\^)[-+({]*\d+[)}]?", "".join(side.tokens))
    return scientific[1] if scientific else None


def _is_range(left: Side, right: Side, line: str) -> bool:
    """pages 10-20 = 11. A subtraction that has only lost its sign is still false."""
    is_unspaced = left.tokens[1:-1] == ["-"] and "".join(left.tokens) in line.replace("–", "-")
    return is_unspaced and left.value < 0 < right.value != -left.value


def _groups_with_dots(left: Side, right: Side) -> bool:
    """1.000 + 500 = 1.500"""
    first, second = (
        value_of([token.replace(".", "") if _DOTTED_THOUSANDS.fullmatch(token) else token for token in side.tokens])
        for side in (left, right)
    )
    return first is not None and first == second


def _divides_products(left: Side, right: Side) -> bool:
    """9 * 8 * 7 / 3 * 2 * 1 = 84"""
    if left.tokens.count("÷") != 1:
        return False
    slash = left.tokens.index("÷")
    top, bottom = left.tokens[:slash], left.tokens[slash + 1 :]
    return "*" in top and value_of([*top, "÷", "(", *bottom, ")"]) == right.value
