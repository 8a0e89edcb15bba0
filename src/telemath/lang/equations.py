"""Finds the plain arithmetic in a line of text. Whatever could mean something else is left alone."""

import re
from dataclasses import dataclass
from fractions import Fraction

from telemath.lang.expression import SYMBOLS, Exact, value_of
from telemath.lang.notation import decimal_places, is_number, is_word, tokenize
from telemath.lang.units import is_label, is_neutral, measure_of, word_set

# After one of these, numbers and operators may have another meaning for the rest of the trace.
_OTHER_SYSTEM = re.compile(
    r"""mod(?:ul[oa]r?|ulus)?(?![a-z])|\\equiv|≡|congruen|binary|octal|hexadecimal|ternary|xor\b|_(?<=\d_)\{?\d
    |in\ base|base-\$?\w|base\ \$?(?:\d++|two|three|four|five|six|seven|eight|nine)(?!.{0,60}(?:height|side))
    |operat(?:ion|or)\b|clock\b|mathbb\{[zf]\}_|gf\(""",
    re.VERBOSE,
)
_LISTS_VALUES = re.compile(r"\d, [-\d.,/ ]{1,80}+\$?$")  # n = 12, 13
# A line with one of these rounds, converts, supposes or denies its equation.
_DOUBTS = word_set(
    """remainder remainders rem quotient round rounds rounded rounding nearest floor ceil ceiling approx approximately
    roughly estimate convert converts converted converting carry digit digits assume assuming suppose supposing if
    whether would try guess false wrong incorrect mistake error not no never cannot isn doesn impossible absurd
    contradiction contradicts fails invalid reject rejected claim claims ? ✗ ✘ ❌"""
)
_HARMLESS = re.compile(r"no\.? of |round[- ]trip")
_BREAKS = word_set(r", ; : . < > ≤ ≥ ≠ ≈ → ⇒ ⟹ ✓ ✔ — -> => \\ \Rightarrow \implies \to \rightarrow \checkmark")
_CONJUNCTIONS = word_set("and so then but which since because")
_CUTS = _BREAKS | _CONJUNCTIONS | {"="}
# A calculation may follow these words, or a verb. After any other, as in "half of" or "day", it may be a fragment.
_LEAD_INS = word_set(
    """so then thus hence therefore since because that now be are were have had get got need make made paid spent
    sold bought took cost total left pay earn spend buy sell take use save eat ate gave lost ran drove still"""
)
_SHORT_WORDS = word_set("a at in of on to")

Chain = list[list[str]]  # the tokens between the equals signs of a = b = c


@dataclass(slots=True)
class Side:
    """One side of an equals sign, with a known value."""

    tokens: list[str]
    value: Exact
    label: str = ""  # what is counted, as in "48 buns"

    @property
    def size(self) -> Fraction:
        return abs(Fraction(self.value))

    @property
    def numbers(self) -> list[str]:
        return [token.replace(",", "") for token in self.tokens if is_number(token)]

    @property
    def is_literal(self) -> bool:
        """Whether this is a number as it stands, with nothing to work out."""
        tokens = self.tokens
        return len(tokens) - (tokens[0] in "+-") - (tokens[-1] == "%") == 1

    @property
    def is_percentage(self) -> bool:
        return self.tokens.count("%") == len(self.numbers)

    @property
    def is_share(self) -> bool:
        """Whether this is a lone 3/4 or 20%, which often stands for that share of something else."""
        match self.tokens:
            case [_, "%"]:
                return True
            case [_, "/", _] | [r"\frac", "{", _, "}", "{", _, "}"]:
                return self.value < 1
        return False


class Scope:
    """What the lines so far have set up: named values, and whether arithmetic still has its usual meaning."""

    def __init__(self) -> None:
        self.names: dict[str, str | None] = {}  # the number as written; None once it is in doubt
        self.ordinary = True

    def chains(self, keyword: str | None, text: str) -> list[Chain]:
        """Read one more line, and give the chains of equalities that it asserts."""
        self.ordinary = self.ordinary and not _OTHER_SYSTEM.search(text.lower())
        if keyword in ("Case", "Induction", "Generalize"):  # a letter may now stand for something else
            self.names.clear()
        if not self.ordinary or "=" not in text:
            return []
        tokens = tokenize(text)
        chains = _split(tokens)
        doubted = keyword in ("Assume", "Contradiction") or _is_doubted(text, tokens)
        if doubted or keyword == "Case" or "or" in tokens or ("," in tokens and _LISTS_VALUES.search(text)):
            self.names.update((" ".join(chain[0]), None) for chain in chains)
        return [] if doubted else chains

    def define(self, chain: Chain) -> None:
        """Remember `name = ... = 48`. A name that is given a second value is not used again."""
        if not chain[0] or not is_word(chain[0][-1]):
            return
        name, result = " ".join(chain[0]), chain[-1]
        is_exact = len(result) == 1 and is_number(result[0]) and not _looks_rounded(chain)
        number = result[0] if is_exact else None
        if self.names.setdefault(name, number) != number:
            self.names[name] = None


def left_side(tokens: list[str], names: dict[str, str | None]) -> Side | None:
    """The calculation that ends at an equals sign."""
    if (side := _whole(tokens, names)) or len(tokens) < 3:
        return side
    start = len(tokens)
    while start and (tokens[start - 1] in SYMBOLS or is_number(tokens[start - 1])):
        start -= 1
    if not 0 < start < len(tokens) - 1 or tokens[start] in "+-" or not _leads_in(tokens[:start]):
        return None
    side = _whole(["(" if tokens[start] == " (" else tokens[start], *tokens[start + 1 :]], {})
    return side if side and not side.is_share and not side.is_literal else None


def right_side(tokens: list[str]) -> Side | None:
    """The result that follows an equals sign."""
    if tokens and tokens[0] == "{" and tokens[-1] == "}":  # what is left of \boxed{48}
        tokens = tokens[1:-1]
    if side := _whole(tokens, {}):
        return side
    end = 0
    while end < len(tokens) and (tokens[end] in SYMBOLS or is_number(tokens[end])) and tokens[end] != " (":
        end += 1
    label = tokens[end:]
    if label[1:2] == ["^"] and measure_of(label[0]) and "".join(label[2:]).strip("{}") in ("2", "3"):
        del label[1:]
    words = [token for token in label if token not in ("(", " (", ")", "/", "'", "’")]
    if not words or not all(is_word(word) and is_label(word) for word in words):
        return None
    if len(words[0]) < 3 and words[0] not in _SHORT_WORDS and not measure_of(words[0]):
        return None  # a variable
    side = _whole(tokens[:end], {})
    return side and Side(side.tokens, side.value, words[0].lower())


def _whole(tokens: list[str], names: dict[str, str | None]) -> Side | None:
    """`tokens` as arithmetic, with names replaced by their values and one repeated label set aside."""
    if len(tokens) == 1:  # a lone name is being defined, not used
        value = None if tokens[0][0].isalpha() or _is_padded(tokens[0]) else value_of(tokens)
        return None if value is None else Side(tokens, value)
    if not tokens or (tokens[0][0].isalpha() and not names):
        return None
    plain: list[str] = []
    words: list[str] = []
    labels = set()
    for token in [*tokens, ")"]:
        first = token[0]
        if not words and first not in " 0" and not first.isalpha():
            plain.append(token)
            continue
        if first.isalpha() and not (token == "of" and plain and plain[-1] == "%"):
            words.append(token)
            continue
        if token == " (" or _is_padded(token):  # 12 (3 * 4) may be a result and its reason
            return None
        if words and plain and is_number(plain[-1]):
            if len(words) > 1 or not _is_count_word(words[0]) or token in "^/" or is_number(token):
                return None
            labels.add(words.pop().lower().removesuffix("s"))
        elif words:
            number = names.get(" ".join(words))
            if number is None or len(words) == len(tokens) or token not in "+-*/÷^)}":
                return None
            plain.append(number)
            words = []
        plain.append(token)
    plain.pop()
    value = value_of(plain) if len(labels) < 2 and not _adds_percentage(plain) else None
    return None if value is None else Side(plain, value, labels.pop() if labels else "")


def _is_count_word(word: str) -> bool:
    """Whether a word after a number says what is counted. A short one, unless a unit such as kg, is a variable."""
    return is_neutral(word) if len(word) > 2 else len(word) == 2 and word != "in" and measure_of(word) is not None


def _is_padded(number: str) -> bool:
    """Whether a number has a leading zero, as times of day and codes do."""
    return number[0] == "0" and number[1:].isdigit()


def _is_doubted(text: str, tokens: list[str]) -> bool:
    if _DOUBTS.isdisjoint(map(str.lower, tokens)):
        return False
    return not _DOUBTS.isdisjoint(tokenize(_HARMLESS.sub("", text.lower())))


def _split(tokens: list[str]) -> list[Chain]:
    chains: list[Chain] = []
    chain: Chain = [[]]
    for token in [*tokens, ";"]:
        side = chain[-1]
        if token not in _CUTS:
            side.append(token)
        elif token == "=":
            chain.append([])
        elif len(chain) > 1:
            chains.append([*chain, [token]] if token == "≈" else chain)
            chain = [[]]
        elif token in _CONJUNCTIONS or (token == "," and side and is_number(side[-1])):  # 14, 400 / 80 = 180
            side.append(token)
        else:
            chain = [[]]
    return chains


def _leads_in(words: list[str]) -> bool:
    """Whether a calculation after `words` is whole, and not the tail of something longer."""
    word = words[-1].lower()
    if not all(is_neutral(token) and token != "by" for token in words) or not is_word(word):
        return False
    if not all(is_word(token) or token in "'’," for token in words) and word not in ("is", "are", "so", "because"):
        return False
    return word in _LEAD_INS or (len(word) > 1 and word.endswith(("s", "ed")))


def _looks_rounded(chain: Chain) -> bool:
    """Whether a chain's decimal result may be short of the value, as in r = 10/3 = 3.33."""
    places = decimal_places(chain[-1][0])
    return places > 2 or (places > 0 and len(chain) > 2 and value_of(chain[-2]) != value_of(chain[-1]))


def _adds_percentage(tokens: list[str]) -> bool:
    """Whether a percentage is added to a plain amount: 200 + 10% is 220 in a shop, and 200.1 on paper."""
    if "%" not in tokens or tokens.count("%") == sum(map(is_number, tokens)):
        return False
    shape = "".join("1" if token == "1" else "n" if is_number(token) else token for token in tokens)
    return re.search(r"(?<!\(1)(?<!%)[+-][n1]%(?![*o])", shape) is not None
