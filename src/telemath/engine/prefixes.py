"""The prefix cache: prompts that have been run, kept by width."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from telemath.backends.base import Cache

MAX_ENTRIES = 32


def common_length(first: NDArray[np.int64], second: NDArray[np.int64]) -> int:
    length = min(len(first), len(second))
    return int(np.append(first[:length] != second[:length], True).argmax())


@dataclass(eq=False, slots=True)
class _Entry:
    tokens: NDArray[np.int64]
    width: int
    cache: Cache


class Prefixes:
    def __init__(self) -> None:
        self._entries: list[_Entry] = []  # the least recently used first

    @property
    def caches(self) -> list[Cache]:
        return [entry.cache for entry in self._entries]

    def longest(self, tokens: NDArray[np.int64], width: int) -> Cache | None:
        """A fork that holds as many of the first `tokens` as any entry does."""
        lengths = {entry: common_length(entry.tokens, tokens) for entry in self._entries if entry.width == width}
        # Of equal matches the most recent wins, so that a batch settles on one copy of its shared prefix.
        best = max(reversed(lengths), key=lengths.__getitem__, default=None)
        if best is None or not lengths[best]:
            return None
        self._entries.remove(best)
        self._entries.append(best)
        return _cut(best.cache, lengths[best])

    def add(self, tokens: NDArray[np.int64], width: int, cache: Cache) -> None:
        """Keep the start of `cache`, which holds `tokens`, in place of any entries that it covers."""
        for entry in [entry for entry in self._entries if entry.width == width]:
            shared = common_length(entry.tokens, tokens)
            if shared == len(tokens):
                return
            if shared == len(entry.tokens):
                self._entries.remove(entry)
        self._entries.append(_Entry(tokens, width, _cut(cache, len(tokens))))
        del self._entries[:-MAX_ENTRIES]

    def evict(self) -> bool:
        """Drop the least recently used entry; false if there is none."""
        return bool(self._entries and self._entries.pop(0))


def _cut(cache: Cache, length: int) -> Cache:
    fork = cache.fork()
    fork.trim(length)
    return fork
