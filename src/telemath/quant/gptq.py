"""The calibrated method: GPTQ for every width at once.

GPTQ rounds one input's weights at a time, and moves the weights still to come so as to cancel the error on the
calibration data. Slicing one such solution fails, since finer planes then refine weights that were moved for a coarser
width. Here each width keeps its own moved weights, and each code is the best compromise between them.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext

import numpy as np
import torch
from torch import Tensor

from telemath.quant.convert import Recipe
from telemath.quant.format import BASE, GROUP
from telemath.quant.planes import uniform_level, values
from telemath.quant.rounding import Quantized, Rounding
from telemath.quant.transform import Transform

LEVELS = {
    2: uniform_level(2, 0.92),
    3: uniform_level(3),
    4: uniform_level(4),
    5: uniform_level(5),
    # The low digit reaches past its cell, to wherever the moved weight's original lies.
    6: uniform_level(6, radix=3),
    7: uniform_level(7, radix=5),
    8: uniform_level(8, radix=10),
}
HIGH_WEIGHTS = {2: 0.01, 3: 0.3, 4: 1.0}
"""How much each width's squared error counts in choosing a code's high digit."""
LOW_WEIGHTS = {5: 0.15, 6: 0.5, 7: 0.5, 8: 1.0}
"""The same for the low digit."""
DAMPING = 0.4
"""Added to the Hessian's diagonal, as a share of its mean. Far more than usual: widths that move apart conflict."""
CLIP = 0.96
"""A group's range, as a share of its largest weight. Searching it by group gains nothing once weights move."""
_BAND = 1024  # the Hessian is symmetric, so only the bands on and above its diagonal are summed
_ROWS = 1 << 24  # weights that are solved together, which bounds memory


class Gptq(Rounding):
    def __init__(self) -> None:
        super().__init__()
        self._upper: Tensor | None = None

    def watch(self, inputs: Tensor) -> None:
        super().watch(inputs)
        x = inputs[1:]
        if self._upper is None:
            self._upper = x.new_zeros(x.shape[1], x.shape[1])
        for start in range(0, x.shape[1], _BAND):
            self._upper[start : start + _BAND, start:].addmm_(x[:, start : start + _BAND].T, x[:, start:])

    def transform(self, weight_power: Tensor) -> Transform:
        assert self._upper is not None
        transform, upper, self._upper = super().transform(weight_power), self._upper.triu_(), None
        hessian = transform.inputs(transform.inputs(upper + upper.triu(1).T).T)
        hessian.diagonal().add_(DAMPING * hessian.diagonal().mean() + 1e-20)
        # The most active inputs go first, while there are many others left to absorb their error.
        self._order = hessian.diagonal().argsort(descending=True, stable=True)
        backwards = self._order.flip(0)
        factor = torch.linalg.cholesky(hessian[backwards][:, backwards]).flip(0, 1)
        self._feedback = (factor / factor.diagonal()).T  # [j, i]: how far the error of input i moves a later input j
        return transform

    def quantize(self, weights: Tensor, transform: Transform) -> Quantized:
        groups = transform.weights(weights).reshape(len(weights), -1, GROUP)
        rows = max(1, _ROWS // weights.shape[1])
        scales = groups.abs().amax(-1).clamp_min_(1e-30) * CLIP
        steps = (groups / scales[..., None]).flatten(1)
        codes = [self._solve(*some) for some in zip(steps.split(rows), scales.split(rows), strict=True)]
        return Quantized(torch.cat(codes), scales, LEVELS)

    def _solve(self, units: Tensor, scales: Tensor) -> Tensor:
        """Codes [outputs, inputs] for weights that are given in units of their group's scale."""
        scale = scales.T.contiguous()[self._order // GROUP]  # [input, output], like all that follows
        original = units.T[self._order].contiguous()
        codes = torch.empty_like(original, dtype=torch.uint8)
        search = _Search(units.device)
        # For inputs still to come, how far each width has moved the weights; for those done, each width's error.
        state = original.new_zeros(len(original), len(search.widths), len(units))

        def solve(start: int, stop: int) -> None:
            if stop - start == 1:
                code, rounded = search.nearest(torch.addcdiv(original[start], state[start], scale[start]))
                codes[start] = code
                torch.mul(original[start] - rounded, scale[start], out=state[start])
                return
            middle = (start + stop) // 2
            solve(start, middle)
            feedback = self._feedback[middle:stop, start:middle]
            with _rough_products() if stop - start > 128 else nullcontext():
                state[middle:stop].flatten(1).addmm_(feedback, state[start:middle].flatten(1))
            solve(middle, stop)

        solve(0, len(original))
        return codes[self._order.argsort()].T


class _Search:
    """Chooses a code a digit at a time, for the least weighted squared error against each width's own target."""

    def __init__(self, device: torch.device) -> None:
        self.widths = [*HIGH_WEIGHTS, *LOW_WEIGHTS]
        every_code = np.arange(256, dtype=np.uint8)
        self._values = torch.tensor(np.stack([values(every_code, LEVELS[w]) for w in self.widths]), device=device)
        self._split = len(HIGH_WEIGHTS)
        highs, lows = self._values[: self._split, ::16], self._values[self._split :, :16]
        self._high = _scorer(highs, HIGH_WEIGHTS)
        self._low = _scorer(lows - lows[:, :1], LOW_WEIGHTS)

    def nearest(self, targets: Tensor) -> tuple[Tensor, Tensor]:
        """For targets [width, output]: the codes [output], and their values [width, output]."""
        codes = self._high(targets[: self._split]) << BASE
        codes += self._low(targets[self._split :] - self._values[self._split :].index_select(1, codes))
        return codes, self._values.index_select(1, codes)


def _scorer(candidates: Tensor, weights: dict[int, float]) -> Callable[[Tensor], Tensor]:
    """The digit, of `candidates` [width, digit], that is nearest to targets. Expanding the square leaves a product."""
    weighted = candidates * candidates.new_tensor(list(weights.values()))[:, None]
    constant, slopes = (weighted * candidates).sum(0)[:, None], -2 * weighted.T
    digits = torch.arange(16.0, device=candidates.device)[:, None]

    def best(targets: Tensor) -> Tensor:
        costs = torch.addmm(constant, slopes, targets)
        return costs.eq_(costs.amin(0)).mul_(digits).amax(0).long()  # several times faster than argmin

    return best


@contextmanager
def _rough_products() -> Iterator[None]:
    """Multiply in bfloat16 where the hardware can, about three times as fast. Statistics need no more."""
    previous = torch.get_float32_matmul_precision()
    torch.set_float32_matmul_precision("medium")
    try:
        yield
    finally:
        torch.set_float32_matmul_precision(previous)


def _is_sensitive(matrix: str, depth: float) -> bool:
    """Where a plane removes the most error for its bytes: about twice as much as in the other matrices."""
    return matrix in ("v", "o", "down") or (matrix in ("gate", "up") and depth > 0.9)


RECIPE = Recipe("calibrated", Gptq, _rough_products, _is_sensitive)
