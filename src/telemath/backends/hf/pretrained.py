"""Loads any causal model, or a ladder of GPTQ checkpoints, through transformers."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from transformers import AutoConfig, AutoModelForCausalLM

from telemath.backends.base import Run
from telemath.backends.device import usable_device
from telemath.backends.hf.model import Pretrained
from telemath.backends.ladder import Ladder, home, settle
from telemath.backends.measure import divergence
from telemath.errors import ModelError, TelemathError, require_extra
from telemath.loading import WEIGHTS_ONLY
from telemath.quant.architecture import require_causal
from telemath.quant.autogptq import quantization_of
from telemath.quant.texts import load_tokenizer

_ORDINARY_LAYERS = {"full_attention", "sliding_attention"}


def load_pretrained(sources: Mapping[int, Path], device: str | None) -> Ladder:
    device, widest = usable_device(device), sources[max(sources)]
    methods = {quantization_of(source).get("quant_method") for source in sources.values()}
    if "gptq" in methods:
        require_extra("gptq", "gptqmodel", "optimum")
    folder, tokens = home(sources, f"transformers {device}"), len(load_tokenizer(widest))
    with _explained(f"transformers cannot load {widest}"):
        config = AutoConfig.from_pretrained(widest, trust_remote_code=False)
    require_causal(config)
    if unusual := set(getattr(config.get_text_config(), "layer_types", None) or ()) - _ORDINARY_LAYERS:
        raise ModelError(f"The model has {min(unusual)} layers, whose cache cannot be forked or trimmed")

    halves = torch.bfloat16 if config.dtype == torch.bfloat16 else torch.float16
    dtype = (torch.float32 if device == "cpu" else "auto") if methods == {None} else halves
    rungs: dict[int, Pretrained] = {}
    for width in sorted(sources, reverse=True):
        model = _load(sources[width], device, dtype)
        if rungs:
            _share_ends(rungs[max(rungs)].model, model)
        rungs[width] = Pretrained(model, tokens)
    with _explained("The model's cache cannot be batched, forked and trimmed"):
        _check(rungs[max(rungs)], max(rungs))
    return settle(Ladder("transformers", rungs), folder, widest)


def _load(source: Path, device: str, dtype: Any) -> Any:
    options = {"dtype": dtype, "device_map": {"": device}, **WEIGHTS_ONLY}
    with _explained(f"transformers cannot load {source}"):
        loaded: Any = AutoModelForCausalLM.from_pretrained(source, output_loading_info=True, **options)
    model, report = loaded
    if report["missing_keys"]:  # transformers would make them up
        raise ModelError(f"The files in {source} have no tensor {min(report['missing_keys'])}")
    return model


def _share_ends(widest: Any, model: Any) -> None:
    model.set_input_embeddings(widest.get_input_embeddings())
    model.set_output_embeddings(widest.get_output_embeddings())


@torch.no_grad()
def _check(rung: Pretrained, width: int) -> None:
    """Forked, trimmed and batched beside a longer sequence, a cache must give what the model gives without one."""
    tokens = np.random.default_rng(0).integers(min(rung.vocab_size, 1000), size=8).tolist()
    inputs = torch.tensor([tokens], device=rung.model.device)
    expected = rung.model(input_ids=inputs, use_cache=False).logits[0].float().cpu().numpy()

    cache = rung.new_cache()
    rung.forward([Run(cache, tokens[:7], [width] * 7, 0)])
    fork = cache.fork()
    fork.trim(3)
    found = np.concatenate(rung.forward([Run(fork, tokens[3:7], [width] * 4, 4), Run(cache, tokens[7:], [width])]))
    error = divergence(expected[3:], found[:, : expected.shape[1]]).mean()
    if not error < (1e-4 if rung.model.dtype == torch.float32 else 0.1):
        raise ValueError(f"its output then changes, by a KL divergence of {error:.2g}")


@contextmanager
def _explained(what: str) -> Iterator[None]:
    try:
        yield
    except TelemathError:
        raise
    except Exception as error:  # every architecture and kernel has errors of its own
        cause = str(error).strip().partition("\n")[0]
        raise ModelError(f"{what}: {cause or type(error).__name__}") from error
