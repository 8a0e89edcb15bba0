"""How anything steers generation: TSAR, its baselines, grammars and stop strings are all policies.

A policy belongs to one request. It sees each accepted token once and in order, so it never rolls back.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray


class Vocabulary(Protocol):
    """What a policy may know of the tokenizer."""

    @property
    def eos(self) -> frozenset[int]:
        """Tokens that end a reply."""

    @property
    def pieces(self) -> Sequence[str]:
        """The text that each token adds in the middle of a reply; U+FFFD stands for part of a character."""

    def encode(self, text: str) -> list[int]:
        """Tokens that continue a reply with exactly `text`."""


@dataclass(frozen=True, slots=True)
class Token:
    """One accepted token of a reply."""

    id: int
    text: str
    """The characters that this token completes: empty inside a character, and for an end-of-reply token."""
    width: int
    """The width of the pass that predicted it, or that was in force when it was forced."""
    logprobs: Callable[[], NDArray[np.float32]] | None = field(default=None, repr=False, compare=False)
    """Computes the model's log-probabilities [vocabulary] at this position, before masks and sampling settings.

    None for a forced token. It holds a row of logits alive, so keep what you read from it and not the token.
    """

    @property
    def forced(self) -> bool:
        return self.logprobs is None


@dataclass(frozen=True, slots=True)
class Force:
    """Append these tokens to the reply, after any that are already waiting. Every policy then sees them."""

    tokens: Sequence[int]


@dataclass(frozen=True, slots=True)
class Probe:
    """On a fork, append `tokens` and decode greedily; the reply waits, and `Policy.probed` gets the result."""

    tokens: Sequence[int]
    max_tokens: int
    until: Callable[[str], bool] = lambda text: False
    """Ends the probe once it is true of the text decoded so far."""


@dataclass(frozen=True, slots=True)
class Stop:
    """End the reply after this token."""

    reason: str = "stop"


Action = Force | Probe | Stop


class Policy:
    """Override what you need.

    Of several policies on one request, all masks apply, and the first that has a width sets it. When several act
    on one token, a `Stop` wins, and otherwise the first does: trust the tokens you see, not the ones you asked for.
    A `Probe` asked for while forced tokens are waiting is dropped.
    """

    width: int | None = None
    """The width of the pass that predicts the next token. Read after `start` and after every token."""

    def start(self) -> Force | None:
        """Called once, before the first token."""
        return None

    def allowed(self) -> NDArray[np.bool_] | None:
        """Which tokens may be sampled next, or None for any. Ids past the end of the mask are not allowed."""
        return None

    def accept(self, token: Token) -> Action | None:
        """See a token that is now part of the reply, sampled or forced; the end-of-reply token too."""
        return None

    def probed(self, tokens: Sequence[Token]) -> Force | Stop | None:
        """See what the model wrote in the probe that this policy asked for."""
        return None
