"""GPTQ checkpoints and ladders on the CPU kernels, with no gptqmodel. `integrations/gptq` has its own files."""

import json
from contextlib import closing

import numpy as np
import pytest
import torch
from safetensors.numpy import load_file, save_file
from transformers import AutoModelForCausalLM, DynamicCache

from telemath import backends
from telemath.backends.converted import open_instant
from telemath.backends.measure import divergence
from telemath.card import LadderCard, WidthError
from telemath.dspy import local_lm
from telemath.errors import InputError, ModelError
from telemath.langchain import ChatTSAR
from tests.backends.gptq_files import SIZES, save_gptq
from tests.backends.running import logits_of, random_tokens
from tests.quant.tiny import expected_logits, save_model

pytestmark = pytest.mark.usefixtures("model_cache")
TOKENS = random_tokens(24)


@pytest.fixture
def model(tmp_path):
    return save_model(tmp_path / "model", **SIZES)


@pytest.fixture
def ladder(model, tmp_path):
    rungs = {bits: tmp_path / str(bits) for bits in (8, 4)}
    for bits, folder in rungs.items():
        save_gptq(model, folder, bits, act_order=bits == 4)
    return rungs


@pytest.mark.parametrize(
    ("kind", "bits", "options"),
    [
        ("llama", 2, {"sym": False}),
        ("llama", 3, {"sym": False, "act_order": True, "group": 16}),
        ("qwen2", 3, {"sym": False, "v2": True}),
        ("qwen3", 4, {"sym": False, "act_order": True, "group": 48}),
        ("llama", 4, {"group": -1, "v2": True}),
        ("llama", 8, {"sym": False, "group": 128, "act_order": True}),
    ],
)
def test_a_checkpoint_runs_with_its_own_weights(tmp_path, kind, bits, options):
    model = save_model(tmp_path / "model", kind, head_dim=16, **SIZES)
    reference = save_gptq(model, tmp_path / "gptq", bits, **options)
    with closing(backends.load(tmp_path / "gptq")) as backend:
        assert (backend.name, backend.widths) == ("cpu", (bits,))
        assert divergence(expected_logits(reference, TOKENS), logits_of(backend, TOKENS, bits)).mean() < 0.005

    layer = open_instant(str(tmp_path / "gptq")).weights.layers[1]
    order = layer.inputs["activated"].permutation
    weights = layer.matrices["down"].weights(bits)[:, slice(None) if order is None else np.argsort(order)]
    expected = load_file(reference / "model.safetensors")["model.layers.1.mlp.down_proj.weight"]
    # Only an offset is rounded, to 16 bits.
    np.testing.assert_allclose(weights[:, :160], expected, rtol=0, atol=0 if options.get("sym", True) else 2e-4)


def test_the_files_of_autogptq_itself(model, tmp_path):
    folder = tmp_path / "gptq"
    reference, config = save_gptq(model, folder, 4), json.loads((folder / "config.json").read_text())
    (folder / "quantize_config.json").write_text(json.dumps({"bits": 4, "group_size": 32}))
    (folder / "config.json").write_text(json.dumps({**config, "quantization_config": None}))
    tensors = {name: array for name, array in load_file(folder / "model.safetensors").items() if "g_idx" not in name}
    (folder / "model.safetensors").unlink()
    save_file(tensors, folder / "gptq_model-4bit-32g.safetensors")
    with closing(backends.load(folder)) as backend:
        assert divergence(expected_logits(reference, TOKENS), logits_of(backend, TOKENS, 4)).mean() < 0.005


@torch.no_grad()
def test_rungs_append_to_one_cache(ladder):
    widths, cache = [8] * 8 + [4] * 8 + [8] * 8, DynamicCache()
    models = {bits: AutoModelForCausalLM.from_pretrained(f"{folder}-plain") for bits, folder in ladder.items()}
    steps = [models[bits](torch.tensor([[token]]), cache=cache) for token, bits in zip(TOKENS, widths, strict=True)]
    expected = np.array([step.logits[0, 0] for step in steps])
    with closing(backends.load(ladder)) as backend:
        mixed, wide = (divergence(expected, logits_of(backend, TOKENS, each)).mean() for each in (widths, 8))
        assert mixed < 0.005 < wide
        assert backend.card.widths[4].kl > backend.card.widths[8].kl == 0


def test_both_hosts_take_a_ladder(ladder):
    reply = ChatTSAR(model=ladder, max_tokens=6).invoke("Hello")
    assert (reply.response_metadata["backend"], reply.response_metadata["tsar"]["mean_bits"]) == ("cpu", 8)
    lm = local_lm(ladder, max_tokens=6, cache=False)
    assert lm("Hello") == [reply.text]
    lm("Hello", precision=4)
    assert lm.history[-1]["response"].provider_data["tsar"]["mean_bits"] == 4
    lm.release()


@pytest.mark.parametrize(("three", "four", "floor"), [(0.9, 0.3, 4), (0.1, 0.01, 4), (0.05, 0.01, 3)])
def test_a_ladder_is_safe_at_its_widest_and_a_rung_below_4_bits_must_earn_its_place(three, four, floor):
    card = LadderCard(tokens=1, widths={b: WidthError(kl=kl, top1=1) for b, kl in {3: three, 4: four, 8: 0}.items()})
    assert (card.safe, card.floor) == (8, floor)


def test_bad_ladders_are_refused(ladder, model, tmp_path):
    save_gptq(save_model(tmp_path / "other", seed=1, **SIZES), tmp_path / "stranger", 4)
    for rungs, cause in [
        ({**ladder, 4: tmp_path / "stranger"}, "not made from the same model"),
        ({8: ladder[4], 4: ladder[8]}, "for 4 bits, but it has 8"),
        ({"wide": ladder[8]}, "maps widths"),
        ({}, "maps widths"),
        ({"model": {**ladder, 16: model}, "backend": "cpu"}, "cannot run this ladder"),
    ]:
        with pytest.raises(InputError, match=cause):
            backends.load(rungs)


@pytest.mark.parametrize(
    ("part", "damage", "cause"),
    [
        ("g_idx", lambda array: array + 1, "group that does not exist"),
        ("g_idx", lambda array: array[::-1].copy(), "one order of inputs"),
        ("qweight", lambda array: array[1:], "the settings imply"),
        ("scales", lambda array: array * np.nan, "not finite"),
    ],
)
def test_unusable_tensors_are_refused(ladder, part, damage, cause):
    path, name = ladder[8] / "model.safetensors", f"model.layers.0.self_attn.k_proj.{part}"
    tensors = {key: array.copy() for key, array in load_file(path).items()}
    save_file({**tensors, name: damage(tensors[name])}, path)
    with pytest.raises(ModelError, match=cause):
        backends.load(ladder[8])
