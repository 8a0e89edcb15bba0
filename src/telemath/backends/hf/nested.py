"""A nested checkpoint on CUDA: the model as transformers builds it, with every matrix run by the Triton kernel."""

import os
from collections.abc import Mapping
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import pad
from transformers import AutoModelForCausalLM

from telemath.backends.device import usable_device
from telemath.backends.hf.model import Pretrained
from telemath.backends.hf.static import Slot
from telemath.backends.ladder import Ladder
from telemath.errors import InputError, require_extra
from telemath.quant.architecture import read_config
from telemath.quant.checkpoint import Block, Checkpoint, Vector, Weights
from telemath.quant.format import Level
from telemath.quant.planes import Matrix
from telemath.quant.reference import LINEAR
from telemath.quant.transform import hadamard

_COMPILED_SHAPES = 128  # widths x sizes of a step x capacities of the slot


def load_nested(checkpoint: Checkpoint, device: str | None) -> Ladder:
    ladder = nested_ladder(checkpoint.weights, read_config(checkpoint.folder), device)
    ladder.folder, ladder.card = checkpoint.folder, checkpoint.manifest.card
    return ladder


def nested_ladder(weights: Weights, config: Any, device: str | None) -> Ladder:
    """The weights are on the device once, and each width has a light model of its own around them."""
    device = usable_device(device)
    if not device.startswith("cuda") and os.environ.get("TRITON_INTERPRET") != "1":
        raise InputError(f"The triton backend needs a CUDA GPU, and the device is {device}")
    require_extra("cuda", "triton")
    if device.startswith("cuda"):
        torch._dynamo.config.recompile_limit = max(torch._dynamo.config.recompile_limit, _COMPILED_SHAPES)
    builder, slot = _Builder(weights, config, device), Slot(config)
    rungs = {width: Pretrained(builder.model(width), slot=slot) for width in weights.widths}
    return Ladder("triton", rungs, first_at_widest=True)


class _Prepare(nn.Module):
    """Pads, permutes, scales and rotates an input."""

    def __init__(self, scales: Tensor, permutation: Tensor | None, rotation: Tensor | None) -> None:
        super().__init__()
        self.scales, self.permutation, self.rotation = scales, permutation, rotation

    def forward(self, x: Tensor) -> Tensor:
        padded = pad(x, (0, len(self.scales) - x.shape[-1]))
        x = ((padded if self.permutation is None else padded[..., self.permutation]) * self.scales).to(x.dtype)
        return x if self.rotation is None else (x.reshape(-1, len(self.rotation)) @ self.rotation).reshape(x.shape)


class _Linear(nn.Module):
    def __init__(self, arrays: Mapping[str, Tensor | None], level: Level, outputs: int) -> None:
        from telemath.backends.hf.kernel import multiply

        super().__init__()
        self.multiply, self.arrays, self.level, self.outputs = multiply, dict(arrays), level, outputs

    def forward(self, x: Tensor) -> Tensor:
        return self.multiply(x.flatten(0, -2), self.arrays, self.level, self.outputs).unflatten(0, x.shape[:-1])


class _Embedding(nn.Module):
    def __init__(self, codes: Tensor, scales: Tensor, size: int, dtype: torch.dtype) -> None:
        super().__init__()
        self.codes, self.scales, self.size, self.dtype = codes, scales, size, dtype

    def forward(self, tokens: Tensor) -> Tensor:
        return (self.codes[tokens] * self.scales[tokens][..., None]).flatten(-2)[..., : self.size].to(self.dtype)


class _Builder:
    def __init__(self, weights: Weights, config: Any, device: str) -> None:
        self._weights, self._config, self._device = weights, config, device
        self._dtype = torch.float32 if device == "cpu" else torch.bfloat16
        self._uploaded: dict[int, Tensor] = {}
        self._rotation = cache(lambda size: hadamard(size).sign().to(device, self._dtype) if size > 1 else None)

    def model(self, width: int) -> Any:
        weights = self._weights
        with torch.device("meta"):
            model = AutoModelForCausalLM.from_config(self._config)
        body, size = model.model, weights.architecture.hidden_size
        codes, scales = self._upload(weights.embeddings), self._upload(weights.embedding_scales)
        body.embed_tokens = _Embedding(codes, scales, size, self._dtype)
        body.rotary_emb = type(body.rotary_emb)(self._config).to(self._device)
        for layer, block in zip(body.layers, weights.layers, strict=True):
            self._fill(layer, block, width)
        body.norm = self._normed(body.norm, weights.ends.inputs["final"])
        model.lm_head = self._linear(weights.ends.matrices["head"], "head", width)
        return model

    def _fill(self, layer: Any, block: Block, width: int) -> None:
        layer.input_layernorm = self._normed(layer.input_layernorm, block.inputs["attention"])
        layer.post_attention_layernorm = self._normed(layer.post_attention_layernorm, block.inputs["mlp"])
        for name, matrix in block.matrices.items():
            linear: nn.Module = self._linear(matrix, name, width)
            if source := {"o": "attended", "down": "activated"}.get(name):
                linear = nn.Sequential(self._prepare(block.inputs[source]), linear)
            layer.set_submodule(LINEAR[name], linear)
        if block.head_norms is not None:
            layer.self_attn.q_norm.weight, layer.self_attn.k_norm.weight = map(self._parameter, block.head_norms)

    def _normed(self, norm: Any, vector: Vector) -> nn.Module:
        size = len(norm.weight)
        norm.weight = self._parameter(np.ones(size) if vector.norm is None else vector.norm[:size])
        return nn.Sequential(norm, self._prepare(vector))

    def _prepare(self, vector: Vector) -> nn.Module:
        scales = self._upload(vector.scales) / vector.rotation**0.5
        return _Prepare(scales, self._upload(vector.permutation), self._rotation(vector.rotation))

    def _linear(self, matrix: Matrix, name: str, width: int) -> nn.Module:
        arrays = {part: self._upload(getattr(matrix, part)) for part in ("planes", "scales", "offsets", "bias")}
        arrays["planes"] = arrays["planes"].view(torch.int32)
        return _Linear(arrays, matrix.levels[width], self._weights.architecture.shape(name)[0])

    def _parameter(self, array: Any) -> nn.Parameter:
        return nn.Parameter(torch.tensor(array, dtype=self._dtype, device=self._device), requires_grad=False)

    def _upload(self, array: Any) -> Any:
        if array is not None and id(array) not in self._uploaded:
            self._uploaded[id(array)] = torch.tensor(array, device=self._device)
        return self._uploaded.get(id(array))
