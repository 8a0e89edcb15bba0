"""Draws tokens. The draw at a position depends on the seed and that position alone."""

import secrets
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from telemath.errors import TelemathError
from telemath.sampling import Sampling

_LIKELY = 256  # top-p first tries this many tokens, which nearly always hold enough mass to spare a full sort


def sample(
    logits: NDArray[np.float32],
    settings: Sampling,
    position: int,
    history: Iterable[int],
    masks: Iterable[NDArray[np.bool_]] = (),
) -> int:
    """Apply, in order: repetition penalty, masks, temperature, top-k, top-p. `settings` must be `seeded`."""
    if not np.isfinite(logits.max()):
        raise TelemathError("The model computed logits that are not finite")
    scores = logits.copy()
    if settings.repetition_penalty != 1:
        seen, penalty = np.fromiter(history, np.int64), settings.repetition_penalty
        seen = seen[seen < len(scores)]
        scores[seen] = np.where(logits[seen] > 0, logits[seen] / penalty, logits[seen] * penalty)
    for mask in masks:
        scores = np.where(mask[: len(scores)], scores[: len(mask)], -np.inf)
    best = int(scores.argmax())
    if scores[best] == -np.inf:
        raise TelemathError("The request's constraints allow no token here")
    if settings.temperature == 0:
        return best

    with np.errstate(over="ignore"):
        weights = np.exp((scores - scores[best]).astype(np.float64) / settings.temperature)
    tokens = _candidates(weights, settings)
    cumulative = weights[tokens].cumsum()
    draw = np.random.default_rng([(settings.seed or 0) % 2**64, position]).random()
    return int(tokens[np.searchsorted(cumulative, draw * cumulative[-1], side="right")])


def seeded(settings: Sampling) -> Sampling:
    return settings if settings.seed is not None else settings.model_copy(update={"seed": secrets.randbits(64)})


def _candidates(weights: NDArray[np.float64], settings: Sampling) -> NDArray[np.intp]:
    if settings.top_k is None and settings.top_p == 1:
        return np.arange(len(weights))
    tokens = _largest(weights, settings.top_k or _LIKELY)
    needed = settings.top_p * (weights[tokens] if settings.top_k else weights).sum()
    if weights[tokens].sum() < needed:
        tokens = _largest(weights, len(weights))
    return tokens[: np.searchsorted(weights[tokens].cumsum(), needed) + 1]


def _largest(weights: NDArray[np.float64], count: int) -> NDArray[np.intp]:
    """Largest first; of equal weights, the lower token first."""
    tokens = np.flatnonzero(weights >= np.partition(weights, -min(count, len(weights)))[-min(count, len(weights))])
    return tokens[np.argsort(-weights[tokens], kind="stable")][:count]
