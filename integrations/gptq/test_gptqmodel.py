"""Against gptqmodel itself. It needs the `gptq` extra. TELEMATH_TEST_LADDER names a ladder that is already made."""

import os
from importlib.util import find_spec

import numpy as np
import pytest
import torch

from telemath import backends
from telemath.backends.measure import divergence
from telemath.lang.styles import messages
from telemath.langchain import ChatTSAR
from telemath.quant.autogptq import quantization_of, read_matrix
from telemath.quant.reference import Reference
from telemath.quantize import quantize_ladder
from telemath.quantize.rung import make_rung
from tests.backends.running import logits_of, random_tokens
from tests.conftest import SMALL_MODEL
from tests.quant.tiny import save_model

pytestmark = pytest.mark.skipif(not find_spec("gptqmodel"), reason="It needs the gptq extra.")
BACKENDS = ("cpu", "transformers")


@pytest.fixture(scope="module")
def ladder(tmp_path_factory):
    folder = os.environ.get("TELEMATH_TEST_LADDER")
    if not folder:
        quantize_ladder(SMALL_MODEL, folder := tmp_path_factory.mktemp("ladder"), tokens=2048)
    return {bits: f"{folder}/{bits}-bit" for bits in (8, 4, 3)}


@pytest.mark.parametrize(
    ("bits", "options"),
    [
        (2, {"sym": False, "group_size": 32}),
        (2, {"format": "gptq_v2", "group_size": 16}),
        (3, {"sym": False, "desc_act": True}),
        (3, {"sym": False, "format": "gptq_v2", "group_size": -1}),
        (4, {"sym": False, "desc_act": True, "group_size": 16}),
        (4, {"format": "gptq_v2", "group_size": 128}),
        (8, {"sym": False, "group_size": -1}),
        (8, {"format": "gptq_v2", "desc_act": True}),
    ],
)
def test_our_reader_gives_its_weights(tmp_path, model_cache, bits, options):
    from gptqmodel import GPTQModel

    sizes = {"hidden_size": 128, "intermediate_size": 256, "num_attention_heads": 4, "num_hidden_layers": 1}
    model, folder = save_model(tmp_path / "model", **sizes), tmp_path / "gptq"
    text = [random_tokens(256, seed) for seed in range(2)]
    make_rung(model, folder, bits, text, "cpu", act_group_aware=False, **options)
    theirs = GPTQModel.load(str(folder), device="cpu", backend="gptq_torch", dtype=torch.float16).model
    files = Reference(folder, gptq=True)
    layers = {name: layer for name, layer in theirs.named_modules() if hasattr(layer, "qweight")}
    assert len(layers) == 7
    for name, layer in layers.items():
        expected = layer.dequantize_weight().T
        ours = read_matrix(files.stored, name, tuple(expected.shape), quantization_of(folder)).weights()
        assert expected.new_tensor(ours).equal(expected), name  # it rounds each product to 16 bits
    assert backends.load(folder).name == "cpu"


def test_both_backends_compute_the_same_across_widths(ladder):
    from telemath.engine.chat import load

    loaded = [load({"model": ladder, "backend": name}) for name in BACKENDS]
    tokens = loaded[0].template.encode("A baker fills 14 trays with 12 rolls each, and sells 95 of the rolls.")[:18]
    theirs, ours = (logits_of(each.runner.backend, tokens, [8] * 6 + [4] * 6 + [3] * 6) for each in reversed(loaded))
    assert np.mean(divergence(theirs, ours)) < 0.03


@pytest.mark.parametrize("backend", BACKENDS)
def test_the_width_follows_the_phase(ladder, backend):
    llm = ChatTSAR(model=ladder, backend=backend, checked=True, max_tokens=48)
    reply = llm.invoke(messages("Sam has 3 bags of 4 pens. How many pens has he?", shots=1))
    report = reply.response_metadata["tsar"]
    assert (reply.response_metadata["backend"], report["thoughts"][-1]["bits"]) == (backend, 4)
    assert 4 < report["mean_bits"] < 8


@pytest.mark.parametrize("backend", BACKENDS)
def test_thinking_ends_early(ladder, backend):
    shown = "<think>\nWe add 2 + {0} = {1}. Wait, {0} + 2 = {1} too. Wait, it is {1}.\n</think>\n\n\\boxed{{{1}}}"
    turns = [turn for n in (3, 5) for turn in (("user", f"What is 2 + {n}?"), ("assistant", shown.format(n, n + 2)))]
    probing = {"gap": 0, "agreement": 1, "threshold": 0.3, "tau_probe": 0, "reserve": 0}
    llm = ChatTSAR(model=ladder, backend=backend, early_exit=probing, max_tokens=56)
    reply = llm.invoke([*turns, ("user", "What is 2 + 2?")])
    assert reply.response_metadata["tsar"]["exit"] == "probe", reply
