"""Guesses the next tokens from what followed the same few tokens before, in this sequence or in earlier replies.

A draft only ever saves time: the loop samples every token from the model, and keeps a draft's row of logits only if
it sampled that very draft.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence

ORDERS = (1, 2, 3, 4, 6)
"""Lengths of the contexts that are looked up."""
MAX_DRAFTS = 8
_MAX_CONTEXTS = 200_000
_Kind = tuple[bool, int, int, int]


class _Followers:
    """For each context: the token that most often followed it, by majority vote; its lead; and the times seen."""

    def __init__(self) -> None:
        self.votes: dict[tuple[int, ...], tuple[int, int, int]] = {}

    def add(self, tokens: Sequence[int], position: int) -> None:
        token = tokens[position]
        for order in ORDERS:
            if order <= position:
                context = tuple(tokens[position - order : position])
                leader, lead, seen = self.votes.get(context, (token, 0, 0))
                won = token == leader or lead <= 1
                self.votes[context] = (
                    token if won else leader,
                    lead + 1 if token == leader else max(lead - 1, 1),
                    seen + 1,
                )


class Experience:
    """Shared by all sequences: earlier replies, and how often each kind of guess has been right."""

    def __init__(self) -> None:
        self.replies = _Followers()
        self._record: defaultdict[_Kind, list[float]] = defaultdict(lambda: [0.0, 0.0])

    def chance(self, kind: _Kind) -> float:
        right, tried = self._record[kind]
        prior = kind[1] / (kind[1] + 2)
        return (right + 2 * prior) / (tried + 2)

    def score(self, kind: _Kind, right: bool) -> None:
        record = self._record[kind]
        record[:] = record[0] * 0.995 + right, record[1] * 0.995 + 1

    def remember(self, tokens: Sequence[int], start: int) -> None:
        if len(self.replies.votes) > _MAX_CONTEXTS:
            self.replies = _Followers()
        for position in range(start, len(tokens)):
            self.replies.add(tokens, position)


class Drafter:
    """For one sequence."""

    def __init__(self, experience: Experience, prompt_length: int) -> None:
        self._experience, self._prompt_length = experience, prompt_length
        self._own, self._seen = _Followers(), 0

    def draft(self, tokens: list[int], most: int) -> list[tuple[int, float]]:
        """Likely next tokens, each with the chance that it and all before it are right."""
        for position in range(self._seen, len(tokens)):
            if position >= self._prompt_length:
                for token, kind in self._guesses(tokens[max(position - ORDERS[-1], 0) : position]):
                    self._experience.score(kind, token == tokens[position])
            self._own.add(tokens, position)
        self._seen = len(tokens)

        drafts: list[tuple[int, float]] = []
        context, chance = tokens[-ORDERS[-1] :], 1.0
        while len(drafts) < min(most, MAX_DRAFTS) and chance > 0.05 and (guesses := list(self._guesses(context))):
            token, kind = max(guesses, key=lambda guess: self._experience.chance(guess[1]))
            chance *= self._experience.chance(kind)
            drafts.append((token, chance))
            context.append(token)
        return drafts

    def _guesses(self, context: list[int]) -> Iterator[tuple[int, _Kind]]:
        """From each source, the guess of its longest known context."""
        for own, followers in ((True, self._own), (False, self._experience.replies)):
            for order in reversed(ORDERS):
                if order <= len(context) and (vote := followers.votes.get(tuple(context[-order:]))):
                    token, lead, seen = vote
                    yield token, (own, order, min(seen, 3), 3 * lead // seen)
                    break


class PassTimes:
    """Fits seconds = fixed + slope * rows to recent passes, so that drafting backs off wherever rows cost more."""

    def __init__(self) -> None:
        self._rows, self._seconds, self._variance, self._covariance = 1.0, 0.0, 0.0, 0.0

    def add(self, rows: int, seconds: float) -> None:
        rate = 0.03 if self._seconds else 1.0
        more_rows, more_seconds = rows - self._rows, seconds - self._seconds
        self._rows += rate * more_rows
        self._seconds += rate * more_seconds
        self._variance = (1 - rate) * (self._variance + rate * more_rows**2)
        self._covariance = (1 - rate) * (self._covariance + rate * more_rows * more_seconds)

    def worthwhile(self, chances: Sequence[float], sequences: int, rows: int) -> float:
        """The least of `chances` whose draft still adds to the tokens a second of a pass that has `rows` already."""
        overhead = 6.0  # the fixed cost, in rows, until passes have been timed
        if self._seconds:
            slope = (self._covariance + 0.3 * self._seconds / (overhead + self._rows)) / (self._variance + 0.3)
            overhead = min(max(self._seconds / slope - self._rows, 0.0), 20.0) if slope > 0 else 20.0
        tokens, cost, least = float(sequences), overhead + rows, 2.0
        for chance in sorted(chances, reverse=True):
            if chance <= tokens / cost:
                break
            tokens, cost, least = tokens + chance, cost + 1, chance
        return least
