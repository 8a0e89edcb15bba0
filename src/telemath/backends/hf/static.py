"""Decodes a lone sequence in fixed buffers, so that a step can be compiled and replayed as a CUDA graph."""

import weakref
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from transformers import StaticCache

from telemath.backends.base import Run
from telemath.backends.hf.cache import KeyValues, tensors_of

SIZES = (1, 4, 12)
"""A step is padded to one of these numbers of tokens, since each is compiled apart."""
_LEAST_CAPACITY = 1024


class Slot:
    """Lends its buffers to one sequence at a time, at any width."""

    def __init__(self, config: Any) -> None:
        self._config, self._capacity = config, 0
        self._cache: Any = None
        self._owner: Callable[[], KeyValues | None] = lambda: None
        self._filled = 0

    def step(self, forward: Callable[..., Any], run: Run) -> Tensor:
        """The logits of all of the run's tokens."""
        cache, count = run.cache, len(run.tokens)
        size = next(size for size in SIZES if size >= count)
        if not cache.borrowed or len(cache) + size > self._capacity:
            self._lend(cache)
        if self._filled != len(cache):
            for layer in self._cache.layers:
                layer.cumulative_length.fill_(len(cache))
        rows = [[*run.tokens, *[0] * (size - count)], list(range(len(cache), len(cache) + size))]
        tokens, positions = (torch.tensor([row], device=cache.tensors[0].device) for row in rows)
        logits = forward(input_ids=tokens, position_ids=positions, cache=self._cache, use_cache=True).logits
        self._filled, cache.length = len(cache) + size, len(cache) + count
        return logits[0, :count]

    def _lend(self, cache: KeyValues) -> None:
        if owner := self._owner():
            owner.give_back()
        if len(cache) + SIZES[-1] > self._capacity:
            self._capacity = max(_LEAST_CAPACITY, 1 << (len(cache) + SIZES[-1]).bit_length())
            self._cache = StaticCache(self._config, self._capacity)
            for layer, keys, values in zip(self._cache.layers, cache.tensors[::2], cache.tensors[1::2], strict=True):
                layer.lazy_initialization(keys, values)
        buffers = tensors_of(self._cache)
        for buffer, tensor in zip(buffers, cache.tensors, strict=True):
            buffer[:, :, : len(cache)] = tensor[:, :, : len(cache)]
        cache.tensors, cache.borrowed = buffers, True
        self._owner, self._filled = weakref.ref(cache), -1
