"""What a calibration found, and its file."""

import os
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from telemath.errors import InputError, first_problem
from telemath.tsar.settings import SAVED_FORMAT, AutoExit, AutoPrecision, read_saved


class Trial(BaseModel):
    """One run over the problems. Losses are shares of all problems, against the reference."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    precision: AutoPrecision
    early_exit: AutoExit
    safe: int
    floor: int
    """The widths that `precision` stands for on this checkpoint."""
    accuracy: float
    loss: float
    loss_bound: float
    """The one-sided 95% upper bound for the loss on other problems of this kind."""
    mean_tokens: float
    """Output and probe tokens for each problem."""
    mean_bits: float
    passed: bool

    @property
    def cost(self) -> float:
        return self.mean_tokens * self.mean_bits


class Calibration(BaseModel):
    """`local_lm(model, **calibration.settings)` and `ChatTSAR(model=model, **calibration.settings)` apply it."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    format: Literal["telemath-calibration-1"] = SAVED_FORMAT
    precision: AutoPrecision
    early_exit: AutoExit
    model: str
    style: str
    n: int
    max_loss: float
    strict: bool
    chosen: int
    """The index of the trial that `precision` and `early_exit` come from."""
    trials: list[Trial]
    """In the order in which they ran. The first is the reference."""

    @property
    def settings(self) -> dict[str, Any]:
        return {"precision": self.precision, "early_exit": self.early_exit}

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        try:
            return cls.model_validate(read_saved(path))
        except ValidationError as error:
            raise InputError(f"{path}: {first_problem(error)}") from None

    def save(self, path: str | os.PathLike[str]) -> None:
        from telemath.quant.store import write_atomically

        write_atomically(Path(path), f"{self.model_dump_json(indent=2)}\n".encode())
