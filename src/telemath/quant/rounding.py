"""The instant method: round each weight to 8 bits, whose leading bits are its rounding at every other width."""

from dataclasses import dataclass

import torch
from torch import Tensor

from telemath.quant.format import GROUP, PLANES, Level
from telemath.quant.planes import uniform_level
from telemath.quant.transform import Transform


@dataclass(frozen=True)
class Quantized:
    codes: Tensor
    """[outputs, inputs] uint8"""
    scales: Tensor
    """[outputs, groups]"""
    levels: dict[int, Level]
    """By the number of planes."""


class Rounding:
    """Quantizes the matrices that share one input, after seeing samples of that input."""

    def __init__(self) -> None:
        self._power: Tensor | float = 0.0

    def watch(self, inputs: Tensor) -> None:
        """Take in one sequence. Its first token has huge activations, but runs at 8 bits: 1/256 of the error of 4."""
        self._power += inputs[1:].square().sum(0) + inputs[0].square() / 256

    def transform(self, weight_power: Tensor) -> Transform:
        return Transform.fit(torch.as_tensor(self._power), weight_power)

    def quantize(self, weights: Tensor, transform: Transform) -> Quantized:
        groups = transform.weights(weights).reshape(len(weights), -1, GROUP)
        scales = groups.abs().amax(-1, keepdim=True).clamp_min_(1e-30)
        codes = groups.mul_(128 / scales).add_(128).clamp_(0, 255).to(torch.uint8)
        levels = {planes: uniform_level(planes) for planes in range(2, PLANES + 1)}
        return Quantized(codes.flatten(1), scales[..., 0], levels)
