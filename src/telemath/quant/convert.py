"""Quantizes a model into a folder, one layer at a time."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np
import safetensors.torch
import torch
from numpy.typing import NDArray
from safetensors import safe_open
from torch import Tensor
from torch.nn.functional import pad

from telemath.quant.checkpoint import write_arrays
from telemath.quant.format import ENDS, GROUP, HEAD_PLANES, LAYER, PLANES, TILE, Input, Level, Part, layer_file, padded
from telemath.quant.planes import pack, tiled
from telemath.quant.reference import Reference, linear
from telemath.quant.rounding import Quantized, Rounding
from telemath.quant.store import write_atomically
from telemath.quant.transform import Transform

WIDTHS = tuple(range(2, PLANES + 1))
FAVOURED_WIDTHS = (3, 4)
PROGRESS = "progress.safetensors"
"""The hidden states after the last finished layer, from which a killed conversion goes on."""


@dataclass(frozen=True)
class Recipe:
    name: Literal["instant", "calibrated"] = "instant"
    method: Callable[[], Rounding] = Rounding
    calibrating: Callable[[], AbstractContextManager[None]] = nullcontext
    """In force while the calibration text, but not the held-out text, runs through a layer."""
    favoured: Callable[[str, float], bool] = lambda matrix, depth: False
    """Whether a matrix gets one more plane at `FAVOURED_WIDTHS`. `depth` is the share of the layers before it."""


@torch.inference_mode()
def convert(
    reference: Reference,
    folder: Path,
    recipe: Recipe,
    calibration: Sequence[Sequence[int]],
    held_out: Sequence[Sequence[int]],
    track: Callable[[range], Iterable[int]] = iter,
) -> tuple[dict[str, Part], list[NDArray[np.float32]]]:
    """Write the weight files. Returns their descriptions, and the unquantized model's logits on `held_out`."""
    parts, states = _resume(folder, reference) or ({}, reference.embed([*calibration, *held_out]))
    for index in track(range(len(parts), reference.architecture.layers)):
        layer, methods = reference.layer(index), {source: recipe.method() for source in LAYER}
        with recipe.calibrating():
            for number in range(len(calibration)):
                states[number] = reference.run(layer, states[number], partial(_watch, methods))
        states[len(calibration) :] = [reference.run(layer, state) for state in states[len(calibration) :]]
        file = _layer(layer, methods)
        for name, levels in file.levels.items():
            if recipe.favoured(name, index / reference.architecture.layers):
                levels.update({width: levels[width + 1] for width in FAVOURED_WIDTHS})
        parts[layer_file(index)] = file.write(folder / layer_file(index))
        _save_progress(folder, parts, states)

    parts[ENDS] = ends(reference, states[: len(calibration)]).write(folder / ENDS)
    return parts, [reference.logits(state).cpu().numpy() for state in states[len(calibration) :]]


@dataclass
class File:
    """The arrays and the description of one safetensors file, as they are gathered."""

    arrays: dict[str, NDArray[Any]] = field(default_factory=dict)
    inputs: dict[str, Input] = field(default_factory=dict)
    levels: dict[str, dict[int, Level]] = field(default_factory=dict)

    def add_input(self, source: str, transform: Transform, norm: Tensor | None) -> None:
        self.inputs[source] = Input(group=GROUP, rotation=transform.rotation)
        self.arrays[f"{source}.scales"] = as_array(transform.scales)
        if norm is not None:
            self.arrays[f"{source}.norm"] = as_array(norm, GROUP)

    def add_matrix(self, name: str, quantized: Quantized, fewest_planes: int = 0) -> None:
        unit = float(quantized.scales.max()) / 1024  # keeps the scales well within the range of 16-bit floats
        self.arrays[f"{name}.planes"] = pack(as_array(quantized.codes, TILE))
        self.arrays[f"{name}.scales"] = tiled(as_array(quantized.scales / unit, TILE))
        levels = {width: quantized.levels[max(width, fewest_planes)] for width in WIDTHS}
        self.levels[name] = {width: old.model_copy(update={"step": old.step * unit}) for width, old in levels.items()}

    def write(self, path: Path) -> Part:
        write_arrays(path, self.arrays)
        return Part(inputs=self.inputs, levels=self.levels)


def _watch(methods: Mapping[str, Rounding], source: str, inputs: Tensor) -> None:
    methods[source].watch(inputs)


def _layer(layer: Any, methods: dict[str, Rounding]) -> File:
    file, norms = File(), {"attention": layer.input_layernorm.weight, "mlp": layer.post_attention_layernorm.weight}
    for source, names in LAYER.items():
        method, modules = methods.pop(source), {name: linear(layer, name) for name in names}
        powers = [module.weight.square().mean(0) for module in modules.values()]
        transform = method.transform(torch.stack([power / power.mean().clamp_min(1e-30) for power in powers]).sum(0))
        file.add_input(source, transform, norms.get(source))
        for name, module in modules.items():
            file.add_matrix(name, method.quantize(module.weight, transform))
            if module.bias is not None:
                file.arrays[f"{name}.bias"] = as_array(module.bias, TILE)
    if hasattr(layer.self_attn, "q_norm"):
        file.arrays["head_norms"] = as_array(
            torch.stack([layer.self_attn.q_norm.weight, layer.self_attn.k_norm.weight])
        )
    return file


def ends(reference: Reference, states: Sequence[Tensor], fewest_planes: int = HEAD_PLANES) -> File:
    """The head never drops below 6 bits, where rounding is enough."""
    file, method, norm = File(), Rounding(), reference.final_norm()
    for state in states:
        method.watch(norm(state))
    # Softmax ignores a shift of all logits, so the rows' common part need not be stored, nor add to their error.
    mean = torch.stack([rows.sum(0) for rows in reference.head()]).sum(0) / reference.architecture.vocab_size
    transform = method.transform(torch.stack([(rows - mean).square().sum(0) for rows in reference.head()]).sum(0))
    chunks = [method.quantize(rows - mean, transform) for rows in reference.head()]
    head = Quantized(torch.cat([q.codes for q in chunks]), torch.cat([q.scales for q in chunks]), chunks[0].levels)
    file.add_input("final", transform, norm.get_parameter("weight"))
    file.add_matrix("head", head, fewest_planes)

    codes, scales = [], []
    for rows in reference.embeddings():
        groups = pad(rows, (0, -rows.shape[1] % GROUP)).reshape(len(rows), -1, GROUP)
        scales.append(groups.abs().amax(-1).clamp_min(1e-30) / 127)
        codes.append((groups / scales[-1][..., None]).round().to(torch.int8))
    file.arrays["embeddings"], file.arrays["embeddings.scales"] = (
        as_array(torch.cat(codes)),
        as_array(torch.cat(scales)),
    )
    file.arrays["frequencies"] = as_array(reference.frequencies)
    return file


def as_array(tensor: Tensor, multiple: int = 1) -> NDArray[Any]:
    """With zero rows added up to a multiple."""
    array = tensor.cpu().numpy()
    extra = padded(len(array), multiple) - len(array)
    return np.pad(array, [(0, extra)] + [(0, 0)] * (array.ndim - 1)) if extra else array


def _save_progress(folder: Path, parts: Mapping[str, Part], states: Sequence[Tensor]) -> None:
    tensors = {str(number): state.cpu().contiguous() for number, state in enumerate(states)}
    described = {name: part.model_dump_json() for name, part in parts.items()}
    write_atomically(folder / PROGRESS, safetensors.torch.save(tensors, described))


def _resume(folder: Path, reference: Reference) -> tuple[dict[str, Part], list[Tensor]] | None:
    if not (folder / PROGRESS).exists():
        return None
    with safe_open(folder / PROGRESS, "pt") as file:
        parts = {name: Part.model_validate_json(text) for name, text in sorted(file.metadata().items())}
        return parts, [file.get_tensor(str(n)).to(reference.device, copy=True) for n in range(len(file.keys()))]
