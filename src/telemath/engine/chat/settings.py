"""Every setting of a reply, defined once for the command line, DSPy and LangChain."""

import os
from collections.abc import Mapping
from difflib import get_close_matches
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, ValidationError, field_validator, model_validator

from telemath.errors import InputError
from telemath.sampling import Sampling
from telemath.tsar.settings import EarlyExit, Precision

_Name = Annotated[
    str, Field(min_length=1), BeforeValidator(lambda name: os.fspath(name) if isinstance(name, os.PathLike) else name)
]
ModelName = _Name | dict[int, _Name]

_HOSTED_NAMES = {
    "model_name": "model",
    "max_completion_tokens": "max_tokens",
    "stop_sequences": "stop",
    "request_timeout": "timeout",
}
_PENALTIES = ("frequency_penalty", "presence_penalty")


def from_hosted(options: Mapping[str, Any]) -> dict[str, Any]:
    """Options written for a hosted model, under our names, and without the penalties that are turned off."""
    return {_HOSTED_NAMES.get(name, name): value for name, value in options.items() if value or name not in _PENALTIES}


class Settings(Sampling):
    """How a reply is generated. `None` leaves a setting at its default, except that it turns `early_exit` off."""

    precision: Precision = "auto"
    early_exit: EarlyExit = "auto"
    speculate: bool = True
    checked: bool | Literal["reasoning"] = False
    """Keyword lines with exact arithmetic. The reply ends after the Answer line, or with "reasoning" goes on freely."""
    think: bool = True
    """False asks a thinking model to answer at once."""
    max_tokens: int | None = Field(default=None, ge=1)
    """Counts reasoning too. The default is the rest of the context."""
    stop: tuple[Annotated[str, Field(min_length=1)], ...] = ()
    """Strings that end the answer and are left out of it. They do not apply to reasoning, tool calls or JSON."""
    logprobs: bool = False
    top_logprobs: int = Field(default=0, ge=0, le=20)
    """How many of the likeliest tokens to report at each position. Implies `logprobs`."""
    timeout: float | None = Field(default=None, gt=0)
    """Seconds from submission to the last token. Loading the model does not count."""

    def __init__(self, **values: Any) -> None:
        try:
            super().__init__(**values)
        except ValidationError as error:
            raise InputError(_explain(error, list(type(self).model_fields))) from None

    @model_validator(mode="before")
    @classmethod
    def _none_is_default(cls, values: Any) -> Any:
        if not isinstance(values, dict):
            return values
        return {name: value for name, value in values.items() if value is not None or name == "early_exit"}

    @field_validator("stop", mode="before")
    @classmethod
    def _one_stop(cls, stop: Any) -> Any:
        return (stop,) if isinstance(stop, str) else stop

    @property
    def repeatable(self) -> bool:
        """Whether the same request gets the same reply. One that does not must never come from a cache."""
        return self.temperature == 0 or self.seed is not None

    def for_sample(self, index: int) -> Self:
        """The settings for one of several samples of a prompt. Seeds count up, as they do in DSPy."""
        return self if self.seed is None else self.model_copy(update={"seed": self.seed + index})


def _explain(error: ValidationError, known: list[str]) -> str:
    """One sentence for each setting at fault, however many of a union's members refused it."""
    reasons: dict[str, list[str]] = {}
    for fault in error.errors():
        name, *inner = fault["loc"] or ("settings",)
        if fault["type"] == "extra_forbidden" and not inner:
            hint = "".join(f" Did you mean {match}?" for match in get_close_matches(str(name), known, n=1, cutoff=0.75))
            reasons[f"Unknown or unsupported setting {name}.{hint}"] = []
        else:
            field = f"{inner[-1]}: " if len(inner) > 1 else ""
            reason = fault["msg"].removeprefix("Value error, ").removesuffix(".")
            reasons.setdefault(f"Invalid {name}: ", []).append(field + reason)
    return " ".join(head + "; ".join(dict.fromkeys(rest)) + "." * bool(rest) for head, rest in reasons.items())
