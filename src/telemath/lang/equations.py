"""Finds the plain arithmetic in a line of text. Whatever could mean something else is left alone."""

import re
from dataclasses import dataclass

from telemath.lang.expression import SYMBOLS, Exact, value_of
from telemath.lang.notation import is_number, is_word, tokenize
from telemath.lang.units import is_label, measure_of

# After one of these, numbers and operators may have another meaning for the rest of the trace.
_OTHER_SYSTEM = re.compile(
    r"""mod(?:ul[oa]r?|ulus)?(?![a-z])|\\equiv|≡|congruen|binary|octal|hexadecimal|ternary|xor\b|\d_\{?\d|\d[₀-₉]
    |in\ base|base-\$?\w|base\ \$?(?:\d++|two|three|four|five|six|seven|eight|nine)(?!.{0,60}(?:height|side))
    |operat(?:ion|or)\b|clock|mathbb\{[zf]\}_|gf\(""",
    re.VERBOSE,
)
# A line with one of these rounds, converts, supposes or denies its equation.
_DOUBTS = frozenset(
    """remainder remainders rem quotient round rounds rounded rounding nearest floor ceil ceiling approx approximately
    roughly estimate convert converts converted converting carry digit digits assume assuming suppose supposing if
    whether would try guess false wrong incorrect mistake error not no never cannot isn doesn impossible absurd
    contradiction contradicts fails invalid reject rejected claim claims ? ✗ ✘ ❌""".split()  # noqa: SIM905
)
_BREAKS = frozenset(
    [*",;:.<>≤≥≠≈→⇒⟹✓✔—", "->", "=>", "\\\\", r"\Rightarrow", r"\implies", r"\to", r"\rightarrow", r"\checkmark"]
)
_CONJUNCTIONS = frozenset(["and", "so", "then", "but", "which", "since", "because"])
# A calculation may follow these words, or a verb. After any other, as in "half of" or "day", it may be a fragment.
_LEAD_INS = frozenset(
    """so then thus hence therefore since because that now be are were have had get got need make made paid spent
    sold bought took cost total left""".split()  # noqa: SIM905
)


@dataclass(slots=True)
class Side:
    """One side of an equals sign, with a known value."""

    tokens: list[str]
    value: Exact
    label: str = ""  # what is counted, as in "48 buns"

    @property
    def is_literal(self) -> bool:
        """Whether this is a number as it stands, with nothing to work out."""
        tokens = self.tokens
        return len(tokens) - (tokens[0] in "+-") - (tokens[-1] == "%") == 1

    @property
    def is_share(self) -> bool:
        """Whether this is a lone 3/4 or 20%, which often stands for that share of something else."""
        match self.tokens:
            case [_, "%"]:
                return True
            case [_, "/", _] | [r"\frac", "{", _, "}", "{", _, "}"]:
                return self.value < 1
        return False


Chain = list[list[str]]  # the tokens between the equals signs of a = b = c


class Scope:
    """What the lines so far have set up: named values, and whether arithmetic still has its usual meaning."""

    def __init__(self) -> None:
        self.names: dict[str, str | None] = {}  # the number as written; None once it is in doubt
        self.ordinary = True

    def chains(self, keyword: str | None, text: str) -> list[Chain]:
        """Read one more line, and give the chains of equalities that it asserts."""
        lowered = text.lower()
        if _OTHER_SYSTEM.search(lowered):
            self.ordinary = False
        if not self.ordinary or "=" not in text:
            return []
        tokens = tokenize(text)
        chains = _split(tokens)
        if keyword in ("Assume", "Contradiction") or not _DOUBTS.isdisjoint(map(str.lower, tokens)):
            self.names.update((" ".join(chain[0]), None) for chain in chains)
            return []
        if keyword in ("Case", "Induction", "Generalize", "Lemma") or "or" in tokens:
            self.names.update((" ".join(chain[0]), None) for chain in chains)
        return chains

    def define(self, chain: Chain) -> None:
        """Remember `name = ... = 48`. A name that is given a second value is never used again."""
        if not chain[0] or not is_word(chain[0][-1]):
            return
        name, result = " ".join(chain[0]), chain[-1]
        plain = len(result) == 1 and is_number(result[0]) and len(result[0].partition(".")[2]) < 3
        number = result[0] if plain else None
        if self.names.setdefault(name, number) != number:
            self.names[name] = None

    def left_side(self, tokens: list[str]) -> Side | None:
        """The calculation that ends at an equals sign."""
        if side := self._whole(tokens):
            return side
        start = len(tokens)
        while start and (tokens[start - 1] in SYMBOLS or is_number(tokens[start - 1])):
            start -= 1
        if not 0 < start < len(tokens) - 1 or tokens[start] in "+-" or not _leads_in(tokens[:start]):
            return None
        side = self._whole(tokens[start:])
        return side if side and not side.is_share and not side.is_literal else None

    def right_side(self, tokens: list[str]) -> Side | None:
        """The result that follows an equals sign."""
        if side := self._whole(tokens):
            return side
        end = 0
        while end < len(tokens) and (tokens[end] in SYMBOLS or is_number(tokens[end])):
            end += 1
        if end > 1 and tokens[end - 1] == " (":
            end -= 1
        words = [token for token in tokens[end:] if token not in ("(", " (", ")", "/")]
        if not words or len(words[0]) == 1 or not all(is_word(word) and is_label(word) for word in words):
            return None
        side = self._whole(tokens[:end])
        return side and Side(side.tokens, side.value, words[0].lower())

    def _whole(self, tokens: list[str]) -> Side | None:
        """`tokens` as arithmetic, with names replaced by their values and one repeated label set aside."""
        plain: list[str] = []
        name: list[str] = []
        labels = set()
        for token in [*tokens, ")"]:
            if token[0].isalpha() and not (token == "of" and plain[-1:] == ["%"]):
                name.append(token)
                continue
            if name and plain and is_number(plain[-1]):
                if len(name) > 1 or len(name[0]) < 3 or not is_word(name[0]) or not is_label(name[0]) or token == "^":
                    return None
                labels.add(name[0].lower())
            elif name:
                number = self.names.get(" ".join(name))
                if number is None or len(name) == len(tokens) or token == " (":
                    return None
                plain.append(number)
            elif token == " (":  # 12 (3 * 4) may be a product, or a result with its reason
                return None
            name = []
            plain.append(token)
        plain.pop()
        value = value_of(plain) if len(labels) < 2 and not _adds_percentage(plain) else None
        return None if value is None else Side(plain, value, labels.pop() if labels else "")


def may_convert(left: Side, right: Side) -> bool:
    """Whether the two sides may count in different units, as in 1.5 + 0.5 = 120 minutes."""
    if left.label:
        return left.label.removesuffix("s") != right.label.removesuffix("s")
    if not (left.value and right.value) or not (measure_of(right.label) or right.label.startswith("percent")):
        return False
    large, small = sorted([abs(left.value), abs(right.value)], reverse=True)
    return any(large == small * factor for factor in (3, 4, 7, 8, 10, 12, 16, 24, 60, 100, 1000, 1024, 3600))


def _split(tokens: list[str]) -> list[Chain]:
    chains: list[Chain] = []
    chain: Chain = [[]]
    for token in [*tokens, ";"]:
        if token == "=":
            chain.append([])
        elif token in _BREAKS or (token in _CONJUNCTIONS and len(chain) > 1):
            if len(chain) > 1:
                chains.append(chain)
            chain = [[]]
        else:
            chain[-1].append(token)
    return chains


def _leads_in(words: list[str]) -> bool:
    word = words[-1].lower()
    if not all(is_word(token) and is_label(token) for token in words if token not in "'’"):
        return False
    return word in _LEAD_INS or (len(word) > 1 and word.endswith(("s", "ed")))


def _adds_percentage(tokens: list[str]) -> bool:
    """Whether a percentage is added to a plain amount: 200 + 10% is 220 in a shop, and 200.1 on paper."""
    if "%" not in tokens or tokens.count("%") == sum(map(is_number, tokens)):
        return False
    shape = "".join("1" if token == "1" else "n" if is_number(token) else token for token in tokens)
    return re.search(r"(?<!\(1)(?<!%)[+-][n1]%(?![*o])", shape) is not None
