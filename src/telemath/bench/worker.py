"""Runs an engine in a process of its own, so that it shares no cache and no memory figure with another."""

import multiprocessing
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Self

from telemath.bench.engines import Engine, Messages, Written

_engine = Engine()


class Worker:
    def __init__(self, start: Callable[[], Engine]) -> None:
        self._start, self.peak_bytes = start, 0

    def __enter__(self) -> Self:
        self._process = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        self._process.submit(_open, self._start).result()
        return self

    def chat(self, messages: Messages, max_tokens: int, copies: int = 1) -> tuple[float, list[Written]]:
        """The seconds that the engine took, and its replies."""
        return self._process.submit(_chat, messages, max_tokens, copies).result()

    def __exit__(self, *_: object) -> None:
        with self._process:
            self.peak_bytes = self._process.submit(_close).result()


def _open(start: Callable[[], Engine]) -> None:
    global _engine
    _engine = start()


def _chat(messages: Messages, max_tokens: int, copies: int) -> tuple[float, list[Written]]:
    start = time.perf_counter()
    replies = _engine.chat(messages, max_tokens, copies)
    return time.perf_counter() - start, replies


def _close() -> int:
    """The peak resident memory of this process, or of the server that it ran."""
    _engine.close()
    if sys.platform == "win32":
        import psutil

        return psutil.Process().memory_info().peak_wset
    import resource

    peak = max(resource.getrusage(who).ru_maxrss for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return peak if sys.platform == "darwin" else peak * 1024
