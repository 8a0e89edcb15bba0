"""What the generation loop needs of a backend: run these tokens of these sequences at these widths."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from telemath.card import ErrorCard


class Cache(Protocol):
    """The keys and values of one sequence. Its memory is freed when it is dropped."""

    def __len__(self) -> int: ...

    def fork(self) -> Self:
        """An independent copy."""

    def trim(self, length: int) -> None:
        """Forget every token after the first `length`."""


@dataclass(frozen=True, slots=True)
class Run:
    """Tokens to append to a cache, each at its own width."""

    cache: Any
    tokens: Sequence[int]
    widths: Sequence[int]
    outputs: int = 1
    """How many of the last tokens need logits."""


class Runnable(Protocol):
    """Weights that can be run. One thread at a time may call them."""

    context: int
    vocab_size: int

    def new_cache(self) -> Cache: ...

    def forward(self, runs: Sequence[Run]) -> list[NDArray[np.float32]]:
        """Extend each run's cache, and return its logits [outputs, vocabulary]."""

    def cache_bytes(self, caches: Iterable[Any], growth: Iterable[int] = ()) -> int:
        """Memory held by `caches` together, plus the most that appending each count of tokens in `growth` takes."""

    def device_bytes(self) -> int | None:
        """Free memory on the device that holds the caches; None if that is the machine's own."""

    def close(self) -> None:
        """Stop any threads."""


class Shelf(Protocol):
    """Keeps the caches of prompts beyond the life of a process."""

    def take(self, tokens: NDArray[np.int64], width: int, held: int) -> Cache | None:
        """A cache of the first of `tokens`, if one of more than `held` was kept."""

    def put(self, tokens: NDArray[np.int64], width: int, cache: Any) -> None:
        """`cache` begins with `tokens`. Nothing that follows them is kept."""


class Backend(Runnable, Protocol):
    """A loaded model. It may have a `shelf`."""

    name: str
    folder: Path
    """Holds the tokenizer, the chat template and generation_config.json."""
    widths: tuple[int, ...]
    card: ErrorCard
