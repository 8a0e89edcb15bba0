"""Settings for precision and early exit, shared by the command line, DSPy and LangChain.

Use `Precision` and `EarlyExit` as the types of pydantic fields. Each takes a preset's name, a settings object, or that
object as a dict or as JSON, or the path of a file from `telemath calibrate`. A preset is its class with the default
values, and its name is the class's `kind`.
"""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Final, Literal, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, NonNegativeFloat, NonNegativeInt, PositiveInt

from telemath.errors import InputError
from telemath.tsar.phases import Phase

Share = Annotated[float, Field(ge=0, le=1)]
Width = Annotated[int, Field(ge=1, le=32)]


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class PerPhase(Settings):
    PD: float
    PF: float
    SC: float
    SV: float
    CF: float

    def __getitem__(self, phase: Phase) -> float:
        return getattr(self, phase)


class Confidence(Settings):
    """Eq. 7: C = omega1 * quality[phase] + omega2 * (h_base - H) / h_base."""

    omega1: Share = 0.3
    omega2: Share = 0.7
    quality: PerPhase = PerPhase(PD=0.9, PF=0.7, SC=0.8, SV=0.6, CF=0.9)
    h_base: float | None = Field(default=None, gt=0)
    """In nats. None is the entropy of an even choice among the transition words."""


class AutoPrecision(Settings):
    """Eq. 5 on a scale from 0, the floor, to 1, the safe width. Both come from the checkpoint's error card."""

    kind: Literal["auto"] = "auto"
    safe_kl: NonNegativeFloat | None = None
    """The KL budget for the prompt and for everything that is not reasoning. None takes `ErrorCard.safe`."""
    floor_kl: NonNegativeFloat | None = None
    """The KL budget for routine reasoning. None takes `ErrorCard.floor`."""
    base: PerPhase = PerPhase(PD=-0.7, PF=0.5, SC=-0.7, SV=-0.2, CF=-0.7)
    alpha: NonNegativeFloat = 0.25
    beta: NonNegativeFloat = 2.0
    expected_thoughts: PositiveInt = 20
    confidence: Confidence = Confidence()


class PaperPrecision(Settings):
    """Eq. 5 in bits, as Algorithm 1 applies it: the width only falls, and only when confidence reaches `tau_p`."""

    kind: Literal["paper"] = "paper"
    start: Width = 4
    floor: Width = 2
    base: PerPhase = PerPhase(PD=4, PF=4, SC=3.5, SV=3.5, CF=3)
    alpha: NonNegativeFloat = 1.0
    beta: NonNegativeFloat = 1.0
    gamma: NonNegativeFloat = 0.25
    """Bits taken off for a phase that all thoughts so far were in."""
    tau_p: Share = 0.6
    expected_thoughts: PositiveInt = 20
    confidence: Confidence = Confidence()


class PmpdPrecision(Settings):
    """Progressive mixed-precision decoding: `high` for the prompt and the first `switch_after` tokens, then `low`."""

    kind: Literal["pmpd"] = "pmpd"
    high: Width = 4
    low: Width = 3
    switch_after: PositiveInt = 256


class PhasePrecision(Settings):
    """A fixed width for each phase that is named, and `other` for all the rest, the prompt included."""

    kind: Literal["phases"] = "phases"
    widths: dict[Phase, Width] = {}
    other: Width = 8


class AutoExit(Settings):
    """Confidence decides when to probe for an answer, and the probes decide whether thinking stops."""

    kind: Literal["auto"] = "auto"
    tau_probe: Share = 0.6
    """The confidence from which a transition is worth a probe."""
    gap: NonNegativeInt = 128
    """Tokens of thinking before the first probe, and between two probes."""
    probe_tokens: PositiveInt = 20
    threshold: Share = 0.95
    """The mean probability that the probed answer must exceed."""
    agreement: PositiveInt = 2
    """How many probes in a row must give that same answer."""
    reserve: NonNegativeInt = 1024
    """Tokens kept for the answer when thinking runs long; at most a third of `max_tokens`."""
    confidence: Confidence = Confidence()


class PaperExit(Settings):
    """Eq. 8, with the stability and phase-completion gates of Algorithm 1."""

    kind: Literal["paper"] = "paper"
    tau_e: Share = 0.75
    t_min: NonNegativeInt = 1
    window: PositiveInt = 3
    spread: NonNegativeFloat = 0.35
    """Reasoning is stable when the certainty at the last `window` sentence starts lies in a range this wide."""
    phrase: Literal["finished", "final answer"] = "finished"
    confidence: Confidence = Confidence()


class DeerExit(Settings):
    """DEER: probe for an answer at every "Wait", and stop thinking at the first that is probable enough."""

    kind: Literal["deer"] = "deer"
    probe_tokens: PositiveInt = 20
    threshold: Share = 0.95


class S1Exit(Settings):
    """The upper limit of s1's budget forcing: thinking ends after `budget` tokens."""

    kind: Literal["s1"] = "s1"
    budget: PositiveInt = 2048


class NoThinkingExit(Settings):
    """NoThinking: the think block is closed as soon as it opens."""

    kind: Literal["nothinking"] = "nothinking"


PrecisionSettings = AutoPrecision | PaperPrecision | PmpdPrecision | PhasePrecision
ExitSettings = AutoExit | PaperExit | DeerExit | S1Exit | NoThinkingExit

_PRECISIONS: dict[str, type[PrecisionSettings]] = {
    "auto": AutoPrecision,
    "paper": PaperPrecision,
    "pmpd": PmpdPrecision,
    "phases": PhasePrecision,
}
_EXITS: dict[str, type[ExitSettings]] = {
    "auto": AutoExit,
    "paper": PaperExit,
    "deer": DeerExit,
    "s1": S1Exit,
    "nothinking": NoThinkingExit,
}

S = TypeVar("S", bound=Settings)

SAVED_FORMAT: Final = "telemath-calibration-1"


def read_saved(path: str | os.PathLike[str]) -> dict[str, Any]:
    """The content of a file that `telemath calibrate` wrote."""
    try:
        saved = json.loads(Path(path).expanduser().read_bytes())
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON: {error}") from None
    if not isinstance(saved, dict) or saved.get("format") != SAVED_FORMAT:
        raise InputError(f'{path} is no calibration that this release reads: "format" must be "{SAVED_FORMAT}"')
    if missing := [field for field in ("precision", "early_exit") if not isinstance(saved.get(field), dict)]:
        raise InputError(f"{path} has no settings under {missing[0]!r}")
    return saved


def _choose(value: object, presets: Mapping[str, type[S]], field: str, otherwise: str) -> str | S:
    """A preset's name or a settings object, from whichever form `value` has."""
    if isinstance(value, str) and value.lstrip().startswith("{"):
        try:
            value = json.loads(value)
        except (ValueError, RecursionError) as error:
            raise InputError(f"{field} is not valid JSON: {error}") from None
    elif isinstance(value, os.PathLike) or (isinstance(value, str) and value.lower().endswith(".json")):
        value = read_saved(value)[field]
    for name, preset in presets.items():
        if isinstance(value, preset):
            return value
        if isinstance(value, str) and value.strip().lower() == name:
            return name
        if isinstance(value, Mapping) and value.get("kind", "auto") == name:
            return preset.model_validate(value)
    names = ", ".join(f'"{name}"' for name in presets)
    raise InputError(f"Unknown {field} {value!r}. Use {names}, {otherwise}, a settings object, or a .json file.")


def _precision(value: object) -> str | int | PrecisionSettings:
    if isinstance(value, str) and value.strip().isdecimal():
        value = int(value)
    if isinstance(value, int) and not isinstance(value, bool) and value > 0:
        return value
    return _choose(value, _PRECISIONS, "precision", "a width in bits")


def _early_exit(value: object) -> str | ExitSettings | None:
    if value is None or (isinstance(value, str) and value.strip().lower() == "none"):
        return None
    return _choose(value, _EXITS, "early_exit", "None")


Precision = Annotated[Literal["auto", "paper", "pmpd", "phases"] | int | PrecisionSettings, BeforeValidator(_precision)]
EarlyExit = Annotated[
    Literal["auto", "paper", "deer", "s1", "nothinking"] | ExitSettings | None, BeforeValidator(_early_exit)
]


def resolve_precision(value: object) -> int | PrecisionSettings:
    """The fixed width or the settings that a `Precision` stands for."""
    chosen = _precision(value)
    return _PRECISIONS[chosen]() if isinstance(chosen, str) else chosen


def resolve_early_exit(value: object) -> ExitSettings | None:
    """The settings that an `EarlyExit` stands for."""
    chosen = _early_exit(value)
    return _EXITS[chosen]() if isinstance(chosen, str) else chosen
