"""One sequence's keys and values, as torch tensors."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad
from transformers import DynamicCache


class KeyValues:
    """A pass replaces the tensors and never writes to them, so forks share them."""

    def __init__(self) -> None:
        self.tensors: list[Tensor] = []  # each layer's keys, then its values: [1, head, at least `length`, size]
        self.length = 0

    def __len__(self) -> int:
        return self.length

    def fork(self) -> KeyValues:
        other = KeyValues()
        other.tensors, other.length = self.tensors, self.length
        return other

    def trim(self, length: int) -> None:
        self.length = min(self.length, length)
        if not self.length:
            self.tensors = []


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
    layers: list[Any] = batch.layers
    tensors, past = [each for layer in layers for each in (layer.keys, layer.values)], max(map(len, caches))
    for row, (cache, count) in enumerate(zip(caches, counts, strict=True)):
        views = [tensor[row : row + 1, :, past - cache.length : past + count] for tensor in tensors]
        cache.tensors = [view.clone() for view in views] if len(caches) > 1 else views  # a view keeps the batch alive
        cache.length += count
