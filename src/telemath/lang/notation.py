"""Reduces the many ways to write maths (LaTeX, Unicode, Markdown, money) to one, and cuts it into tokens."""

import re
import unicodedata
from collections.abc import Callable

NUMBER = r"(?:[1-9][0-9]{0,2}(?:,[0-9]{3})++(?![0-9])|[0-9]++|(?=\.[0-9]))(?:\.[0-9]++)?(?:[eE][+-]?[0-9]++)?"

_SUPERSCRIPTS = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻", "0123456789+-")
_CHARACTERS = str.maketrans(
    dict.fromkeys("−–‐‑", "-")
    | dict.fromkeys("×·⋅∙∗✕", "*")
    | dict.fromkeys("€£¥₹₩₽₺₱₪", "$")
    | dict.fromkeys("\u200b\ufeff", "")
    | {chr(0xFEE0 + code): chr(code) for code in range(0x21, 0x7F)}  # full-width forms
    | {chr(0x2080 + digit): f"_{digit}" for digit in range(10)}
    | {"\u00a0": " ", "\u2009": r"\,", "\u202f": r"\,", "⁄": "/", "。": ". ", "√": r"\sqrt ", "∅": r"\emptyset "}
    | {"π": r"\pi ", "∞": r"\infty ", "∪": r"\cup ", "±": r"\pm ", "∈": r"\in ", "θ": r"\theta ", "º": "°"}
)
_COMMANDS = (
    dict.fromkeys(["left", "right", "big", "Big", "bigl", "bigr", "Bigl", "Bigr", "displaystyle", "!"], "")
    | dict.fromkeys(["boxed", "fbox", "framebox", "bf", "rm", "it", "(", ")", "[", "]"], "")
    | dict.fromkeys([",", ";", ":", " ", "quad", "qquad"], " ")
    | dict.fromkeys(["dfrac", "tfrac", "cfrac", "nicefrac"], r"\frac")
    | dict.fromkeys(["dbinom", "tbinom"], r"\binom")
    | dict.fromkeys(["$", "textdollar", "euro", "pounds"], "$")
    | dict.fromkeys(["degree", "textdegree"], "°")
    | dict.fromkeys(["le", "leq", "leqslant"], "≤")
    | dict.fromkeys(["ge", "geq", "geqslant"], "≥")
    | {"times": "*", "cdot": "*", "div": "÷", "%": "%", "approx": "≈", "ne": "≠", "neq": "≠"}
    | {"lt": "<", "gt": ">", "varnothing": r"\emptyset", "lbrace": r"\{", "rbrace": r"\}"}
)


def _vulgar_fraction(match: re.Match[str]) -> str:
    top, bottom = unicodedata.normalize("NFKC", match[0]).split("⁄")
    return rf"\frac{{{top}}}{{{bottom}}}"


def _repeating_decimal(match: re.Match[str]) -> str:
    whole, fixed, cycle = match[1], match[2], match[3].strip("{}")
    return rf"({whole or 0}.{fixed}0+\frac{{{cycle}}}{{{'9' * len(cycle)}{'0' * len(fixed)}}})"


_FONTS = "text(?:bf|it|rm|tt|sf|normal)?|math(?:rm|bf|it|sf|tt)|mbox|boldsymbol|bm|underline"
_Rewrite = tuple[re.Pattern[str], str | Callable[[re.Match[str]], str]]
_UNICODE: list[_Rewrite] = [
    (re.compile("[⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻]+"), lambda match: f"^{{{match[0].translate(_SUPERSCRIPTS)}}}"),
    (re.compile("[¼-¾⅐-⅞]"), _vulgar_fraction),
]
_LATEX: list[_Rewrite] = [
    (re.compile(r"(?:,(?<=\d,)\\! ?|\\(?<=\d\\)[, ])(?=\d{3}(?!\d))"), ""),
    (re.compile(r"\^ ?(?:\\circ|\{\\circ\})"), "°"),
    (re.compile(rf"\\(?:{_FONTS}) ?\{{([^{{}}]*+)\}}"), r" \1 "),
    (re.compile(rf"\\(?:(?:{_FONTS})(?= ?\{{)|(?:text)?color\{{\w++\}})"), ""),  # around further braces
    (re.compile(r"\\([A-Za-z]++|.)"), lambda match: _COMMANDS.get(match[1], match[0])),
    (
        re.compile(r"\\frac(?!\{\w*+\}\{) ?(\w|\{[^{}]*+\}) ?(\w|(?=\{))"),
        lambda m: rf"\frac{_braced(m[1])}{_braced(m[2])}",
    ),
]
_REPEATING = re.compile(r"(?<!\d)(\d*+)\.(\d*+)\\(?:overline|bar) ?(\{\d++\}|\d)")
_LAKHS = re.compile(r"(?<![\d,.])[1-9]\d?(?:,\d\d(?=,))++,\d{3}(?!,?\d)")
_TIE = re.compile(r"~(?<=[\d}]~)")  # LaTeX's space. Elsewhere a tilde means "about".
_BOLD = re.compile(r"(?<![\w)])\*\*(?! )|(?<! )\*\*(?![\w(]|-\d)")
_LETTER_TIMES = re.compile(r"[xX](?:(?<=[\d%)] .)(?= (?:[\d(]|\.\d))|(?<=\d.)(?<!\b0.)(?=\d))")
_TOKEN = re.compile(
    rf"""[+*^(){{}}] | =(?![=>])     # the commonest first, for speed
    | {NUMBER}[A-Za-z]*+            # a number, or a product such as 2ab
    | [^\W\d]\w*+\(?                # a word, or the opening of a call such as f(
    | \\[A-Za-z]++ | \\.
    | (?<=\d)[,:](?=\d)\d           # a decimal comma, a ratio or a time of day: not arithmetic
    | \ / | /\  | (?<=\d)\ [(:]     # the space matters in 6 / 1/2, 12 (3 * 4) and 3 : 4
    | \.\.++ | [-=]> | [<>!=]= | \S""",
    re.VERBOSE,
)
_SYNONYMS = {" /": "÷", "/ ": "÷", "==": "=", "<=": "≤", ">=": "≥", "!=": "≠"}


def _braced(argument: str) -> str:
    return f"{{{argument}}}" if len(argument) == 1 else argument


def _without_lakh_commas(match: re.Match[str]) -> str:
    """1,50,000 is one number, since no item of a list starts with a zero. 10,50,100 may well be three."""
    return match[0].replace(",", "") if ",0" in match[0] else match[0]


def simplify(text: str) -> str:
    """`text` with one spelling for each symbol, and without money signs, maths delimiters, spacing or emphasis."""
    if not text.isascii():
        for pattern, replacement in _UNICODE:
            text = pattern.sub(replacement, text)
        text = text.translate(_CHARACTERS)
    text = _TIE.sub(" ", text.replace("{,}", ","))
    if ",0" in text:
        text = _LAKHS.sub(_without_lakh_commas, text)
    if "\\" in text:
        for pattern, replacement in _LATEX:
            text = pattern.sub(replacement, text)
    if r"\overline" in text or r"\bar" in text:
        text = _REPEATING.sub(_repeating_decimal, text)
    if "**" in text:
        text = _BOLD.sub("", text).replace("**", "^")
    text = text.replace("$", "").replace("`", "")
    return _LETTER_TIMES.sub("*", text)


def tokenize(text: str) -> list[str]:
    """The numbers, words and symbols of `text`. "/" is a slash with no space around it, and "÷" any other division."""
    return [_SYNONYMS.get(token, token) for token in _TOKEN.findall(simplify(text)) if token not in "°&"]


def is_number(token: str) -> bool:
    return "0" <= token[-1] <= "9" and ("0" <= token[0] <= "9" or token[0] == ".")


def is_word(token: str) -> bool:
    return token[0].isalpha() and token[-1] != "("


def decimal_places(number: str) -> int:
    return len(number.partition(".")[2])
