"""The error card: how far a checkpoint is from its unquantized model, at each width."""

from pydantic import BaseModel, ConfigDict

SAFE_KL, FLOOR_KL = 0.02, 0.06
"""The default budgets: for everything that is not reasoning, and for routine reasoning. See evals/README.md."""


class WidthError(BaseModel):
    """Means over the measured tokens."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    kl: float
    """KL divergence from the unquantized model's next-token distribution, in nats."""
    top1: float
    """Share of tokens at which both models rank the same token first."""


class ErrorCard(BaseModel):
    """Measured by running the checkpoint on text that its calibration did not see."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    tokens: int
    widths: dict[int, WidthError]

    def narrowest(self, budget: float) -> int:
        """The narrowest width from which on every KL is within `budget`; the widest if there is none."""
        chosen = max(self.widths)
        for width in sorted(self.widths, reverse=True):
            if self.widths[width].kl > budget:
                break
            chosen = width
        return chosen

    @property
    def safe(self) -> int:
        return self.narrowest(SAFE_KL)

    @property
    def floor(self) -> int:
        return self.narrowest(FLOOR_KL)


class LadderCard(ErrorCard):
    """Measured against the widest rung, since the unquantized model is not at hand."""

    @property
    def safe(self) -> int:
        return max(self.widths)

    @property
    def floor(self) -> int:
        """The user chose the rungs, so one of 4 bits or more is used as given. A narrower one must earn its place."""
        return min([self.narrowest(FLOOR_KL), *(width for width in self.widths if width >= 4)])
