"""Finds the one result that a sentence reports."""

import re

from telemath.lang.notation import NUMBER
from telemath.lang.units import is_neutral

_WORD = re.compile(r"(?<![\\\w{])[^\W\d]{2,}+(?=[,.:'’]? |\.?$)")
_BOLD = re.compile(r"\*\*([^*]++)\*\*")
_DENIED_NUMBER = re.compile(
    r"(?:\b(?:not|never|cannot|or|either|between)|n['’]t)(?: be| equal(?: to)?| have)? [-*$\\(]*\d"
    r"|(?i:(?:not|n['’]t) (?:be )?(?:determin|solv|tell|know|find|found|enough)|\bunable\b|^none of\b|\binsufficient\b)"
)
_CONDITION = re.compile(r",? \b(?:if|when|where|since|because|assuming)\b")
_ADJUNCT = re.compile(r" (?:for|in|after|over|during|to make) (?:the |those |these )?\d[^=]*$")
_PICKED = re.compile(r"\b(?i:option|choice) \(?([A-J])\)? is (?:the )?(?:correct|right|best|answer)\b")
_COPULA = re.compile(r"(?:\b(?:is|are|be|was|equals|get|gives(?: us)?|(?:simplifies|factors|equal) to)\b:?|=) ?")
_AMOUNT = re.compile(rf"(?<![\w^])-?(?:\\?\$)?(?:\\d?frac\{{\d+\}}\{{\d+\}}|{NUMBER}(?:(?: \d+)?/\d+)?)")
_NOT_A_SENTENCE = re.compile(r"\w+ ?[=<>]|[A-Z][.):]")
_SHORT_SENTENCE = re.compile(r"(?:So|Thus|Hence|Therefore)\b|[\w'’ ]+ (?!(?:co|plu|minu|time)s )[a-z]+(?:s|ed) ")
_OPENS_MATHS = re.compile(r"[-\d$\\(\[€£]")


def word_count(text: str) -> int:
    """The number of words, as opposed to symbols and variables."""
    return len(_WORD.findall(text))


def is_sentence(text: str) -> bool:
    """Whether `text` opens with words and goes on, unlike "45 litres", "Apollo 11" or "x = 3 and y = 4"."""
    if not text[:1].isalpha() or _NOT_A_SENTENCE.match(text):
        return False
    words = [word for word in _WORD.findall(text) if word not in ("and", "or")]
    return len(words) > 2 or _SHORT_SENTENCE.match(text) is not None


def result_of(sentence: str) -> str | None:
    """What a sentence puts in bold, or else ends by stating, or else has as its only number."""
    if verdict := re.match(r"(?:yes|no|true|false)(?=[,:;!.])", sentence, re.IGNORECASE):
        return verdict[0]
    if len(picked := _PICKED.findall(sentence)) == 1:
        return picked[0]
    if _DENIED_NUMBER.search(sentence):
        return None
    bold = [span for span in _BOLD.findall(sentence) if _AMOUNT.search(span) and not span.endswith(":")]
    if bold:
        return bold[0] if len(bold) == 1 else None
    clause = _CONDITION.split(sentence, maxsplit=1)[0]
    clause = clause if _AMOUNT.search(clause) else sentence
    *before, stated = _COPULA.split(clause)
    is_list = any(re.search(r"\d\$?(?:,? and|,) (?!which)", part) for part in before[1:])  # a is 6, and b is 7
    if before and not is_list and _OPENS_MATHS.match(stated) and word_count(stated) <= 4:
        return stated
    amounts = list(_AMOUNT.finditer(clause))
    if len(amounts) == 2 and (adjunct := _ADJUNCT.search(clause, amounts[0].end())):  # He pays $12 for 3 pens
        clause, amounts = clause[: adjunct.start()], amounts[:1]
    if len(amounts) != 1:
        return None
    lead = clause[: amounts[0].start()].removesuffix(r"\(").rstrip("$ ").split()
    is_plain = all(word.strip(",'’").isalpha() and is_neutral(word) for word in lead[-2:])
    return clause[amounts[0].start() :] if is_plain and "root" not in lead and "half" not in lead else None
