"""The ways in which people and models write an equation that is false to the letter but right in meaning."""

from collections import Counter
from fractions import Fraction

from telemath.lang.equations import Side
from telemath.lang.expression import value_of
from telemath.lang.notation import decimal_places
from telemath.lang.units import measure_of

_CONVERSIONS = (
    3,
    4,
    7,
    8,
    9,
    10,
    12,
    16,
    20,
    24,
    36,
    52,
    60,
    100,
    144,
    365,
    1000,
    1024,
    2000,
    3600,
    5280,
    10**4,
    10**6,
)


def is_loosely_true(left: Side, right: Side) -> bool:
    """Whether two unequal sides say something true about shares, units or rounding."""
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
    return _converts(left, right) or _rounds(left, right) or _rounds(right, left) or _divides_products(left, right)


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
    if not written.is_literal:  # 10/3 + 1 = 3.33 + 1
        return places > 0 and not exact.is_literal and error * 100 < exact.size
    step = Fraction(1, 10**places)
    if written.tokens[-1] == "%":
        return error < step / 100 or abs(Fraction(exact.value - written.value * 100)) < step
    # An operand with many decimals was probably rounded itself, and passes its error on.
    operand_places = max(map(decimal_places, exact.numbers))
    inherited = exact.size * Fraction(5, 10**operand_places) if operand_places > 2 else 0
    return error < step + inherited


def _divides_products(left: Side, right: Side) -> bool:
    """9 * 8 * 7 / 3 * 2 * 1 = 84"""
    if left.tokens.count("÷") != 1:
        return False
    slash = left.tokens.index("÷")
    top, bottom = left.tokens[:slash], left.tokens[slash + 1 :]
    return "*" in top and value_of([*top, "÷", "(", *bottom, ")"]) == right.value
