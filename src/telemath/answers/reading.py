"""Reads an answer into a value, from its outermost structure inwards."""

import re
from dataclasses import replace

from telemath.answers.extraction import MAX_ANSWER_CHARACTERS
from telemath.answers.prose import is_sentence, result_of
from telemath.answers.quantities import PLAIN_NUMBER, read_formula, read_number, read_quantity
from telemath.answers.values import Choice, Group, Named, Number, Value, Words
from telemath.errors import LimitError
from telemath.lang.expression import MAX_DEPTH
from telemath.lang.notation import NUMBER, simplify, tokenize

_BRACKET = r"(?P<open>\\begin\{\w+\}|\\\{|[(\[{])|(?P<close>\\end\{\w+\}|\\\}|[)\]}])"
_DOLLARS = re.compile(r"-?\\?\$[^$]*")
_SUFFIXES = {"K": "thousand", "M": "million", "B": "billion"}
_SHORT_MONEY = re.compile(rf"\\?[$€£]({NUMBER})([kKMB])")
_CHOICE = re.compile(
    r"(?:(?i:option|choice) )?"
    r"(?:\(? ?([A-Ja-j]) ?\)"
    r"|([A-J])(?:[.:]|$| -(?= [A-Za-z]{2})|(?= \()|,?(?= (?:because|since|as|which|is correct)\b)))"
    r"(?: (.+))?"
)
_FURTHER_CHOICE = re.compile(r"^(?:(?:or|and)\b|[,&]|\((?:or |[A-H]\)))|(?:[,;]| or) \(?[A-J][.)] ")
_NAME = re.compile(
    r"(?:[A-Za-z]|\\[a-z]+)(?:_\{?\w+\}?)?(?:\([a-z]\))?|[A-Za-z][A-Za-z'’ ]+|"
    r"\([a-z](?:, ?[a-z])+\)"
)
_MATRIX = re.compile(r"[(\[]? ?\\begin\{(?:[pb]?matrix|array\}\{[lcr]+)\}(.*)\\end\{\w+\} ?[)\]]?")
_LETTER = re.compile(r"[A-Za-z]|\\(?:alpha|beta|gamma|theta|lambda|mu|phi|omega)")
_COMMAND = re.compile(r"\\(?:begin|end)\{\w+\}|\\[a-z]+")
_INEQUALITY = re.compile(r"([<>≤≥])")
_HEDGE = re.compile(r"^(?:approximately|about|exactly|[≈=~]|the answer is|USD|US(?= ?\d)|Rs\.?) ?", re.IGNORECASE)
_WORD = re.compile(
    r"""(?!(?:sqrt|sin|cos|tan|cot|sec|csc|log|exp)$)["'“]?[^\W\d_]{3,}+(?:[-'’][^\W\d_]++)*["'”!,:.]?"""
)
_SPELLINGS = [
    (re.compile(r"(?<![\\A-Za-z])(?:infinity|inf|oo)\b|\+ ?\\infty", re.IGNORECASE), r"\\infty"),
    (re.compile(r"^(?:all real numbers|\\mathbb ?\{R\}|ℝ)$", re.IGNORECASE), r"(-\\infty,\\infty)"),
    (re.compile(r"^(?:no (?:real )?solutions?|(?:the )?empty set|\\\{ ?\\\})$", re.IGNORECASE), r"\\emptyset"),
    (re.compile(r"(?<=[)\]]) ?U ?(?=[(\[])"), r"\\cup"),
    (re.compile(r"(^|(?:=|\\in|\\cup) ?)\]"), r"\1("),  # ]2, 9[ is an open interval
    (re.compile(r"(?<=.)\[(?= ?(?:$|\\cup))"), ")"),
    (re.compile(r"\\langle(.*)\\rangle"), r"(\1)"),
    (re.compile(r"^\\\{ ?[a-z](?: ?\\in ?\\mathbb ?\{R\})? ?(?:\\mid|[:|])(.*[<>≤≥].*)\\\}$"), r"\1"),
    (re.compile(r"^(.+) \((?i:option|choice) ([A-J])\)$"), r"(\2) \1"),
    (re.compile(r"^([A-Z][a-z'’]+(?: [a-z]{2,})*): (?=-?\d)"), r"\1 = "),  # Total cost: 12
    (re.compile(r"^(-?\d[^,]*), (?:since|because) .*"), r"\1"),
    (re.compile(r"(?<=\d) ?\\Omega$"), " ohm"),
    (re.compile("<="), "≤"),
    (re.compile(">="), "≥"),
]


def read(answer: str) -> Value:
    """The value of an extracted answer. Raises LimitError if it is too long or too deeply nested."""
    if len(answer) > MAX_ANSWER_CHARACTERS:
        raise LimitError(f"The answer is longer than the limit of {MAX_ANSWER_CHARACTERS:,} characters.")
    if PLAIN_NUMBER.fullmatch(answer) and (number := read_number(answer)):
        return number
    text = " ".join(simplify(answer).split())
    if is_sentence(text) and not _CHOICE.fullmatch(text) and not _spelled_out(text):
        result = result_of(answer) or result_of(text)
        value = read(result.strip(" .")) if result and len(result) < len(answer) else None
        return Words(_fold(text), getattr(value, "result", None) or value)
    for pattern, replacement in _SPELLINGS:
        text = pattern.sub(replacement, text)
    if short := _SHORT_MONEY.fullmatch(answer):
        text = f"{short[1]} {_SUFFIXES[short[2].upper()]}"
    value = _read(text, 0)
    if isinstance(value, Number) and _DOLLARS.fullmatch(answer):
        return replace(value, unit="dollar")
    return value


def _read(text: str, depth: int) -> Value:
    if depth > MAX_DEPTH:
        raise LimitError(f"The answer is nested deeper than the limit of {MAX_DEPTH}.")
    text, depth = _HEDGE.sub("", text.strip().removesuffix(".").strip()), depth + 1
    if number := read_quantity(text):
        return number
    if (choice := _CHOICE.fullmatch(text)) and not _FURTHER_CHOICE.search(choice[3] or ""):
        return Choice((choice[1] or choice[2]).upper(), _read(choice[3], depth) if choice[3] else None)
    return _structure(text, depth) or _words(text) or read_formula(text)


def _structure(text: str, depth: int) -> Value | None:
    """A list, union, relation, matrix, tuple, interval or set."""

    def group(kind: str, parts: list[str]) -> Group:
        return Group(kind, tuple(_read(part, depth) for part in parts))

    parts = [signed for part in _split(text, r", ?(?:and|or) |[,;]| and | or ") for signed in _both_signs(part)]
    if len(parts) > 1:
        listed = group("set", parts)
        if len(set(listed.items)) == 1 and len(set(parts)) == len(parts) and "=" not in text:  # 1/2 or 0.5
            return listed.items[0]
        ranges = " or " in text and all(isinstance(item, Group) for item in listed.items) and _INEQUALITY.search(text)
        return Group("union", listed.items) if ranges else listed
    if len(parts := _split(text, r"\\cup")) > 1:
        return group("union", parts)
    if len(parts := _split(text, r"=|\\in\b")) > 1:
        equation = read_formula(f"{parts[0]}={parts[-1]}")
        if _NAME.fullmatch(parts[0]):
            return Named(parts[0], _read(_split(parts[-1], "≈")[0] or parts[-1], depth), equation)
        is_calculation = read_quantity(parts[0]) and read_quantity(parts[-1])  # 2 + 2 = 4
        is_worked_out = len(parts) > 2 and not any(map(str.isalpha, _COMMAND.sub("", parts[-1])))  # a + b = 3 + 1 = 4
        return _read(parts[-1], depth) if is_calculation or is_worked_out else equation
    if len(parts := _split(text, "≈")) > 1:
        return _read(parts[-1] if _NAME.fullmatch(parts[0]) else parts[0], depth)
    if interval := _interval(text):
        return group(interval[0], interval[1:])
    if matrix := _MATRIX.fullmatch(text):
        rows = [_split(row, "&") for row in _split(matrix[1], r"\\\\") if row]
        if len(rows) == 1 or all(len(row) == 1 for row in rows):
            return group("()", [cell for row in rows for cell in row])
        return Group("matrix", tuple(group("row", row) for row in rows))
    if enclosed := _enclosed(text):
        opening, inner, closing = enclosed
        if opening in ("{", r"\{"):
            return _read(inner, depth) if inner else None
        if len(parts := _split(inner, ";" if ";" in inner else ",", in_brackets=True)) > 1:
            return group(opening + closing, parts)
    return None


def _split(text: str, separator: str, in_brackets: bool = False) -> list[str]:
    """Cut at each `separator` outside brackets. The comma in 1,200 separates only where no other could."""
    parts, start, depth = [], 0, 0
    number = "(?!)" if in_brackets and ", " not in text else rf"(?<!\d)(?<!\d,){NUMBER}(?!,\d)"
    for match in re.finditer(rf"{_BRACKET}|(?P<cut>{separator})|{number}|\\\\", text):
        depth += (match.lastgroup == "open") - (match.lastgroup == "close")
        if depth > MAX_DEPTH:
            raise LimitError(f"The answer is nested deeper than the limit of {MAX_DEPTH}.")
        if match.lastgroup == "cut" and depth == 0:
            parts.append(text[start : match.start()].strip())
            start = match.end()
    return [*parts, text[start:].strip()]


def _enclosed(text: str) -> tuple[str, str, str] | None:
    """The opening bracket, the inside and the closing bracket, if one pair holds all of `text`."""
    brackets = list(re.finditer(_BRACKET, text))
    depth = 0
    for bracket in brackets:
        depth += 1 if bracket.lastgroup == "open" else -1
        if depth <= 0:
            first = brackets[0]
            whole = depth == 0 and first.start() == 0 and bracket.end() == len(text)
            return (first[0], text[first.end() : bracket.start()].strip(), bracket[0]) if whole else None
    return None


def _both_signs(text: str) -> list[str]:
    if text.count(r"\pm") != 1 or text.startswith(r"\{"):
        return [text]
    return [re.sub(r"^\+ ?", "", text.replace(r"\pm", sign)) for sign in "+-"]


def _interval(text: str) -> list[str] | None:
    """The brackets and the two ends of an inequality in one letter, such as 2 ≤ x < 9."""
    parts = [part.strip() for part in _INEQUALITY.split(text)]
    if set(parts[1::2]) <= set(">≥"):
        parts = [{">": "<", "≥": "≤"}.get(part, part) for part in reversed(parts)]
    is_letter = [_LETTER.fullmatch(part) is not None for part in parts]
    if is_letter == [True, False, False]:
        parts = [r"-\infty", "<", *parts]
    elif is_letter == [False, False, True]:
        parts = [*parts, "<", r"\infty"]
    elif is_letter != [False, False, True, False, False]:
        return None
    low, above, letter, below, high = parts
    if not {above, below} <= set("<≤") or letter in tokenize(f"{low} {high}"):
        return None
    return [("(" if above == "<" else "[") + (")" if below == "<" else "]"), low, high]


def _spelled_out(text: str) -> bool:
    return any(pattern.fullmatch(text) for pattern, _ in _SPELLINGS)


def _words(text: str) -> Words | None:
    has_word = any(_WORD.fullmatch(word) for word in text.split()) or text.lower() in ("no", "up")
    return Words(_fold(text)) if has_word else None


def _fold(words: str) -> str:
    return re.sub(r"^(?:the|an?) ", "", words.casefold().strip("\"'“”!."))
