"""Reads a transformers configuration, and refuses by name whatever the nested format cannot express."""

import json
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from transformers import AutoConfig

from telemath.errors import ModelError
from telemath.quant.checkpoint import first_problem
from telemath.quant.format import Architecture

_MODEL_TYPES = ("llama", "qwen2", "qwen3")
_ROPE_TYPES = ("default", "linear", "llama3", "yarn")  # those whose frequencies do not change with the length


def read_config(folder: Path) -> Any:
    try:
        fields = json.loads((folder / "config.json").read_bytes())
        _require("model_type", fields.get("model_type"), *_MODEL_TYPES)
        config = AutoConfig.from_pretrained(folder, trust_remote_code=False, attn_implementation="sdpa")
    except ModelError:
        raise
    except Exception as error:  # transformers' validators raise errors of many kinds
        raise ModelError(f"{folder / 'config.json'} cannot be read: {' '.join(str(error).split())}") from None

    for name in ("quantization_config", "auto_map"):
        _require(name, fields.get(name), None)
    for name in config.architectures or ():
        if not name.endswith("ForCausalLM"):
            raise ModelError(f"The model's architecture {name} is not a causal language model")
    _require("hidden_act", config.hidden_act, "silu", "swish")
    _require("is_causal", fields.get("is_causal", True), True)
    _require("rope_type", config.rope_parameters["rope_type"], *_ROPE_TYPES)
    _require("partial_rotary_factor", config.rope_parameters.get("partial_rotary_factor", 1.0), 1.0)
    if "sliding_attention" in getattr(config, "layer_types", ()) or config.model_type == "llama":
        _require("sliding_window", getattr(config, "sliding_window", None), None)
    return config


def architecture_of(config: Any, rope_scale: float) -> Architecture:
    try:
        return Architecture(
            layers=config.num_hidden_layers,
            hidden_size=config.hidden_size,
            mlp_size=config.intermediate_size,
            heads=config.num_attention_heads,
            kv_heads=config.num_key_value_heads,
            head_size=getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads,
            vocab_size=config.vocab_size,
            context=config.max_position_embeddings,
            norm_epsilon=config.rms_norm_eps,
            rope_scale=rope_scale,
        )
    except ValidationError as error:
        raise ModelError(f"The model's sizes cannot be used: {first_problem(error)}") from None


def _require(name: str, value: object, *implemented: object) -> None:
    if value not in implemented:
        options = f" (implemented: {', '.join(map(str, implemented))})" if implemented != (None,) else ""
        raise ModelError(f"The CPU backend does not implement this model's {name} = {value!r}{options}")
