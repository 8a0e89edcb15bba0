"""At 8 bits, a converted model gives the logits that transformers gives."""

from contextlib import closing

import pytest
import torch
from safetensors.torch import load_file, save_file

from telemath import backends
from telemath.backends.measure import divergence
from telemath.quant.texts import load_tokenizer
from tests.backends.running import logits_of, random_tokens
from tests.conftest import SMALL_MODEL
from tests.quant.tiny import expected_logits, save_model

TOKENS = random_tokens(300)  # five pages of the cache, and three passes


def rope(kind, **fields):
    return {"rope_parameters": {"rope_type": kind, "rope_theta": 500.0, "factor": 4.0, **fields}}


MODELS = {
    "llama": {},
    "llama, tied, one head each": {"tie_word_embeddings": True, "num_key_value_heads": 6},
    "llama, every bias, one shared head": {"attention_bias": True, "mlp_bias": True, "num_key_value_heads": 1},
    "llama, bfloat16 shards": {"dtype": torch.bfloat16, "shard_size": "40KB", "rms_norm_eps": 0.05},
    "llama, a large vocabulary": {"vocab_size": 4100, "hidden_size": 192, "intermediate_size": 512},
    "llama3 rope": rope("llama3", low_freq_factor=1.0, high_freq_factor=4.0, original_max_position_embeddings=64),
    "linear rope": rope("linear"),
    "qwen2": {"kind": "qwen2"},
    "qwen2, tied, yarn": {
        "kind": "qwen2",
        "tie_word_embeddings": True,
        **rope("yarn", original_max_position_embeddings=256),
    },
    "qwen2, an unused window": {"kind": "qwen2", "use_sliding_window": False, "sliding_window": 16},
    "qwen3": {"kind": "qwen3", "head_dim": 72},
    "qwen3, tied, biases": {"kind": "qwen3", "head_dim": 128, "tie_word_embeddings": True, "attention_bias": True},
}


def error_at_8_bits(model, expected):
    with closing(backends.load(model)) as backend:
        return divergence(expected, logits_of(backend, TOKENS, 8))


@pytest.mark.parametrize("name", MODELS)
def test_a_tiny_model_matches(tmp_path, model_cache, name):
    kl = error_at_8_bits(save_model(tmp_path, **MODELS[name]), expected_logits(tmp_path, TOKENS))
    assert kl.mean() < 0.005 and kl.max() < 0.04


def test_tied_weights_may_be_stored_under_the_heads_name(tmp_path, model_cache):
    expected = expected_logits(save_model(tmp_path, tie_word_embeddings=True), TOKENS)
    tensors = load_file(tmp_path / "model.safetensors")
    tensors["lm_head.weight"] = tensors.pop("model.embed_tokens.weight")
    save_file({name: tensor.clone() for name, tensor in tensors.items()}, tmp_path / "model.safetensors")
    assert error_at_8_bits(tmp_path, expected).mean() < 0.005


def test_a_real_model_matches():
    conversation = [
        {"role": "user", "content": "A ferry takes 45 cars a trip. How many trips do 320 cars need, and why?"},
        {
            "role": "assistant",
            "content": "Divide the cars by the capacity: 320 / 45 is a little more than 7. Seven trips carry "
            "7 * 45 = 315 cars, which leaves 5 on the quay, so the ferry has to cross 8 times.\n\nFerries were once "
            "the only way over most wide rivers. Many towns grew up around a landing stage, and kept its name long "
            "after a bridge had put the boatmen out of work.\n\n```python\ndef trips(cars, capacity):\n"
            "    return -(-cars // capacity)\n```",
        },
    ]
    with closing(backends.load(SMALL_MODEL)) as backend:
        tokens = load_tokenizer(backend.folder).apply_chat_template(conversation, return_dict=False)
        kl = divergence(expected_logits(SMALL_MODEL, tokens), logits_of(backend, tokens, 8))
    print(f"KL {kl.mean():.5f} +- {1.96 * kl.std() / len(kl) ** 0.5:.5f} on {len(kl)} tokens")
    assert kl.mean() <= 0.005
