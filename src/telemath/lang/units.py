"""Words that follow a number and bear on its value: measures, and multipliers."""

_MEASURES = """
    second sec s | minute min | hour hr h | day | week wk | month | year yr | decade | century centuries
    millimeter millimetre mm | centimeter centimetre cm | meter metre m | kilometer kilometre km
    inch inches in | foot feet ft | yard yd | mile mi | acre | hectare | mph | kph
    milligram mg | gram g | kilogram kilo kg | ounce oz | pound lb | ton tonne
    milliliter millilitre ml | liter litre l | teaspoon tsp | tablespoon tbsp | cup | pint | quart | gallon gal
    cent penny pennies pence ¢ | nickel | dime | dollar usd buck | euro | degree deg ° | radian rad | kb | mb | gb
"""
_MEASURE_OF = {
    spelling + plural: group.split()[0]
    for line in _MEASURES.strip().splitlines()
    for group in line.split("|")
    for spelling in group.split()
    for plural in (["", "s"] if len(spelling) > 1 else [""])
}

MULTIPLIERS = {"dozen": 12, "hundred": 100, "thousand": 10**3, "million": 10**6, "billion": 10**9, "trillion": 10**12}

OPERATOR_WORDS = frozenset(
    """plus minus times divided over squared cubed factorial choose twice half halves third thirds quarter quarters
    fourth fourths fifth fifths sixths eighths tenths hundredths pi sqrt root sin cos tan log ln exp abs power
    negative or not than least most""".split()  # noqa: SIM905
)


def measure_of(word: str) -> str | None:
    """The standard name of a unit of measure: "hrs" gives "hour", and "apples" None."""
    return _MEASURE_OF.get(word.lower())


def is_label(word: str) -> bool:
    """Whether `word` after a number only says what is counted, and leaves the number as it is."""
    word = word.lower()
    return word not in OPERATOR_WORDS and word.removesuffix("s") not in MULTIPLIERS
