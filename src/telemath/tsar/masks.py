"""The token masks of checked decoding. The default exit uses one too."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable

import numpy as np
from numpy.typing import NDArray

from telemath.lang.keywords import KEYWORDS
from telemath.policy import Vocabulary
from telemath.tsar.cache import per_vocabulary
from telemath.tsar.text import THINK

Mask = NDArray[np.bool_]

_NOT_IN_A_LINE = re.compile(r"\n[^\n]|^\Z|^<[|｜].*[|｜]>$|</?think>")  # runs into the next line, or is no text
# After "2 * 9 + 4 * 5 =" a model may have meant to write "18 + 20", and would go on from the result: "38 + 20".
# One that expected more steps would add "= 0.87" to an exact 13/15, and use that.
_CHANGES_THE_RESULT = re.compile(r"[.,/]?\d|\s*[-+*×÷−^=]| /")
_NAMES_AN_OPERATOR = re.compile(r"cdot|times|div|pm")  # after a backslash


class Masks:
    """Which tokens may come at each place in a trace. No mask allows the reply to end."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        pieces = vocabulary.pieces

        def where(test: Callable[[str], object]) -> Mask:
            return np.fromiter((bool(test(piece)) for piece in pieces), dtype=np.bool_, count=len(pieces))

        def only(tokens: Iterable[int]) -> Mask:
            mask = np.zeros(len(pieces), dtype=np.bool_)
            mask[list(tokens)] = True
            return mask

        self.unfinished = ~only(token for token in vocabulary.eos if token < len(pieces))
        self.body = self.unfinished & ~where(_NOT_IN_A_LINE.search)
        one_line = where(lambda piece: "\n" not in piece)
        closing = where(lambda piece: piece.lstrip().startswith("}"))

        self.blank_body = self.body & one_line
        self.after_result = self.body & ~where(_CHANGES_THE_RESULT.match)
        self.after_result_and_backslash = self.body & ~where(_NAMES_AN_OPERATOR.match)
        self.before_box = self.blank_body & where(lambda piece: piece.startswith("{") and "}" not in piece)
        self.empty_box = self.blank_body & ~closing
        self.box = self.body & (one_line | closing)

        # Keywords are spelt only as the tokenizer spells them: "The" + "n" would be text that the model never saw.
        following: defaultdict[str, set[int]] = defaultdict(set)
        for keyword in KEYWORDS:
            written = ""
            for token in vocabulary.encode(f"{keyword}:"):
                following[written].add(token)
                written += pieces[token]
        self.keyword = {written: only(tokens) for written, tokens in following.items()}
        """By the part of a keyword that the line has so far."""

        think = vocabulary.encode(THINK)
        self.first = self.keyword[""] | only(think if len(think) == 1 else ())  # only thinking models have the token
        self.after_thinking = self.keyword[""] | where(lambda piece: piece and not piece.strip("\n"))


@per_vocabulary
def masks_for(vocabulary: Vocabulary) -> Masks:
    return Masks(vocabulary)
