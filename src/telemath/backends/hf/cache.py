"""One sequence's keys and values, as torch tensors."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad
from transformers import DynamicCache


class KeyValues:
    """A pass replaces the tensors and never writes to them, so forks share them. `static.Slot` is the exception."""

    def __init__(self) -> None:
        self.tensors: list[Tensor] = []  # each layer's keys, then its values: [1, head, at least `length`, size]
        self.length = 0
        self.borrowed = False
        """Whether the tensors are a slot's, which does write to them."""

    def __len__(self) -> int:
        return self.length

    def fork(self) -> KeyValues:
        other = KeyValues()
        other.tensors, other.length, other.borrowed = self.tensors, self.length, self.borrowed
        other.give_back()
        return other

    def trim(self, length: int) -> None:
        self.length = min(self.length, length)
        if not self.length:
            self.tensors, self.borrowed = [], False

    def give_back(self) -> None:
        if self.borrowed:
            self.tensors, self.borrowed = [tensor[:, :, : self.length].clone() for tensor in self.tensors], False


def tensors_of(cache: Any) -> list[Tensor]:
    """Those of a transformers cache, in the order of `KeyValues.tensors`."""
    return [each for layer in cache.layers for each in (layer.keys, layer.values)]


def gather(caches: Sequence[KeyValues]) -> DynamicCache:
    """One batch, padded on the left. It is made without the model's config, so sliding layers keep every token too."""
    batch, longest = DynamicCache(), max(caches, key=len)

    def stacked(index: int) -> Tensor:
        rows = [(each if each.length else longest).tensors[index][:, :, : each.length] for each in caches]
        return torch.cat([pad(row, (0, 0, len(longest) - row.shape[2], 0)) for row in rows]) if rows[1:] else rows[0]

    for layer in range(len(longest.tensors) // 2):
        batch.update(stacked(2 * layer), stacked(2 * layer + 1), layer)
    return batch


def scatter(batch: DynamicCache, caches: Sequence[KeyValues], counts: Sequence[int]) -> None:
    """Hand each sequence its row of the batch, which has grown by its count of tokens and then by padding."""
    tensors, past = tensors_of(batch), max(map(len, caches))
    for row, (cache, count) in enumerate(zip(caches, counts, strict=True)):
        views = [tensor[row : row + 1, :, past - cache.length : past + count] for tensor in tensors]
        cache.tensors = [view.clone() for view in views] if len(caches) > 1 else views  # a view keeps the batch alive
        cache.length, cache.borrowed = cache.length + count, False
