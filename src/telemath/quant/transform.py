"""The change of basis that makes a matrix easy to quantize: scale each input channel, then mix the channels.

Scaling spends precision on the channels whose activations are large. A Hadamard rotation then spreads what
outliers remain, in weights and activations alike, so that both look Gaussian within a group.
"""

import math
from dataclasses import dataclass
from functools import cache

import torch
from torch import Tensor
from torch.nn.functional import pad

from telemath.quant.format import padded

MAX_ROTATION = 512


@dataclass(frozen=True)
class Transform:
    scales: Tensor
    """[padded inputs]. Activations are multiplied by them, and weights divided."""
    rotation: int

    @classmethod
    def fit(cls, input_power: Tensor, weight_power: Tensor) -> "Transform":
        """From each channel's mean square activation and mean square weight. Minimizes the product of their sums."""
        floored = [power.clamp_min(power.median() * 1e-2 + 1e-20) for power in (input_power, weight_power)]
        scales = (floored[1].log() - floored[0].log()) / 4
        size = padded(len(scales))
        scales = pad(scales - scales.mean(), (0, size - len(scales))).exp()
        signs = torch.randint(2, (size,), generator=torch.Generator().manual_seed(0)) * 2 - 1
        return cls(scales * signs.to(scales.device), math.gcd(size, MAX_ROTATION))

    def weights(self, matrix: Tensor) -> Tensor:
        return self._rotate(self._pad(matrix) / self.scales)

    def inputs(self, rows: Tensor) -> Tensor:
        return self._rotate(self._pad(rows) * self.scales)

    def _pad(self, rows: Tensor) -> Tensor:
        return pad(rows, (0, len(self.scales) - rows.shape[1]))

    def _rotate(self, rows: Tensor) -> Tensor:
        """As a Kronecker product of two small matrices, which is far cheaper than one large one."""
        inner, outer = (hadamard(size).to(rows.device) for size in (32, self.rotation // 32))
        return (outer @ (rows.reshape(-1, 32) @ inner).reshape(-1, len(outer), 32)).reshape(rows.shape)


@cache
def hadamard(size: int) -> Tensor:
    if size == 1:
        return torch.ones(1, 1)
    return torch.kron(torch.tensor([[1.0, 1.0], [1.0, -1.0]]) / math.sqrt(2), hadamard(size // 2))
