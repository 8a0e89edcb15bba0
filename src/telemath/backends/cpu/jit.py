"""Joins the vector layer to Numba, and keeps compiled code on disk."""

from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba
import xxhash
from llvmlite import ir
from numba import types
from numba.core.registry import cpu_target
from numba.extending import intrinsic

from telemath.backends import paged
from telemath.backends.cpu import isa
from telemath.backends.cpu.vector import I64, Pointer, Value
from telemath.quant import format as stored
from telemath.quant.store import cache_root

# No reference counts: threads share the arrays, and would fight over the counters.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "_nrt": False}
_UNWRAPPED: dict[str, Any] = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}

compiled = numba.njit(forceinline=True, **_UNWRAPPED, **_OPTIONS)
"""For a function that only compiled code calls. It is inlined: a call would copy every field of its arguments."""


def instruction_set() -> type[isa.Portable]:
    """The best one for Numba's target: this processor, unless NUMBA_CPU_NAME or NUMBA_CPU_FEATURES restrict it."""
    _triple, _cpu, features = cpu_target.target_context.codegen().magic_tuple()
    return isa.best_for(features)


def entry_point(function: Callable[..., None]) -> Any:
    """Compile `function` on its first call from Python. It runs without the GIL."""
    return _cached(lambda: numba.njit(cache=True, nogil=True, **_OPTIONS)(function))


def by_address(function: Callable[..., None], name: str) -> Any:
    """Compile `function`, whose arguments are integers, so that compiled code can call its `.address`."""
    function.__qualname__ = name  # closures of one function must not share a symbol or a cache file
    signature = types.void(*[types.int64] * function.__code__.co_argcount)
    return _cached(lambda: numba.cfunc(signature, cache=True, **_OPTIONS)(function))


def emitted(result: types.Type = types.none, constants: int = 0) -> Callable[[Callable[..., Any]], Any]:
    """Let compiled code call `emit(emitter, ...)`, less its first argument.

    Arrays arrive as `Pointer`s, and numbers as `Value`s. The first `constants` arguments must be integers that
    are known while compiling, and arrive as such.
    """

    def decorate(emit: Callable[..., Any]) -> Any:
        def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> ir.Value:
            e, kinds = instruction_set()(builder), list(signature.args[0])
            known = [kind.literal_value for kind in kinds[:constants]]
            rest = [
                _wrap(e, context, kind, builder.extract_value(arguments[0], index))
                for index, kind in enumerate(kinds[constants:], constants)
            ]
            returned = emit(e, *known, *rest)
            return context.get_dummy_value() if returned is None else returned.raw

        def typed(_context: Any, *kinds: types.Type) -> Any:
            return result(types.StarArgTuple.from_types(kinds)), generate

        typed.__name__ = emit.__name__
        return intrinsic(prefer_literal=constants > 0)(typed)

    return decorate


def _wrap(e: isa.Portable, context: Any, kind: types.Type, raw: ir.Value) -> Value | Pointer:
    if not isinstance(kind, types.Array):
        return Value(e, raw)
    data = context.make_array(kind)(context, e.builder, raw).data
    return Pointer(Value(e, e.builder.ptrtoint(data, I64)), context.get_data_type(kind.dtype))


def _cached(decorate: Callable[[], Any]) -> Any:
    """Numba notices edits to a function's own file alone, so the cache folder is named after all of the source."""
    previous, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(kernel_folder())  # type: ignore[attr-defined]
    try:
        return decorate()
    finally:
        numba.config.CACHE_DIR = previous  # type: ignore[attr-defined]


@cache
def kernel_folder() -> Path:
    sources = [*sorted(Path(__file__).parent.rglob("*.py")), Path(stored.__file__), Path(paged.__file__)]
    digest = xxhash.xxh3_64_hexdigest(b"".join(path.read_bytes() for path in sources))
    return cache_root() / "kernels" / f"{instruction_set().__name__}-{digest}"
