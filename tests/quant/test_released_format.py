"""A checkpoint of format version 1, which every later release must open and run. Never make it again.

It is `telemath quantize` of a random Qwen3 with biases. Beside it are the logits of its last six positions:
from transformers, and at each width from `plain_logits`.
"""

from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

from telemath import backends
from telemath.backends.measure import divergence
from telemath.engine.vocabulary import Vocabulary
from telemath.quant.checkpoint import open_checkpoint
from tests.backends.running import logits_of
from tests.backends.synthetic import plain_logits

FOLDER = Path(__file__).parent / "version1" / "checkpoint"
EXPECTED = load_file(FOLDER.parent / "expected.safetensors")
TOKENS = EXPECTED["tokens"].tolist()


@pytest.fixture(scope="module")
def backend():
    with closing(backends.load(FOLDER)) as backend:
        yield backend


@pytest.mark.parametrize("width", range(2, 9))
def test_each_width_means_what_it_did(backend, width):
    expected = EXPECTED[str(width)]
    plain = plain_logits(open_checkpoint(FOLDER).weights, TOKENS, [width] * len(TOKENS))
    np.testing.assert_allclose(plain[-6:], expected, atol=1e-4)
    assert np.linalg.norm(logits_of(backend, TOKENS, width)[-6:] - expected) < 0.04 * np.linalg.norm(expected)


def test_it_is_still_the_model_that_it_was_made_from(backend):
    assert divergence(EXPECTED["unquantized"], logits_of(backend, TOKENS, 8)[-6:]).mean() < 0.01
    text = "<s>user\nA checkpoint that was written once must open for ever, in every café.</s>"
    assert Vocabulary(FOLDER).encode(text) == TOKENS
    assert backend.card.narrowest(0.01) > backend.card.narrowest(0.5)
