"""A transformers model as one rung of a ladder."""

import inspect
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import pad

from telemath.backends.base import Run
from telemath.backends.hf.cache import KeyValues, gather, scatter
from telemath.errors import InputError

_UNSTATED_CONTEXT = 2048
_SHORT = 12  # tokens; runs no longer than a step with its draft share a batch
_NEVER = -1e4  # the logit of a token that the tokenizer has and the model lacks


class Pretrained:
    def __init__(self, model: Any, tokens: int = 0) -> None:
        """Logits cover at least `tokens`."""
        self.model, self._tokens = model.eval().requires_grad_(False), tokens
        self._takes = inspect.signature(model.forward).parameters
        self._token_bytes = 0
        config = model.config.get_text_config()
        self.vocab_size = config.vocab_size
        self.context = getattr(config, "max_position_embeddings", None) or _UNSTATED_CONTEXT
        if (rope := getattr(config, "rope_parameters", None) or {}).get("rope_type") == "longrope":
            self.context = rope["original_max_position_embeddings"]  # past it, keys that are cached turn stale

    def new_cache(self) -> KeyValues:
        return KeyValues()

    def cache_bytes(self, caches: Iterable[KeyValues], growth: Iterable[int] = ()) -> int:
        """A pass pads its sequences to the longest, and copies them twice."""
        held = list({id(cache.tensors): cache.tensors[0].shape[2] for cache in caches if cache.tensors}.values())
        return self._token_bytes * (sum(held) + 2 * sum(max(held, default=0) + tokens for tokens in growth))

    def device_bytes(self) -> int | None:
        device = self.model.device
        return torch.cuda.mem_get_info(device)[0] if device.type == "cuda" else None

    def close(self) -> None:
        pass

    @torch.no_grad()
    def forward(self, runs: Sequence[Run]) -> list[NDArray[np.float32]]:
        if not all(0 <= min(run.tokens) <= max(run.tokens) < self.vocab_size for run in runs):
            raise InputError(f"Token ids must be from 0 to {self.vocab_size - 1}")  # on CUDA it would end the process
        batches: dict[int, dict[int, Run]] = {}  # of runs that are about as long, so that little is padding
        for index, run in enumerate(runs):
            batches.setdefault((len(run.tokens) // (_SHORT + 1)).bit_length(), {})[index] = run
        found: dict[int, Tensor] = {}
        for batch in batches.values():
            found |= dict(zip(batch, self._pass(list(batch.values())), strict=True))
        return [self._wanted(found[index], run) for index, run in enumerate(runs)]

    def _pass(self, runs: Sequence[Run]) -> list[Tensor]:
        """Caches are padded on the left, and new tokens on the right, where no real token attends to the padding."""
        caches, counts, device = [run.cache for run in runs], [len(run.tokens) for run in runs], self.model.device
        batch, past, size = gather(caches), max(map(len, caches)), max(counts)
        lengths = torch.tensor([[len(cache)] for cache in caches], device=device)
        kept = max(size - min(len(run.tokens) - run.outputs for run in runs), 1)
        optional = {
            "position_ids": (lengths + torch.arange(size, device=device)).clamp_max(self.context - 1),
            "logits_to_keep": kept,
        }
        logits = self.model(
            input_ids=torch.tensor([[*run.tokens, *[0] * (size - len(run.tokens))] for run in runs], device=device),
            attention_mask=(torch.arange(past + size, device=device) >= past - lengths).long(),
            use_cache=True,
            **{"cache" if "cache" in self._takes else "past_key_values": batch},
            **{name: value for name, value in optional.items() if name in self._takes},
        ).logits[:, -kept:]
        scatter(batch, caches, counts)
        self._token_bytes = self._token_bytes or sum(tensor[:, :, 0].nbytes for tensor in caches[0].tensors)
        return [rows[: max(kept - (size - count), 0)] for rows, count in zip(logits, counts, strict=True)]

    def _wanted(self, logits: Tensor, run: Run) -> NDArray[np.float32]:
        wanted = logits[len(logits) - run.outputs :].float()
        return pad(wanted, (0, max(self._tokens - wanted.shape[1], 0)), value=_NEVER).cpu().numpy()
