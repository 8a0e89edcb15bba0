"""Drafts tokens ahead of the model, as many as pay for their rows.

A draft only ever saves time: the loop samples every token from the model, and keeps a draft's row of logits only if
it accepted that very draft.
"""

import math
from collections.abc import Sequence

from telemath.engine.guessing import Context, Guess, Guesser, Table
from telemath.engine.vocabulary import Vocabulary

MAX_DRAFTS = 10
_NEAR_TOKENS = 96  # of the prompt's end, which is usually the question
_MAX_CONTEXTS = 60_000  # in a table, which is then emptied; about 25 MB


class Experience:
    """What all sequences share."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self.guesser = Guesser(lambda token: vocabulary.decoder()(token), vocabulary.encode)
        self.far = Table()


class Drafter:
    """For one sequence. It reads nothing until it is asked for drafts, so a large batch pays nothing for it."""

    def __init__(self, experience: Experience, prompt_length: int, cached_tokens: int) -> None:
        self._guesser, self._far, self._near = experience.guesser, experience.far, Table()
        self._prompt_length, self._near_start = prompt_length, max(prompt_length - _NEAR_TOKENS, 0)
        self._far_start = cached_tokens if self._far else 0  # what was cached has been read before
        self._read, self._context = min(self._far_start, self._near_start), Context()
        self._guesses: list[tuple[Context, Guess]] = []

    def draft(self, tokens: Sequence[int], most: int, least_chance: float) -> list[tuple[int, float]]:
        """Likely next tokens, each with the chance that it and all before it are right."""
        self._catch_up(tokens)
        drafts: list[tuple[int, float]] = []
        context, chance = self._context, 1.0
        while len(drafts) < min(most, MAX_DRAFTS):
            guess = self._guesser.guess(context, self._near, self._far)
            self._guesses.append((context, guess))
            chance *= guess.chances.max(initial=0)
            if chance <= least_chance:
                break
            drafts.append((guess.candidates[guess.chances.argmax()], chance))
            context = self._guesser.after(context, drafts[-1][0])
        return drafts

    def finish(self, tokens: Sequence[int]) -> None:
        """Learn how the reply ended."""
        if self._guesses:
            self._catch_up(tokens)

    def _catch_up(self, tokens: Sequence[int]) -> None:
        guesses = dict(self._guesses)
        for position in range(self._read, len(tokens)):
            token, context = tokens[position], self._context
            if guess := guesses.pop(context, None):
                self._guesser.learn(guess, token)
            for table, contexts, start in (
                (self._near, context.near, self._near_start),
                (self._far, context.far, self._far_start),
            ):
                if len(table) > _MAX_CONTEXTS:
                    table.clear()
                if position >= start:
                    table.add(contexts(), token)
            self._context = self._guesser.after(context, token, calculate=position >= self._prompt_length)
        self._read, self._guesses = len(tokens), []


class Pace:
    """What a pass costs and yields, so that drafting backs off wherever it loses.

    Rows are nearly free while a pass waits for memory, and cost their full price once it does not. So recent passes
    are fitted to seconds = price * hypot(free rows, rows), which is a straight line in the squares.
    """

    def __init__(self) -> None:
        self._x, self._y, self._xx, self._xy = 0.0, 0.0, 0.0, 0.0  # means and covariances of the squares
        self._free = 4.0
        self._yield = 1.5  # tokens that a sequence gains in a pass

    def add(self, rows: int, seconds: float) -> None:
        x, y, rate = rows**2, seconds**2, 0.02 if self._y else 1.0
        if self._y:  # a pass that the system held up says little
            y = min(y, 2 * self._y * (self._free**2 + x) / (self._free**2 + self._x))
        dx, dy = x - self._x, y - self._y
        self._x, self._y = self._x + rate * dx, self._y + rate * dy
        self._xx, self._xy = (1 - rate) * (self._xx + rate * dx * dx), (1 - rate) * (self._xy + rate * dx * dy)
        # Where row counts hardly vary, or are all large, they say nothing new, and the last estimate stands.
        prior = 10 + self._x**2 / 4
        slope = (self._xy + prior * self._y / (self._free**2 + self._x)) / (self._xx + prior)
        self._free = math.sqrt(min(max(self._y / slope - self._x, 1), 100)) if slope > 0 else 10.0

    def least_chance(self, sequences: int, rows: int) -> float:
        """The chance from which one more draft, in a pass of `rows`, gains more tokens than its time would."""
        return sequences * self._yield * (math.hypot(self._free, rows + 1) / math.hypot(self._free, rows) - 1)

    def choose(self, chances: Sequence[float], sequences: int, rows: int) -> float:
        """The least of `chances` that is worth its row; more than 1 if none is."""
        least, expected = 2.0, float(sequences)
        for extra, chance in enumerate(sorted(chances, reverse=True)):
            if chance <= self.least_chance(sequences, rows + extra):
                break
            least, expected = chance, expected + chance
        self._yield += 0.05 * (expected / sequences - self._yield)
        return least
