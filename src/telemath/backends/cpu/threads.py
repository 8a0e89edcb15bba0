"""Threads that share a forward pass by claiming its tasks, in order, from one counter.

There is no barrier that every thread must reach: a task waits only for the tasks of earlier stages. A thread that
the system has paused holds up one task at most, and a late one finds nothing left to do.
"""

import ctypes
import os
import sys
import threading
from collections.abc import Callable
from queue import SimpleQueue
from typing import Any

import joblib
import numpy as np
from llvmlite import ir
from numba import types
from numpy.typing import NDArray

from telemath.backends.cpu.isa import Portable
from telemath.backends.cpu.jit import compiled, emitted
from telemath.backends.cpu.vector import I64, VOID, Pointer, Value
from telemath.errors import InputError

_CLAIMED, _DONE, _SLEEP, _NAP = 0, 16, 32, 33  # the two counters have a cache line each
_SPINS = 4000  # about 0.1 ms; after that a waiting thread sleeps, and frees its core for the one it waits on


def thread_count() -> int:
    """TELEMATH_THREADS, or else the physical cores that affinity and container limits leave to this process."""
    wanted = os.environ.get("TELEMATH_THREADS")
    if wanted is None:
        return joblib.cpu_count(only_physical_cores=True)
    if not wanted.isdecimal() or not 1 <= int(wanted) <= 1024:
        raise InputError(f"TELEMATH_THREADS must be a whole number from 1 to 1024, not {wanted!r}")
    return int(wanted)


class Team:
    """The calling thread, and one more for each further working space."""

    def __init__(self, spaces: list[Any]) -> None:
        self._space, *others = spaces
        self._passes: SimpleQueue[Any] = SimpleQueue()
        self._helpers = [
            threading.Thread(target=_help, args=(self._passes, space), name="telemath-cpu", daemon=True)
            for space in others
        ]
        for helper in self._helpers:
            helper.start()
        if sys.platform == "win32":
            sleep, self._nap = ctypes.windll.kernel32.Sleep, 0
        else:
            sleep, self._nap = ctypes.CDLL(None).usleep, 20
        self._sleep = ctypes.cast(sleep, ctypes.c_void_p).value or 0

    def run(self, work: Callable[..., None], *arguments: Any) -> None:
        """Call `work(board, space, *arguments)` on every thread. It must return only when all its tasks are done."""
        board = np.zeros(_NAP + 1, np.int64)
        board[_SLEEP], board[_NAP] = self._sleep, self._nap
        for _ in self._helpers:
            self._passes.put((work, board, arguments))
        work(board, self._space, *arguments)

    def close(self) -> None:
        helpers, self._helpers = self._helpers, []
        for _ in helpers:
            self._passes.put(None)


def _help(passes: SimpleQueue[Any], space: Any) -> None:
    for work, board, arguments in iter(passes.get, None):
        work(board, space, *arguments)


@compiled
def claim(board: NDArray[np.int64]) -> int:
    """The number of the next task that nobody has."""
    return _increment(board[_CLAIMED:])


@compiled
def finish(board: NDArray[np.int64]) -> None:
    _increment(board[_DONE:])


@compiled
def wait(board: NDArray[np.int64], tasks: int) -> None:
    """Return once the first `tasks` tasks are done."""
    spins = 0
    while _read(board[_DONE:]) < tasks:
        spins += 1
        if spins < _SPINS:
            _pause()
        else:
            call(board[_SLEEP], board[_NAP])


@emitted()
def call(e: Portable, address: Value, *arguments: Value) -> None:
    """Call the C function at `address`."""
    kind = ir.FunctionType(VOID, [I64] * len(arguments))
    e.builder.call(Pointer(address, I64).typed(kind), [argument.to(I64).raw for argument in arguments])


@emitted(types.int64)
def _increment(e: Portable, counter: Pointer) -> Value:
    return Value(e, e.builder.atomic_rmw("add", counter.typed(I64), I64(1), "acq_rel"))


@emitted(types.int64)
def _read(e: Portable, counter: Pointer) -> Value:
    return Value(e, e.builder.load_atomic(counter.typed(I64), "acquire", 8, typ=I64))


@emitted()
def _pause(e: Portable) -> None:
    e.pause()
