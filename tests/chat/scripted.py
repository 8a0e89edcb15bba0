"""A backend that writes what it is told to, under the real loop and a real tokenizer.

It stands in for the thinking and tool-calling models that are too large to run in tests.
"""

import threading

import numpy as np
from transformers import PreTrainedTokenizerFast

from telemath.card import ErrorCard, WidthError
from tests.conftest import SMALL_MODEL

_TURN = "<|im_start|>{{ m.role }}\n{{ m.content }}%s<|im_end|>\n"
_CALLS = (
    "{% for c in m.tool_calls %}<tool_call>\n"
    '{"name": "{{ c.function.name }}", "arguments": {{ c.function.arguments | tojson }}}\n</tool_call>{% endfor %}'
)
_HEADER = "<|im_start|>assistant\n"
PLAIN = "{% for m in messages %}" + _TURN % "" + "{% endfor %}" + _HEADER + "{{ '' }}"
OPENS_THINKING = PLAIN + "<think>\n{{ '' }}"
WITH_TOOLS = (
    "{% if tools %}<|im_start|>system\nNative tools: {{ tools | tojson }}<|im_end|>\n{% endif %}"
    "{% for m in messages %}" + _TURN % _CALLS + "{% endfor %}" + _HEADER
    + "{% if enable_thinking is false %}<think>\n\n</think>\n\n{% endif %}"
)  # fmt: skip


def save_tokenizer(folder, template, tags=()):
    tokenizer = PreTrainedTokenizerFast.from_pretrained(SMALL_MODEL)
    tokenizer.add_tokens(list(tags))
    tokenizer.chat_template = template
    tokenizer.save_pretrained(folder)
    return tokenizer


class Tokens(list):
    def fork(self):
        return Tokens(self)

    def trim(self, length):
        del self[length:]


class ScriptedBackend:
    """Follows the first of `scripts` that fits the assistant's turn so far, and ends the turn when none does."""

    name, widths, context = "scripted", (4, 8), 2048
    card = ErrorCard(tokens=1, widths={4: WidthError(kl=0.05, top1=0.9), 8: WidthError(kl=0.001, top1=1)})

    def __init__(self, folder, tokenizer):
        self.folder, self.tokenizer, self.vocab_size = folder, tokenizer, len(tokenizer)
        self._ids = tokenizer.get_vocab()
        self._start = self._ids["<|im_start|>"]
        self.gate = threading.Event()
        """Cleared, it holds up the next pass."""
        self.says()

    def says(self, *scripts):
        self._scripts = ["".join(self.tokenizer.tokenize(f"assistant\n{script}")) for script in scripts]
        self.passes = 0
        self.gate.set()

    def new_cache(self):
        return Tokens()

    def forward(self, runs):
        self.gate.wait()
        self.passes += 1
        results = []
        for run in runs:
            run.cache.extend(run.tokens)
            ends = range(len(run.cache) - run.outputs + 1, len(run.cache) + 1)
            results.append(np.array([self._logits(run.cache[:end]) for end in ends]).reshape(-1, self.vocab_size))
        return results

    def cache_bytes(self, caches, growth=()):
        return sum(map(len, caches)) + sum(growth)

    def device_bytes(self):
        return None

    def close(self):
        pass

    def _logits(self, tokens):
        self.last_seen = tokens
        turn = "".join(self.tokenizer.convert_ids_to_tokens(tokens[len(tokens) - tokens[::-1].index(self._start) :]))
        rest = next((script[len(turn) :] for script in self._scripts if script.startswith(turn)), "")
        logits = np.zeros(self.vocab_size, np.float32)
        logits[self.tokenizer.eos_token_id] = 10
        for length in range(1, min(len(rest), 16) + 1):
            if rest[:length] in self._ids:
                logits[self._ids[rest[:length]]] = 20 + length
        return logits
