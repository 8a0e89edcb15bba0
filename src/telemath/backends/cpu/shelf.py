"""Keeps the keys and values of our own demos on disk, so that a new process need not read them again."""

import os
from collections.abc import Callable
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from tempfile import NamedTemporaryFile

import numpy as np
import xxhash
from numpy.typing import NDArray

from telemath.backends.cpu.jit import kernel_folder
from telemath.backends.paged import PAGE, PagedCache
from telemath.quant.store import cache_root

MAX_BYTES = 1 << 30
"""Of all models' files together. The least recently used go first."""


class DiskShelf:
    """A file is whole pages and then their checksum. The rest of a last page would hold the user's question.

    It only saves time, so a file that cannot be read or written is no error.
    """

    def __init__(self, weights: str, new_cache: Callable[[], PagedCache]) -> None:
        self._key = xxhash.xxh3_128_hexdigest(ascii([weights, kernel_folder().name, version("telemath")]).encode())
        self._folder, self._new_cache = cache_root() / "prompts", new_cache
        self._tried: set[Path] = set()  # so that a full disk does not slow every request

    def take(self, tokens: NDArray[np.int64], width: int, held: int) -> PagedCache | None:
        if (length := len(tokens) // PAGE * PAGE) <= held:
            return None
        path, cache = self._path(tokens[:length], width), self._new_cache()
        with suppress(OSError), path.open("rb") as file:
            cache.extend(length)
            for page in cache.pages:
                file.readinto(page.data)
            if file.read() == _checksum(cache.pages):
                with suppress(OSError):
                    os.utime(path)
                return cache
            path.unlink()
        return None

    def put(self, tokens: NDArray[np.int64], width: int, cache: PagedCache) -> None:
        pages = cache.pages[: len(tokens) // PAGE]
        path, size = self._path(tokens[: len(pages) * PAGE], width), sum(page.nbytes for page in pages)
        is_new = path not in self._tried
        self._tried.add(path)
        with suppress(OSError):
            if is_new and 0 < size < MAX_BYTES and not path.exists():
                self._make_room(size)
                self._write(path, pages)

    def _path(self, tokens: NDArray[np.int64], width: int) -> Path:
        return self._folder / xxhash.xxh3_128_hexdigest(f"{self._key} {width} ".encode() + tokens.tobytes())

    def _make_room(self, size: int) -> None:
        self._folder.mkdir(parents=True, exist_ok=True)
        for path in sorted(self._folder.iterdir(), key=lambda path: -path.stat().st_mtime_ns):
            if (size := size + path.stat().st_size) > MAX_BYTES:
                path.unlink()

    def _write(self, path: Path, pages: list[NDArray[np.uint8]]) -> None:
        """Under a name of its own until it is whole, since other processes may be writing the same."""
        with NamedTemporaryFile(dir=self._folder) as file:
            file.writelines([*(page.data for page in pages), _checksum(pages)])
            file.flush()
            os.link(file.name, path)


def _checksum(pages: list[NDArray[np.uint8]]) -> bytes:
    digest = xxhash.xxh3_128()
    for page in pages:
        digest.update(page.data)
    return digest.digest()
