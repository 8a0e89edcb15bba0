"""Finds a model, chooses a backend for it, and loads it."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING

from telemath.backends.converted import is_checkpoint, is_converted, locate, open_instant, open_nested, require_local
from telemath.backends.spec import ModelArgument, Spec
from telemath.errors import InputError, UnsupportedError

if TYPE_CHECKING:
    from telemath.backends.base import Backend

__all__ = ["identity", "load", "locate", "require_local"]


def load(model: ModelArgument) -> Backend:
    """Load a hub name, a folder, a ladder, or the text of a `Spec`."""
    spec = Spec.of(model)
    name, sources = _choose(spec)
    if name == "transformers":
        from telemath.backends.hf.pretrained import load_pretrained

        return load_pretrained(sources, spec.device)
    if name == "triton":
        from telemath.backends.gpu.backend import load_nested

        return load_nested(open_nested(str(spec.model)), spec.device)
    from telemath.backends.cpu.backend import CpuBackend, gptq_ladder

    if sources:
        return gptq_ladder(sources, lambda source: open_instant(str(source), advise=False))
    return CpuBackend(open_nested(str(spec.model)))


def identity(model: ModelArgument) -> str:
    """The same for all names of one nested checkpoint on the CPU, which is converted now if need be."""
    spec = Spec.of(model)
    return os.path.realpath(locate(str(spec.model))) if _choose(spec) == ("cpu", {}) else str(spec)


def _choose(spec: Spec) -> tuple[str, dict[int, Path]]:
    """The backend, and the model's folder for each width; no folders if a nested checkpoint is to run."""
    require_local()
    from telemath.backends.rungs import UNQUANTIZED, find_rungs

    on_cpu, name = spec.device in (None, "cpu"), spec.backend
    if isinstance(spec.model, str) and is_checkpoint(spec.model):
        if name == "transformers" or (name == "auto" and not on_cpu):
            raise InputError(
                f'{spec.model} is a nested checkpoint. It runs on the CPU, or on CUDA with backend="triton", '
                "which has not yet been tested on a GPU."
            )
        return "cpu" if name == "auto" else name, {}

    sources = find_rungs(spec.model)
    nests = isinstance(spec.model, str) and list(sources) == [UNQUANTIZED]
    if name == "auto":
        fits = nests or UNQUANTIZED not in sources
        name = "cpu" if on_cpu and fits and all(map(_cpu_runs, sources.values())) else "transformers"
    if name != "transformers" and not nests and (name == "triton" or UNQUANTIZED in sources):
        raise InputError(f'The {name} backend cannot run this ladder or GPTQ checkpoint. Use backend="transformers".')
    return name, {} if nests and name != "transformers" else sources


def _cpu_runs(source: Path) -> bool:
    if not is_converted(source):
        from telemath.quant.architecture import read_config

        try:
            read_config(source, gptq=True)
        except UnsupportedError:
            return False
    return True
