"""What a checkpoint's manifest holds. docs/checkpoints.md describes the format in full."""

from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field, PositiveInt, field_validator, model_validator

from telemath.card import ErrorCard

VERSION = 1
MANIFEST = "telemath.json"
UNFINISHED = "unfinished.json"
"""Marks a folder that a command is still filling, and says what with."""
ENDS = "ends.safetensors"
"""The file with the embeddings, the rotary frequencies and the output head."""

TILE = 16
"""Output rows that are stored, and multiplied, together."""
UNIT = 32
"""Inputs in each 64 bytes of a tile's plane."""
GROUP = 64
"""Inputs that share a scale in the checkpoints that we write."""
PLANES = 8
BASE = 4
"""Planes in a code's high digit; any further planes are its low digit."""
HEAD_PLANES = 6
"""The fewest planes that the output head reads."""

LAYER = {"attention": ("q", "k", "v"), "attended": ("o",), "mlp": ("gate", "up"), "activated": ("down",)}
"""Each input vector of a decoder layer, with the matrices that multiply it."""
HEAD = {"final": ("head",)}


def padded(size: int, multiple: int = GROUP) -> int:
    return -(-size // multiple) * multiple


def layer_file(index: int) -> str:
    return f"layer-{index:03}.safetensors"


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Level(_Record):
    """How a matrix is read at one width: weight = scale * step * (radix * high + low - center) + offset."""

    planes: int = Field(ge=1, le=PLANES)
    radix: PositiveInt
    step: float
    center: float

    @model_validator(mode="after")
    def _code_fits_its_planes(self) -> Self:
        if self.radix > 1 << max(self.planes - BASE, 0):
            raise ValueError(f"a radix of {self.radix} is too large for {self.planes} planes")
        return self


class Input(_Record):
    """How an input vector is prepared: padded, permuted, scaled by channel, rotated, and cut into groups."""

    group: int = Field(ge=UNIT)
    rotation: PositiveInt
    """The size of the Hadamard blocks; 1 for none."""
    size: PositiveInt = 1
    """The fewest channels that it is padded to."""

    @field_validator("group", "rotation")
    @classmethod
    def _power_of_two(cls, size: int) -> int:
        if size & (size - 1) or 1 < size < UNIT:
            raise ValueError(f"{size} is not a power of two from {UNIT} up")
        return size


class Part(_Record):
    """The description of one safetensors file: a decoder layer, or the ends."""

    inputs: dict[str, Input]
    levels: dict[str, dict[int, Level]]
    """By matrix, then by width."""


class Architecture(_Record):
    layers: PositiveInt
    hidden_size: PositiveInt
    mlp_size: PositiveInt
    heads: PositiveInt
    kv_heads: PositiveInt
    head_size: PositiveInt = Field(multiple_of=2)
    vocab_size: PositiveInt
    context: PositiveInt
    norm_epsilon: float = Field(ge=0)
    rope_scale: float

    @model_validator(mode="after")
    def _heads_share_evenly(self) -> Self:
        if self.heads % self.kv_heads:
            raise ValueError(f"{self.heads} heads cannot share {self.kv_heads} key/value heads")
        return self

    def shape(self, matrix: str) -> tuple[int, int]:
        """Outputs and inputs, before padding."""
        hidden, queries, keys = self.hidden_size, self.heads * self.head_size, self.kv_heads * self.head_size
        return {
            "q": (queries, hidden),
            "k": (keys, hidden),
            "v": (keys, hidden),
            "o": (hidden, queries),
            "gate": (self.mlp_size, hidden),
            "up": (self.mlp_size, hidden),
            "down": (hidden, self.mlp_size),
            "head": (self.vocab_size, hidden),
        }[matrix]


class Manifest(_Record):
    version: int = VERSION
    source: str
    """The model's name, as it was given."""
    method: Literal["instant", "calibrated", "gptq"]
    architecture: Architecture
    widths: tuple[int, ...] = Field(min_length=1)
    card: ErrorCard
    parts: dict[str, Part]
    """By file name."""
    checksums: dict[str, str]
    """The XXH3-128 of every other file."""
