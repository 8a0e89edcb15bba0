"""The error card: how far a checkpoint is from its unquantized model, at each width."""

from pydantic import BaseModel, ConfigDict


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
