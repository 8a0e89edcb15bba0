"""Words that stand next to a number and bear on its value."""

_MEASURES = """
    second sec s | minute min | hour hr h | day | week wk | month | year yr | decade | century centuries
    millimeter millimetre mm | centimeter centimetre cm | meter metre m | kilometer kilometre km
    inch inches in | foot feet ft | yard yd | mile mi | acre | hectare | mph | kph
    milligram mg | gram g | kilogram kilo kg | ounce oz | pound lb | ton tonne
    milliliter millilitre ml | liter litre l | teaspoon tsp | tablespoon tbsp | cup | pint | quart | gallon gal
    cent penny pennies pence ¢ | nickel | dime | quarter | dollar usd buck | euro | degree deg ° | radian rad
    ohm ω | kb | mb | gb | dozen | % percent
"""
_MEASURE_OF = {
    spelling + plural: group.split()[0]
    for line in _MEASURES.strip().splitlines()
    for group in line.split("|")
    for spelling in group.split()
    for plural in (["", "s"] if len(spelling) > 1 else [""])
}

MULTIPLIERS = {"hundred": 100, "thousand": 10**3, "million": 10**6, "billion": 10**9, "trillion": 10**12}
MULTIPLIERS |= {"lakh": 10**5, "crore": 10**7, "bn": 10**9}


def word_set(words: str) -> frozenset[str]:
    return frozenset(words.split())


_CHANGES_NUMBER = word_set(
    """plus minus squared cubed factorial half halves thirds fourths fifths sixths eighths tenths hundredths
    pi sqrt root sin cos tan log ln exp or not am pm bc"""
)
_OPERATORS = word_set(
    """times divided over choose twice double triple third fourth fifth abs power negative than least most
    less exceeds divides"""
)


def measure_of(word: str) -> str | None:
    """The standard name of a unit of measure: "hrs" gives "hour", and "apples" None."""
    return _MEASURE_OF.get(word.lower())


def is_label(word: str) -> bool:
    """Whether `word`, after a number, leaves that number as it is."""
    word = word.lower()
    return word not in _CHANGES_NUMBER and word.removesuffix("s") not in MULTIPLIERS


def is_neutral(word: str) -> bool:
    """Whether `word` leaves alone the numbers on both sides of it."""
    return is_label(word) and word.lower() not in _OPERATORS
