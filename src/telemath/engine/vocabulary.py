"""A checkpoint's tokenizer, as the loop and its policies use it."""

import json
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path

from tokenizers import Tokenizer
from tokenizers.decoders import DecodeStream
from transformers import PreTrainedTokenizerFast

from telemath.errors import ModelError


class Vocabulary:
    def __init__(self, folder: Path) -> None:
        self.tokenizer = PreTrainedTokenizerFast.from_pretrained(folder)
        # A copy of our own: transformers changes its tokenizer's settings from call to call.
        self._codec = Tokenizer.from_file(str(folder / "tokenizer.json"))
        self._codec.no_truncation()
        self._codec.no_padding()
        self.size = self._codec.get_vocab_size()

        declared = [self.tokenizer.eos_token_id]
        for path in (folder / "generation_config.json", folder / "config.json"):
            if path.is_file():
                try:
                    ids = json.loads(path.read_bytes()).get("eos_token_id")
                except (ValueError, AttributeError) as error:
                    raise ModelError(f"The model's {path.name} is not a JSON object: {error}") from None
                declared += ids if isinstance(ids, list) else [ids]
        self.eos = frozenset(token for token in declared if token is not None)

        # Some tokenizers add or strip a space at the start of a text. Text is handled after an anchor to avoid that.
        self._anchor = self._encode("\n")
        self._anchor_text = self._codec.decode(self._anchor, skip_special_tokens=False)

    @cached_property
    def pieces(self) -> Sequence[str]:
        anchored = [[*self._anchor, token] for token in range(self.size)]
        return [
            text[len(self._anchor_text) :] for text in self._codec.decode_batch(anchored, skip_special_tokens=False)
        ]

    def encode(self, text: str) -> list[int]:
        tokens = self._encode(text)
        if self._codec.decode([*self._anchor, *tokens], skip_special_tokens=False) == self._anchor_text + text:
            return tokens
        anchored = self._encode("\n" + text)
        return anchored[len(self._anchor) :] if anchored[: len(self._anchor)] == self._anchor else tokens

    def decoder(self) -> Callable[[int], str]:
        """For one reply: takes each token in turn, and returns the characters that it completes."""
        stream = DecodeStream(skip_special_tokens=False)

        def step(token: int) -> str:
            nonlocal stream
            try:
                return "" if token in self.eos else stream.step(self._codec, token) or ""
            except Exception as error:  # the tokenizers library raises bare Exceptions
                if "Invalid prefix" not in str(error):
                    raise
            # A stray byte makes a byte-fallback tokenizer take back the characters that stand before it.
            stream = DecodeStream([token], skip_special_tokens=False)
            return "\ufffd" + self.pieces[token]

        return step

    def _encode(self, text: str) -> list[int]:
        return self._codec.encode(text, add_special_tokens=False).ids
