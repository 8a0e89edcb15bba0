"""Measures a checkpoint against its unquantized model, on the kernels that will run it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from telemath.backends.base import Run, Runnable
from telemath.card import ErrorCard, WidthError
from telemath.quant import texts


@dataclass(frozen=True)
class Text:
    """Token sequences to calibrate on, and others to measure the error card on."""

    calibration: list[list[int]]
    held_out: list[list[int]]
    leads: list[int]
    """For each held-out sequence, how many of its first tokens are a prompt, which the card does not count."""


def shipped_text(tokenizer: Any) -> Text:
    """The short conversations that we wrote."""
    chats = texts.shipped("instant")
    calibration, held_out = (
        [texts.tokenize(tokenizer, chat) for chat in chats[use]] for use in ("calibration", "held_out")
    )
    leads = [len(texts.tokenize(tokenizer, chat[:-1])) for chat in chats["held_out"]]
    return Text(calibration, held_out, leads)


def log_softmax(logits: NDArray[np.float32]) -> NDArray[np.float32]:
    shifted = logits - logits.max(axis=-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True))


def divergence(expected: NDArray[np.float32], logits: NDArray[np.float32]) -> NDArray[np.float32]:
    """For each position, the KL divergence of `logits` from the logits that were `expected`."""
    reference = log_softmax(expected)
    return (np.exp(reference) * (reference - log_softmax(logits))).sum(axis=-1)


def measure_card(
    decoder: Runnable,
    sequences: Sequence[Sequence[int]],
    expected: Sequence[NDArray[np.float32]],
    widths: Iterable[int],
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
