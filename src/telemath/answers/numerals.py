"""Numbers that are written in words."""

import re

_ONES = """zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen
    seventeen eighteen nineteen"""
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_PARTS = "half third quarter fifth sixth seventh eighth ninth tenth"

_VALUES = dict(zip(f"{_ONES} {_TENS}".split(), [*range(20), *range(20, 100, 10)], strict=True))
_DENOMINATORS = {word: size for size, word in enumerate(_PARTS.split(), 2)} | {"fourth": 4, "halve": 2}
_NUMERAL = re.compile(
    rf"""(?:(?P<tens>{"|".join(_TENS.split())})[- ](?=(?:{"|".join(_ONES.split()[1:10])})\b))?
    (?P<rest>{"|".join(_VALUES)})\b
    (?:[- ](?P<part>{"|".join(_DENOMINATORS)})s?\b)?""",
    re.IGNORECASE | re.ASCII | re.VERBOSE,
)


def in_digits(text: str) -> str:
    """`text` with the whole number below 100, or the fraction, that opens it in digits.

    >>> in_digits("twenty-seven pens"), in_digits("two thirds"), in_digits("one hundred five")
    ('27 pens', '2/3', 'one hundred five')
    """
    numeral = _NUMERAL.match(text)
    if not numeral or not _VALUES.keys().isdisjoint(re.findall(r"[a-z]+", text[numeral.end() :].lower())):
        return text
    tens, rest, part = (word.lower() for word in numeral.groups(""))
    whole = _VALUES.get(tens, 0) + _VALUES[rest]
    return (f"{whole}/{_DENOMINATORS[part]}" if part else str(whole)) + text[numeral.end() :]
