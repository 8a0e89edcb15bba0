"""Reads the smallest parts of an answer: a number with its unit, or a formula."""

import re
from fractions import Fraction

from telemath.answers.numerals import in_digits
from telemath.answers.values import Formula, Number, Value
from telemath.lang.expression import value_of
from telemath.lang.notation import NUMBER, decimal_places, tokenize
from telemath.lang.units import MULTIPLIERS, is_label, measure_of

PLAIN_NUMBER = re.compile(rf"[-+]?{NUMBER}")
_SPACED_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}(?: \d{3})+(?:\.\d+)?")
_UNIT = re.compile(
    r"""(?<![\\A-Za-z])(?:[%°¢Ω] | [A-Za-z]{2,}+(?![({\d])
    | (?<=\ )(?:[mgshlLNJWVAK]\b(?!\ ?[-+*=]) | a(?=\ [a-z]{3}) | [A-Z](?=[-'’][a-z]{4})))  # 5 m, a day, T-shirts""",
    re.VERBOSE,
)
_RATE = re.compile(r"(?<=\d) ?/ ?([a-z]{2,})$")
_ASIDE = re.compile(
    r" (?:over|in|for|after|during|on|at|from|per|each|every|across|with|when|because|since) .*| \(.*\)$"
)
_UNIT_TEXT = re.compile(r"(?:[^\W\d]|[%°¢ ./'’-]|\^\{?-?[123]\}?)+")
_POWER = re.compile(r"(?P<square>\^\{?2|\bsq(?:uared?)?\b)|(?P<cubic>\^\{?3|\bcub(?:ic|ed)\b)", re.IGNORECASE)
_LETTERS = re.compile(r"(?:[a-z]{2}|abcd?|xyz|pqr)(?:\^.*)?")
_CONSTANT = re.compile(r"(?:\\(?:pi|sqrt|frac)|[-+*/(){}\d. ])*+(?<![-+*/({])")
_PLAIN_FUNCTION = re.compile(r"(?<![\\A-Za-z])(sqrt|sin|cos|tan|cot|sec|csc|log|ln|exp|pi)(?![A-Za-z])")
_IDLE_SPACE = re.compile(r"(\\[A-Za-z]++) ++(?=[A-Za-z])|(?<!\d) | (?!\d)")  # all but those in \sin x and 2 3


def read_quantity(text: str) -> Value | None:
    """A number, or a constant such as 12\\pi, with any words that say what it counts."""
    text = _RATE.sub(lambda rate: f" per {rate[1]}" if measure_of(rate[1]) else rate[0], in_digits(text))
    start = _UNIT.search(text)
    if start is None:
        return read_number(text)
    amount = text[: start.start()].strip().removesuffix(" (")
    label = amount and _label(text[start.start() :], touches=text[start.start() - 1] not in " (")
    if not label:
        return None
    multiplier, words = label
    if number := read_number(amount):
        unit = measure_of(words[0]) if words and (words[0] != "in" or len(words) == 1) else None
        if unit and (power := _POWER.search(_ASIDE.sub("", text[start.start() :]))):
            unit = f"{power.lastgroup} {unit}"
        stems = frozenset(measure_of(word) or word.removesuffix("s") for word in words)
        return Number(number.value * multiplier, unit, stems, number.places if multiplier == 1 else 0)
    return read_formula(amount) if multiplier == 1 and "\\" in amount and _CONSTANT.fullmatch(amount) else None


def read_number(text: str) -> Number | None:
    """A number, or a calculation with a rational value."""
    text = text.replace(" ", "") if _SPACED_THOUSANDS.fullmatch(text) else text
    value = value_of(tokenize(text))
    if value is None or (text[0] in "([" and text[-1] in ")]" and "," in text):  # (1,200) is a pair
        return None
    is_decimal = "e" not in text.lower() and PLAIN_NUMBER.fullmatch(text)
    return Number(Fraction(value), places=decimal_places(text) if is_decimal else 0)


def read_formula(text: str) -> Formula:
    """`text` as LaTeX, spaced in one way."""
    latex = _PLAIN_FUNCTION.sub(r"\\\1 ", text)
    return Formula(_IDLE_SPACE.sub(lambda match: f"{match[1]} " if match[1] else "", latex))


def _label(text: str, touches: bool) -> tuple[int, list[str]] | None:
    """The multiplier after a number, and the other words there. None if they are more than a label."""
    text = text if " or " in text else _ASIDE.sub("", text)
    words = re.findall(r"[%°¢]|[^\W\d]+", text.lower().replace("per cent", "%"))
    first = words[0]
    is_product = first not in ("st", "nd", "rd", "th") and (
        touches or _LETTERS.fullmatch(text.removesuffix(")"))
    )  # 2ab
    multiplier = 1
    while words and words[0] in MULTIPLIERS:
        multiplier *= MULTIPLIERS[words.pop(0)]
    if words[1:] == ["squared"] or words[1:] == ["cubed"]:
        words.pop()
    if (is_product and not measure_of(first)) or not all(map(is_label, words)):
        return None
    if not _UNIT_TEXT.fullmatch(text.removesuffix(")")):
        return None
    return multiplier, [word for word in words if word not in ("square", "sq", "cubic")]
