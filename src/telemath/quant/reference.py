"""The unquantized model, as transformers computes it, with one layer in memory at a time."""

from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from pathlib import Path
from typing import Any

import torch
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from torch import Tensor, nn
from transformers import AutoModelForCausalLM

from telemath.errors import ModelError
from telemath.quant.architecture import architecture_of, read_config
from telemath.quant.format import LAYER
from telemath.quant.source import weight_files

LINEAR = {name: f"self_attn.{name}_proj" for name in "qkvo"} | {
    name: f"mlp.{name}_proj" for name in ("gate", "up", "down")
}
_EMBEDDINGS, _HEAD = "model.embed_tokens.weight", "lm_head.weight"
_ROWS = 4096  # of the embeddings or the head, read at once


class Reference:
    def __init__(self, folder: Path, device: str = "cpu", gptq: bool = False) -> None:
        """Of a `gptq` checkpoint, only the ends and `stored` tensors can be used."""
        self.device, self._files = device, {}
        config = read_config(folder, gptq)
        shape, longest = architecture_of(config, 1), 0
        for path in weight_files(folder):
            try:
                with safe_open(path, "pt") as file:
                    self._files.update(dict.fromkeys(file.keys(), path))
                    longest = max([longest, *(size for key in file.keys() for size in file.get_slice(key).get_shape())])  # noqa: SIM118
            except SafetensorError as error:
                raise ModelError(f"{path} is damaged: {error}") from None
        if max(*shape.shape("q"), *shape.shape("up"), shape.vocab_size) > longest:
            raise ModelError(f"{folder / 'config.json'} describes a larger model than the files hold")
        try:
            with torch.device("meta"):
                self._model = AutoModelForCausalLM.from_config(config).model.eval()
            self._rotary = type(self._model.rotary_emb)(config)
        except Exception as error:  # transformers takes many settings on trust
            raise ModelError(f"{folder / 'config.json'} cannot be used: {error!r}") from None
        self._rotary.to(device)
        self._embeddings, self._head = _EMBEDDINGS, _HEAD
        if config.tie_word_embeddings:  # either name may hold the shared matrix
            self._embeddings = _HEAD if _HEAD in self._files and _EMBEDDINGS not in self._files else _EMBEDDINGS
            self._head = _HEAD if _HEAD in self._files else _EMBEDDINGS
        self.architecture = architecture_of(config, self._rotary.attention_scaling)
        self.frequencies: Tensor = self._rotary.inv_freq

    def embeddings(self) -> Iterator[Tensor]:
        """The embedding matrix, some rows at a time."""
        return self._rows(self._embeddings)

    def head(self) -> Iterator[Tensor]:
        return self._rows(self._head)

    def final_norm(self) -> nn.Module:
        return self._load(self._model.norm, "model.norm")

    def layer(self, index: int) -> Any:
        return self._load(self._model.layers[index], f"model.layers.{index}")

    def embed(self, sequences: Sequence[Sequence[int]]) -> list[Tensor]:
        """The first layer's input, [tokens, hidden size], for each sequence."""
        tokens = torch.tensor([token for sequence in sequences for token in sequence], device=self.device)
        states = torch.zeros(len(tokens), self.architecture.hidden_size, device=self.device)
        for index, rows in enumerate(self.embeddings()):
            here = tokens // _ROWS == index
            states[here] = rows[tokens[here] % _ROWS]
        return list(states.split([len(sequence) for sequence in sequences]))

    def run(self, layer: Any, state: Tensor, watch: Callable[[str, Tensor], None] | None = None) -> Tensor:
        """One sequence through one layer. `watch` gets each input of `format.LAYER` by name."""
        hooks = [
            linear(layer, names[0]).register_forward_pre_hook(lambda _, x, source=source: watch(source, x[0][0]))
            for source, names in LAYER.items()
            if watch
        ]
        positions = torch.arange(len(state), device=self.device)[None]
        state = layer(state[None], position_embeddings=self._rotary(state, positions))[0]  # causal by default
        for hook in hooks:
            hook.remove()
        return state

    def logits(self, state: Tensor) -> Tensor:
        normal = self.final_norm()(state)
        return torch.cat([normal @ rows.T for rows in self.head()], dim=1)

    def stored(self, name: str) -> NDArray[Any] | None:
        """A tensor as it is in the files, with floats as float32."""
        if name not in self._files:
            return None
        with safe_open(self._files[name], "pt") as file:
            tensor = file.get_tensor(name)
        return (tensor.float() if tensor.is_floating_point() else tensor).numpy()

    def _load(self, empty: nn.Module, prefix: str) -> nn.Module:
        weights = {
            name: self.read(f"{prefix}.{name}", tuple(tensor.shape)) for name, tensor in empty.state_dict().items()
        }
        module = deepcopy(empty)
        module.load_state_dict(weights, assign=True)
        return module.requires_grad_(False)

    def _rows(self, name: str) -> Iterator[Tensor]:
        shape = self.architecture.shape("head")
        return (self.read(name, shape, slice(start, start + _ROWS)) for start in range(0, shape[0], _ROWS))

    def read(self, name: str, shape: tuple[int, ...], rows: slice = slice(None)) -> Tensor:
        if name not in self._files:
            raise ModelError(f"The model's files have no tensor {name}")
        with safe_open(self._files[name], "pt") as file:  # closed at once, so that the mapping leaves memory
            stored = file.get_slice(name)
            if tuple(stored.get_shape()) != shape:
                raise ModelError(f"{name} has the shape {stored.get_shape()}, but config.json implies {list(shape)}")
            if stored.get_dtype() not in ("BF16", "F16", "F32", "F64"):
                raise ModelError(f"The model's tensor {name} is already quantized, to {stored.get_dtype()}")
            tensor = stored[rows].to(self.device, torch.float32, copy=True)
        if not tensor.sum().isfinite():
            raise ModelError(f"The model's tensor {name} holds NaN or infinity")
        return tensor


def linear(layer: Any, matrix: str) -> Any:
    return layer.get_submodule(LINEAR[matrix])
