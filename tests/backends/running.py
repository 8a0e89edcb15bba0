"""Shorthands for running a backend."""

import numpy as np

from telemath.backends.base import Run


def logits_of(backend, tokens, widths):
    """The logits at every position, from one call. `widths` is one width, or one for each token."""
    widths = [widths] * len(tokens) if isinstance(widths, int) else widths
    return backend.forward([Run(backend.new_cache(), tokens, widths, len(tokens))])[0]


def random_tokens(count, seed=0, below=256):
    return np.random.default_rng(seed).integers(below, size=count).tolist()
