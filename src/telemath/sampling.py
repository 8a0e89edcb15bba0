"""Sampling settings, shared by the command line, DSPy and LangChain."""

from pydantic import BaseModel, ConfigDict, Field


class Sampling(BaseModel):
    """How the next token is drawn. The default is greedy."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    temperature: float = Field(default=0.0, ge=0)
    top_p: float = Field(default=1.0, gt=0, le=1)
    top_k: int | None = Field(default=None, ge=1)
    repetition_penalty: float = Field(default=1.0, gt=0)
    """Divides positive logits, and multiplies negative ones, of tokens that are in the prompt or the reply."""
    seed: int | None = None
    """None draws a fresh seed for each request."""
