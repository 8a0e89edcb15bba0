"""The key/value cache: pages that forks share until one of them writes."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from telemath.backends.cpu.attention import PAGE


def aligned_zeros(size: int) -> NDArray[np.uint8]:
    """`size` bytes that start on a cache line."""
    raw = np.zeros(size + 64, np.uint8)
    return raw[-raw.ctypes.data % 64 :][:size]


class PagedCache:
    def __init__(self, page_bytes: int) -> None:
        self._page_bytes = page_bytes
        self.pages: list[NDArray[np.uint8]] = []
        self._length = 0
        self._shared = 0  # this many of the first pages may belong to a fork as well
        self.addresses: list[int] = []

    def __len__(self) -> int:
        return self._length

    def fork(self) -> PagedCache:
        other = PagedCache(self._page_bytes)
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

    def _add_page(self) -> NDArray[np.uint8]:
        page = aligned_zeros(self._page_bytes)
        self.pages.append(page)
        self.addresses.append(page.ctypes.data)
        return page
