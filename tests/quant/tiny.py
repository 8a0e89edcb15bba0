"""Tiny transformers models with random weights, and a tokenizer with a token for each byte."""

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedTokenizerFast

END = 257
"""The token that ends a reply."""
SIZES = {  # none is a multiple of a tile or a group
    "vocab_size": 267,
    "hidden_size": 60,
    "intermediate_size": 100,
    "num_hidden_layers": 2,
    "num_attention_heads": 6,
    "num_key_value_heads": 2,
    "max_position_embeddings": 1024,
}
_TEMPLATE = (
    "{% for m in messages %}<s>{{ m.role }}\n{{ m.content }}</s>{% endfor %}"
    "{% if add_generation_prompt %}<s>assistant\n{{ '' }}{% endif %}"
)


def byte_tokenizer():
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    codec = Tokenizer(models.BPE({letter: index for index, letter in enumerate(alphabet)}, []))
    codec.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    codec.decoder = decoders.ByteLevel()
    codec.add_special_tokens(["<s>", "</s>"])
    return PreTrainedTokenizerFast(tokenizer_object=codec, bos_token="<s>", eos_token="</s>", chat_template=_TEMPLATE)


@torch.no_grad()
def save_model(folder, kind="llama", seed=0, shard_size="1GB", dtype=torch.float32, **fields):
    """Norms and biases are random too, and every weight is large enough to matter, so that ignoring one shows."""
    config = AutoConfig.for_model(kind, **{**SIZES, "bos_token_id": END - 1, "eos_token_id": END, **fields})
    model, generator = AutoModelForCausalLM.from_config(config).eval(), torch.Generator().manual_seed(seed)
    for name, weights in model.named_parameters():
        weights.normal_(generator=generator)
        if "norm" in name:
            weights.mul_(0.25).add_(1)
        elif weights.ndim == 1:
            weights.mul_(0.3)
        else:
            weights.mul_((2 if "embed" in name or "head" in name else 1) / weights.shape[1] ** 0.5)
    model.to(dtype).save_pretrained(folder, max_shard_size=shard_size)
    byte_tokenizer().save_pretrained(folder)
    return folder


@torch.no_grad()
def expected_logits(model, tokens):
    """What transformers computes from a folder or a name."""
    return AutoModelForCausalLM.from_pretrained(model, dtype=torch.float32)(torch.tensor([tokens])).logits[0].numpy()
