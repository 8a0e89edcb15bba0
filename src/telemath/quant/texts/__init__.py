"""Conversations that we wrote, for calibration and for the error card."""

import json
from importlib.resources import files
from pathlib import Path
from typing import Any

from telemath.errors import ModelError

Conversation = list[dict[str, str]]


def shipped(name: str) -> dict[str, Any]:
    return json.loads(files(__name__).joinpath(f"{name}.json").read_bytes())


def load_tokenizer(folder: Path) -> Any:
    from transformers import AutoTokenizer

    try:
        return AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
    except Exception as error:  # the tokenizers library raises bare Exceptions
        raise ModelError(f"The tokenizer in {folder} cannot be read: {' '.join(str(error).split())}") from None


def tokenize(tokenizer: Any, conversation: Conversation) -> list[int]:
    """In the model's chat form, ready for a reply if the user spoke last; as plain text if it has no template."""
    if not tokenizer.chat_template:
        return tokenizer.encode("".join(message["content"] + "\n\n" for message in conversation))
    asking = conversation[-1]["role"] == "user"
    return tokenizer.apply_chat_template(conversation, add_generation_prompt=asking, return_dict=False)
