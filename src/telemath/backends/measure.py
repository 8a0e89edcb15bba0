"""Measures a checkpoint against its unquantized model, on the kernels that will run it."""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from telemath.backends.base import Run
from telemath.backends.cpu.backend import Decoder
from telemath.card import ErrorCard, WidthError


def log_softmax(logits: NDArray[np.float32]) -> NDArray[np.float32]:
    shifted = logits - logits.max(axis=-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True))


def divergence(expected: NDArray[np.float32], logits: NDArray[np.float32]) -> NDArray[np.float32]:
    """For each position, the KL divergence of `logits` from the logits that were `expected`."""
    reference = log_softmax(expected)
    return (np.exp(reference) * (reference - log_softmax(logits))).sum(axis=-1)


def measure_card(
    decoder: Decoder, sequences: Sequence[Sequence[int]], expected: Sequence[NDArray[np.float32]], widths: Iterable[int]
) -> ErrorCard:
    """`expected` holds the unquantized logits of each sequence's last tokens, which are the ones that count."""
    errors = {}
    for width in widths:
        kl, same = [], []
        for tokens, reference in zip(sequences, expected, strict=True):
            (logits,) = decoder.forward([Run(decoder.new_cache(), tokens, [width] * len(tokens), len(reference))])
            kl.append(divergence(reference, logits))
            same.append(reference.argmax(axis=-1) == logits.argmax(axis=-1))
        errors[width] = WidthError(kl=max(float(np.concatenate(kl).mean()), 0), top1=float(np.concatenate(same).mean()))
    return ErrorCard(tokens=sum(map(len, expected)), widths=errors)
