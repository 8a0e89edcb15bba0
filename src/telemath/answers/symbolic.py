"""The worker's script: reads a LaTeX formula on each line, and replies with its fingerprint.

A fingerprint is a formula's value, to 40 digits, at five fixed points. Formulas are equal when their fingerprints
are. Unlike simplification, this always gives an answer, and the answer is transitive.
"""

import faulthandler
import hashlib
import json
import random
import re
import sys
from contextlib import suppress
from typing import Any

import sympy
from latex2sympy2_extended.latex2sympy2 import ConversionConfig, latex2sympy

MEMORY_BYTES = 1 << 30
DIGITS = 40
_PRECISION = 150
_POINTS = 5
_RELATIONS = {"==": ("=", 1), "!=": ("≠", 1), "<": ("<", 1), "<=": ("≤", 1), ">": ("<", -1), ">=": ("≤", -1)}
_REWRITES: list[tuple[str, Any]] = [
    (r"(?<![\d.^_])(\d+)(\\frac\{\d+\}\{\d+\})", r"(\1+\2)"),  # a mixed number
    (r"(\d*)\.(\d+)", lambda match: rf"(\frac{{{int(match[1] + match[2])}}}{{{10 ** len(match[2])}}})"),  # exactly
    (r"\\sqrt ?(\d+|[a-z]|\((?:[^()]|\([^()]*\))*\))", r"\\sqrt{\1}"),
    (r"(\\sqrt\[\d*[13579]\])\{-(\d+)\}", r"(-\1{\2})"),  # the real root
    (r"\^(\d{2,}|-\d+|\([^()]*\))", r"^{\1}"),
    (r"(?<![A-Za-z\\_])([a-ei-z])(?=\()", r"\1*"),  # x(x+1) is a product, and f(x) a call
]
_COMMANDS = str.maketrans({"*": r"\cdot ", "÷": "/", "≤": r"\le ", "≥": r"\ge ", "≠": r"\ne ", "°": r"\cdot\pi/180"})
# SymPy evaluates strings as Python, so the parser sees no free text, quotes or dots. Nor two numbers side by side.
_UNREADABLE = re.compile(r"[^A-Za-z0-9\\{}()\[\]+\-/^_=<>|!, ]|\\(?:text|mbox|variable)|__|(?<![_^\d])\d+ \d")


def fingerprint(latex: str) -> list[str]:
    """The kind of formula ("value", or a relation), then the real and imaginary part of its value at each point.

    A formula that comes to a single letter gives "letter" and that letter, which callers know without asking.
    """
    formula = _parse(latex)
    if not isinstance(formula, sympy.core.relational.Relational):
        values = _values(formula)
        digits = _digits(values)
        if min(map(abs, values)) > 10 ** (DIGITS - 10):  # too large for its digits to tell 10^2000 from 10^2000 - 1
            return ["value", *digits, hashlib.sha256(str(sympy.expand(formula.doit())).encode()).hexdigest()]
        letters = [symbol for symbol in (*formula.free_symbols, sympy.Symbol("i")) if len(symbol.name) == 1]
        same = [letter.name for letter in letters if _digits(_values(letter)) == digits]
        return ["letter", *same] if same else ["value", *digits]
    # A relation keeps its meaning when it is scaled; an inequality only by a positive number.
    kind, sign = _RELATIONS[formula.rel_op]
    values = _values(sign * (formula.lhs - formula.rhs))
    scale = values[0] if kind in "=≠" else abs(values[0])
    if all(value == values[0] for value in values):
        raise ValueError("a relation without variables")
    return [kind, *_digits([value / scale for value in values])]


def _parse(latex: str) -> Any:
    for pattern, replacement in _REWRITES:
        latex = re.sub(pattern, replacement, latex)
    latex = latex.translate(_COMMANDS)
    if _UNREADABLE.search(latex):
        raise ValueError("not a formula")
    config = ConversionConfig(lowercase_symbols=False, interpret_as_mixed_fractions=False)
    return latex2sympy(latex, normalization_config=None, conversion_config=config)


def _values(formula: Any) -> list[Any]:
    values = [_value(formula, index, _PRECISION) for index in range(_POINTS)]
    return [sympy.S.Zero if _is_rounding_error(formula, index, value) else value for index, value in enumerate(values)]


def _value(formula: Any, index: int, precision: int) -> Any:
    point = {symbol: _point(symbol.name, index, precision) for symbol in formula.free_symbols}
    return formula.subs(point).doit().evalf(precision)


def _is_rounding_error(formula: Any, index: int, value: Any) -> bool:
    """What is left of terms that cancel, as in sin²x + cos²x - 1, shrinks when the precision grows."""
    return bool(0 < abs(value) < 10**-DIGITS and abs(_value(formula, index, 2 * _PRECISION)) < abs(value) / 10**DIGITS)


def _point(name: str, index: int, precision: int) -> Any:
    """The value of a variable depends on its name alone.

    Points far out on both sides tell x - 5 from |x - 5|, and points of mixed signs tell xy from |xy|.
    """
    if name == "i":
        return sympy.I
    code = sum(map(ord, name))
    scale = (1, 40, -40, (-1) ** code, (-1) ** (code // 2))[index]
    return sympy.Float(scale * random.Random(f"{name} {index}").uniform(0.5, 3), precision)


def _digits(values: list[Any]) -> list[str]:
    digits = []
    for value in values:
        parts = [part.evalf(_PRECISION) for part in value.as_real_imag()]
        if not all(part.is_Number and part.is_finite for part in parts):
            raise ValueError("no finite value")
        size = max(map(abs, parts))
        for part in parts:
            is_noise = part.is_zero or part._prec < 10 or abs(part) * 10 ** (2 * DIGITS) < size
            digits.append("0" if is_noise else str(sympy.Float(part, DIGITS)))
    return digits


def serve(seconds: float) -> None:
    """Answer until the input closes, which it does when the parent exits."""
    with suppress(ImportError, ValueError, OSError):  # Windows and macOS have no such limit
        import resource

        resource.setrlimit(resource.RLIMIT_AS, (MEMORY_BYTES, MEMORY_BYTES))
    sys.set_int_max_str_digits(0)
    replies, sys.stdout = sys.stdout, sys.stderr
    fingerprint("x+1")
    print('"ready"', file=replies, flush=True)
    for line in sys.stdin:
        # The parent enforces the deadline. This one, which needs no GIL, is for when the parent has been killed.
        faulthandler.dump_traceback_later(seconds + 1, exit=True)
        try:
            reply = fingerprint(json.loads(line))
        except Exception:  # the parser raises plain Exception
            reply = None
        faulthandler.cancel_dump_traceback_later()
        print(json.dumps(reply), file=replies, flush=True)


if __name__ == "__main__":
    serve(float(sys.argv[1]))
