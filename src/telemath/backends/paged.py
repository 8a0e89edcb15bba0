"""What our CPU and GPU decoders share: a cache of pages that forks hold in common, and runs turned into rows."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from telemath.backends.base import Run
from telemath.errors import InputError
from telemath.quant.checkpoint import Weights

PAGE = 64
"""Tokens in a page, which holds their keys and values for every layer and head."""

Allocate = Callable[[], tuple[Any, int]]
"""Gives a new page, as an array, and its address."""


class PagedCache:
    def __init__(self, allocate: Allocate) -> None:
        self._allocate = allocate
        self.pages: list[Any] = []
        self._length = 0
        self._shared = 0  # this many of the first pages may belong to a fork as well
        self.addresses: list[int] = []

    def __len__(self) -> int:
        return self._length

    def fork(self) -> PagedCache:
        other = PagedCache(self._allocate)
        other.pages, other.addresses, other._length = self.pages.copy(), self.addresses.copy(), self._length
        other._shared = self._shared = len(self.pages)
        return other

    def trim(self, length: int) -> None:
        self._length = min(self._length, length)
        count = -(-self._length // PAGE)
        del self.pages[count:], self.addresses[count:]
        self._shared = min(self._shared, count)

    def extend(self, tokens: int) -> None:
        """Make room for more tokens, on pages that this cache alone holds."""
        if self._length < self._shared * PAGE:
            self._shared -= 1
            shared, _ = self.pages.pop(), self.addresses.pop()
            self._add_page()[:] = shared
        self._length += tokens
        while len(self.pages) * PAGE < self._length:
            self._add_page()

    def _add_page(self) -> Any:
        page, address = self._allocate()
        self.pages.append(page)
        self.addresses.append(address)
        return page


class PagedDecoder(ABC):
    """Runs nested weights, `max_rows` tokens at a time."""

    def __init__(self, weights: Weights, max_rows: int, page_bytes: int, allocate: Allocate) -> None:
        self.weights, self.widths = weights, weights.widths
        self.context, self.vocab_size = weights.architecture.context, weights.architecture.vocab_size
        self._max_rows, self._page_bytes, self._allocate = max_rows, page_bytes, allocate

    def new_cache(self) -> PagedCache:
        return PagedCache(self._allocate)

    def cache_bytes(self, caches: Iterable[PagedCache], growth: Iterable[int] = ()) -> int:
        held = {address for cache in caches for address in cache.addresses}
        return self._page_bytes * (len(held) + sum(-(-tokens // PAGE) + 1 for tokens in growth))

    def forward(self, runs: Sequence[Run]) -> list[NDArray[np.float32]]:
        rows = np.array([row for index, run in enumerate(runs) for row in self._rows(index, run)], np.int64)
        for run in runs:
            run.cache.extend(len(run.tokens))
        pages = np.zeros((len(runs), max(len(run.cache.addresses) for run in runs) + 1), np.int64)
        for table, run in zip(pages, runs, strict=True):
            table[: len(run.cache.addresses)] = run.cache.addresses

        size = self._max_rows
        passes = [self._pass(rows[start : start + size], pages) for start in range(0, len(rows), size)]
        logits = passes[0] if len(passes) == 1 else np.concatenate(passes)
        return np.split(logits[:, : self.vocab_size], np.cumsum([run.outputs for run in runs[:-1]], dtype=int))

    @abstractmethod
    def _pass(self, rows: NDArray[np.int64], pages: NDArray[np.int64]) -> NDArray[np.float32]:
        """A row is a token, its width, position and sequence, and 1 if it is silent. Gives the other rows' logits."""

    def _rows(self, sequence: int, run: Run) -> Iterable[tuple[int, ...]]:
        """Compiled code checks no bounds, so everything that indexes memory is checked here."""
        if not set(run.widths) <= set(self.widths):
            raise InputError(f"This checkpoint has the widths {self.widths}, not {sorted(set(run.widths))}")
        if not 0 <= min(run.tokens) <= max(run.tokens) < self.vocab_size:
            raise InputError(f"Token ids must be from 0 to {self.vocab_size - 1}")
        start, silent = len(run.cache), len(run.tokens) - run.outputs
        for index, (token, width) in enumerate(zip(run.tokens, run.widths, strict=True)):
            # Every later token attends to the first, whose activations are huge: it always gets every plane.
            yield token, width if start + index else self.widths[-1], start + index, sequence, index < silent

    def _rope(self, positions: NDArray[np.int64]) -> NDArray[np.float32]:
        """[row, cosine or sine, frequency]"""
        angles = (positions[:, None].astype(np.float32) * self.weights.frequencies).astype(np.float64)
        turns = np.stack([np.cos(angles), np.sin(angles)], axis=1)
        return (turns * self.weights.architecture.rope_scale).astype(np.float32)
