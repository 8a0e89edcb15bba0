"""Finds the folders of a ladder, and makes sure that they hold one model."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from telemath.errors import ModelError
from telemath.quant.autogptq import quantization_of
from telemath.quant.source import find_source, weight_files

UNQUANTIZED = 16
"""The width of a model that is not quantized, whatever floats it runs in."""
LADDER, LADDER_VERSION = "ladder.json", 1
_ROWS = 256  # of each tensor that is compared


def find_rungs(model: str | Mapping[int, str]) -> dict[int, Path]:
    """By rising width. A lone model is a ladder of one rung."""
    if isinstance(model, str) and not (model and Path(model, LADDER).is_file()):
        source = find_source(model)
        return {_bits(source): source}
    named = _listed(Path(model)) if isinstance(model, str) else model
    sources = {width: find_source(named[width]) for width in sorted(named)}
    for width, source in sources.items():
        if _bits(source) != width:
            raise ModelError(f"The ladder gives {named[width]} for {width} bits, but it has {_bits(source)}")
    return sources


def require_one_model(sources: Mapping[int, Path]) -> None:
    """GPTQ leaves embeddings and norms as they were, so those tell base models apart."""
    import torch

    *others, widest = sources.values()
    expected = _unquantized(widest) if others else {}
    for source in others:
        found = _unquantized(source)
        shared = sorted(expected.keys() & found.keys())
        norms = [{name for name in tensors if "norm" in name or "ln_" in name} for tensors in (expected, found)]
        differing = sorted(norms[0] ^ norms[1]) + [
            name
            for name in shared
            if expected[name].shape != found[name].shape or not torch.allclose(expected[name], found[name], 1e-2, 1e-6)
        ]
        if differing or not shared:
            cause = f"they differ in {differing[0]}" if differing else "they share no tensor"
            raise ModelError(f"{source} and {widest} were not made from the same model: {cause}")


def _unquantized(source: Path) -> dict[str, Any]:
    from safetensors import SafetensorError, safe_open

    tensors: dict[str, Any] = {}
    for path in weight_files(source):
        try:
            with safe_open(path, "pt") as file:
                names = [name for name in file.keys() if name.endswith(".weight")]  # noqa: SIM118
                tensors |= {name: file.get_slice(name)[:_ROWS].float() for name in names}
        except SafetensorError as error:
            raise ModelError(f"{path} is damaged: {error}") from None
    return tensors


def _bits(source: Path) -> int:
    bits = quantization_of(source).get("bits", UNQUANTIZED)
    if type(bits) is not int:
        raise ModelError(f"The quantization settings in {source} give bits = {bits!r}")
    return bits


def _listed(folder: Path) -> dict[int, str]:
    try:
        fields = json.loads((folder / LADDER).read_bytes())
        version, rungs = fields["version"], {int(width): str(folder / name) for width, name in fields["rungs"].items()}
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise ModelError(f"{folder / LADDER} is damaged: {error!r}") from None
    if version != LADDER_VERSION or not rungs:
        raise ModelError(
            f"{folder / LADDER} must have version {LADDER_VERSION} and a rung. Is it from a later release?"
        )
    return rungs
