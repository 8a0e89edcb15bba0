"""One request as the generation loop sees it: tokens in, tokens out."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from telemath.policy import Policy, Token
from telemath.sampling import Sampling


@dataclass(slots=True, eq=False)
class Job:
    prompt: Sequence[int]
    width: int
    """For the prompt, and for the reply wherever no policy sets one."""
    max_tokens: int | None = None
    """Counts sampled and forced tokens. None, or more than fits, is the rest of the context."""
    sampling: Sampling = field(default_factory=Sampling)
    policies: Sequence[Policy] = ()
    speculate: bool = True
    built_in: int = 0
    """How many of the prompt's first tokens are our own text, and so may be kept on disk."""
    on_token: Callable[[Token], None] = lambda token: None
    """Called on the loop's thread for each token of the reply, after every policy has seen it."""
    cancelled: bool = False
    """Set from any thread to end the job at the next step, with the reason "cancelled"."""


@dataclass(frozen=True, slots=True)
class Outcome:
    tokens: list[int]
    """The reply, with its end-of-reply token if it has one."""
    widths: list[int]
    """One for each of `tokens`."""
    reason: str
    """"stop" at an end-of-reply token, "length", "cancelled", or the reason of a policy's `Stop`."""
    cached_tokens: int
    """Prompt tokens that came from the prefix cache."""
    probe_tokens: int
    """Tokens appended to, and decoded on, forks."""
    passes: int
    """Forward passes that predicted tokens of the reply; fewer than the tokens when drafts were accepted."""
