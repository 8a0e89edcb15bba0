"""Guesses the next token without the model, from what followed similar contexts before.

Each view of the context keeps counts of its followers, and a log-linear model, which goes on learning, weighs them.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from telemath.lang.arithmetic import result_after

NEAR = (0, 1, 2, 3, 5)
"""Lengths of the contexts that are looked up in a sequence's own recent text."""
FAR = (1, 2, 3, 5)
"""Lengths of those that are looked up in all text so far: once as tokens, and once as their shapes."""

_WEIGHTS = (
    -0.4, 0.03, 2.13, 0.06, 1.39, -0.01, 0.08, 0.17, -1.61, 0.19, 1.65, 0.19, 0.39, 0.07, 0.72, -0.11, 1.0, 0.31,
    -1.65, -0.18, -0.39, 0.04, 0.41, 0.27, 2.08, 0.09, 5.7, -2.96, -0.06, -0.14, -0.67,
)  # fmt: skip
"""Where learning starts: fitted to SmolLM2-1.7B's replies to 60 problems of GSM8K's training split."""
_RATE = 0.003
_LONGEST_LINE = 200  # characters that are read for arithmetic


class Context(NamedTuple):
    tokens: tuple[int, ...] = ()
    shapes: tuple[str, ...] = ()
    """The same with any words, any number and any operator alike, so that `Then: cost = 12 *` matches every sum."""
    line: str = ""
    result: tuple[int, ...] | None = None
    """After an equals sign, the tokens of the exact result that are still to come."""

    def near(self) -> list[object]:
        return [self.tokens[len(self.tokens) - order :] for order in NEAR]

    def far(self) -> list[object]:
        return [view[-order:] for view in (self.tokens, self.shapes) for order in FAR]


@dataclass(slots=True)
class _Followers:
    counts: dict[int, int]
    total: int
    commonest: int
    latest: int


class Table(dict[object, _Followers]):
    """What has followed each context."""

    def add(self, contexts: list[object], token: int) -> None:
        for context in contexts:
            if (seen := self.get(context)) is None:
                self[context] = _Followers({token: 1}, 1, token, token)
                continue
            seen.counts[token] = count = seen.counts.get(token, 0) + 1
            seen.total, seen.latest = seen.total + 1, token
            if count >= seen.counts[seen.commonest]:
                seen.commonest = token


class Guess(NamedTuple):
    candidates: list[int]
    features: NDArray[np.float64]
    chances: NDArray[np.float64]


class Guesser:
    def __init__(self, piece: Callable[[int], str], encode: Callable[[str], list[int]]) -> None:
        self._describe, self._encode = cache(lambda token: _describe(piece(token))), encode
        self._weights = np.array(_WEIGHTS)

    def after(self, context: Context, token: int, calculate: bool = True) -> Context:
        (text, shape), shapes = self._describe(token), context.shapes
        if shape not in ("word", "digits") or shapes[-1:] != (shape,):
            shapes = (*shapes, shape)[-FAR[-1] :]
        line = (context.line + text).rpartition("\n")[2][: _LONGEST_LINE + 1]
        result = context.result[1:] if context.result and context.result[0] == token else None
        if calculate and text.endswith("=") and len(line) <= _LONGEST_LINE and (value := result_after(line)):
            result = tuple(self._encode(" " * text.startswith(" ") + value))
        return Context((*context.tokens, token)[-NEAR[-1] :], shapes, line, result)

    def guess(self, context: Context, near: Table, far: Table) -> Guess:
        views = [*map(near.get, context.near()), *map(far.get, context.far())]
        expected = context.result[:1] if context.result else ()
        candidates = list({*expected, *(token for seen in views if seen for token in (seen.commonest, seen.latest))})
        rows = []
        for token in candidates:
            row: list[float] = []
            for seen in views:
                share = (seen.counts.get(token, 0) + 0.3) / (seen.total + 1) if seen else 0
                row += (share, math.log(share) if share else 0)
            shape = self._describe(token)[1]
            miscalculates = token not in expected and context.result is not None and shape == "digits"
            rows.append([*row, token in expected, miscalculates, shape == "digits", shape == "word", 1])
        features = np.array(rows, float).reshape(len(rows), len(self._weights))
        odds = np.exp(np.minimum(features @ self._weights, 30))  # against the token being none of the candidates
        return Guess(candidates, features, odds / (1 + odds.sum()))

    def learn(self, guess: Guess, token: int) -> None:
        self._weights += _RATE * (np.equal(guess.candidates, token) - guess.chances) @ guess.features


def _describe(text: str) -> tuple[str, str]:
    bare = text.strip(" ")
    if bare.replace("'", "").isalpha():
        return text, "word"
    return text, "digits" if bare.isdigit() else "+" if bare in ("-", "*", "/") else bare
