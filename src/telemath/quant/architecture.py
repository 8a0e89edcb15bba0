"""Reads a transformers configuration, and refuses by name whatever the nested format cannot express."""

import json
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from transformers import AutoConfig

from telemath.errors import ModelError, UnsupportedError, first_problem
from telemath.quant.autogptq import BITS, format_of, quantization_of
from telemath.quant.format import Architecture

MAX_LAYERS = 1024
_MODEL_TYPES = ("llama", "qwen2", "qwen3")
_ROPE_TYPES = ("default", "linear", "llama3", "yarn")  # those whose frequencies do not change with the length


def read_config(folder: Path, gptq: bool = False) -> Any:
    """With `gptq`, the model may be a GPTQ checkpoint."""
    try:
        fields = json.loads((folder / "config.json").read_bytes())
        _require("model_type", fields.get("model_type"), *_MODEL_TYPES)
        if isinstance(layers := fields.get("num_hidden_layers"), int) and layers > MAX_LAYERS:
            raise ModelError(f"The model has {layers} layers, and the limit is {MAX_LAYERS}")
        config = AutoConfig.from_pretrained(folder, trust_remote_code=False, attn_implementation="sdpa")
    except ModelError:
        raise
    except Exception as error:  # transformers' validators raise errors of many kinds
        raise ModelError(f"{folder / 'config.json'} cannot be read: {' '.join(str(error).split())}") from None

    require_causal(config)
    _require("auto_map", fields.get("auto_map"), None)
    if (settings := quantization_of(folder)) and gptq:
        _require_plain_gptq(settings)
    else:
        _require("quantization_config", settings or None, None)
    _require("hidden_act", config.hidden_act, "silu", "swish")
    _require("is_causal", fields.get("is_causal", True), True)
    _require("rope_type", config.rope_parameters["rope_type"], *_ROPE_TYPES)
    _require("partial_rotary_factor", config.rope_parameters.get("partial_rotary_factor", 1.0), 1.0)
    if "sliding_attention" in getattr(config, "layer_types", ()) or config.model_type == "llama":
        _require("sliding_window", getattr(config, "sliding_window", None), None)
    return config


def require_causal(config: Any) -> None:
    for name in map(str, config.architectures or ()):
        if not name.endswith(("ForCausalLM", "LMHeadModel", "ForConditionalGeneration")) or config.is_encoder_decoder:
            raise ModelError(f"The model's architecture {name} is not a causal language model")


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


def _require_plain_gptq(settings: dict[str, Any]) -> None:
    _require("quant_method", settings.get("quant_method"), "gptq")
    _require("GPTQ format", format_of(settings), "gptq", "gptq_v2")
    _require("bits", settings.get("bits"), *BITS)
    _require("pack_dtype", settings.get("pack_dtype", "int32"), "int32")
    for name in ("lm_head", "dynamic", "modules_in_block_to_quantize", "is_marlin_format", "rotation", "adapter"):
        _require(name, settings.get(name) or None, None)


def _require(name: str, value: object, *implemented: object) -> None:
    if value not in implemented:
        options = f" (implemented: {', '.join(map(str, implemented))})" if implemented != (None,) else ""
        raise UnsupportedError(f"The CPU backend does not implement this model's {name} = {value!r}{options}")
