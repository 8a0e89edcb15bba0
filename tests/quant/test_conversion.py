"""Instant checkpoints: finding a model, refusing one, and the cache."""

import json
import os
import shutil
import signal

import pytest
import torch
from huggingface_hub import constants
from safetensors.torch import load_file, save_file

from telemath import backends
from telemath.errors import CheckpointError, ModelError
from tests.quant.processes import contents, context, exit_code, needs_fork, spawn, watch_writes
from tests.quant.tiny import save_model

pytestmark = pytest.mark.usefixtures("model_cache")


@pytest.fixture
def model(tiny_model, tmp_path):
    return shutil.copytree(tiny_model, tmp_path / "my model")


def edit_config(model, **fields):
    (model / "config.json").write_text(json.dumps(json.loads((model / "config.json").read_text()) | fields))


def test_a_model_is_converted_once_and_the_user_told_once(model, model_cache, monkeypatch, capsys):
    before, folder = contents(model), backends.locate(model)
    printed = capsys.readouterr()
    assert f"telemath quantize '{model}' --out" in printed.err and not printed.out
    assert folder.is_relative_to(model_cache) and contents(model) == before

    written = watch_writes(monkeypatch)
    (model / "results.json").write_text("{}")
    monkeypatch.chdir(model)
    monkeypatch.setenv("HOME", str(model.parent))
    assert {backends.locate(name) for name in (".", "~/my model", "../my model/", folder)} == {folder}
    assert not written and not capsys.readouterr().err


def test_a_changed_model_replaces_its_old_conversion(model):
    old = backends.load(model)
    new = backends.load(save_model(model, seed=1))
    assert new.card != old.card and not old.folder.exists()


def test_every_added_plane_lowers_the_error(tiny_checkpoint):
    card = backends.load(tiny_checkpoint).card
    errors = [card.widths[width].kl for width in range(2, 9)]
    assert errors == sorted(errors, reverse=True) and errors[0] > 0.1 and errors[-1] < 0.005
    assert card.narrowest(errors[3]) == 5 and card.narrowest(0) == 8


@pytest.mark.parametrize("name", ["layer-001.safetensors", "telemath.json", "tokenizer.json"])
def test_a_damaged_cache_is_rebuilt_unless_it_was_named_itself(model, monkeypatch, capsys, name):
    folder = backends.locate(model)
    whole = contents(folder)
    os.truncate(folder / name, 100)
    monkeypatch.setenv("HOME", str(folder.parent))
    with pytest.raises(CheckpointError, match=name):
        backends.load(f"~/{folder.name}")
    assert contents(backends.load(model).folder) == whole
    assert "only a cache" in capsys.readouterr().err


@needs_fork
def test_a_killed_conversion_goes_on_where_it_stopped(tiny_model, tiny_checkpoint, monkeypatch):
    assert exit_code(spawn(backends.locate, tiny_model, killed_before="layer-001.safetensors")) == -signal.SIGKILL
    written = watch_writes(monkeypatch)
    assert contents(backends.locate(tiny_model)) == contents(tiny_checkpoint)
    assert "layer-000.safetensors" not in written and "layer-001.safetensors" in written


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("progress.safetensors", None),
        ("telemath.json", None),
        ("ends.safetensors", lambda folder: (folder / "layer-000.safetensors").unlink()),
        ("ends.safetensors", lambda folder: os.truncate(folder / "progress.safetensors", 50)),
    ],
)
def test_an_interrupted_conversion_ends_the_same(tiny_model, tiny_checkpoint, model_cache, monkeypatch, name, damage):
    watch_writes(monkeypatch, interrupt_before=name)
    with pytest.raises(KeyboardInterrupt):
        backends.locate(tiny_model)
    if damage:
        damage(*model_cache.glob("models/*/instant-*"))
    assert contents(backends.locate(tiny_model)) == contents(tiny_checkpoint)


@needs_fork
def test_processes_that_race_to_convert_or_to_rebuild_all_succeed(tiny_model, tiny_checkpoint, model_cache):
    for _ in ("convert", "rebuild"):
        barrier = context().Barrier(3)
        racers = [spawn(backends.load, tiny_model, barrier=barrier) for _ in range(3)]
        assert list(map(exit_code, racers)) == [0, 0, 0]
        (folder,) = model_cache.glob("models/*/instant-*")
        assert contents(folder) == contents(tiny_checkpoint)
        os.truncate(folder / "ends.safetensors", 100)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("nobody/no-such-model", "'nobody/no-such-model' is neither a folder nor available from the hub"),
        ("not a name", "neither a folder nor"),
        ("./missing", "no folder ./missing"),
        ("~no-such-user/model", "no folder"),
        (__file__, "is a file"),
        (" ", "empty"),
    ],
)
def test_an_unknown_model_gives_one_line(monkeypatch, name, message):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(ModelError, match=message) as caught:
        backends.load(name)
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"model_type": "gemma2"}, "model_type = 'gemma2'"),
        ({"architectures": ["LlamaForSequenceClassification"]}, "LlamaForSequenceClassification"),
        ({"auto_map": {"AutoModelForCausalLM": "code.Model"}}, "auto_map"),
        ({"quantization_config": {"quant_method": "awq"}}, "quant_method = 'awq'"),
        ({"hidden_act": "gelu"}, "hidden_act = 'gelu'"),
        ({"is_causal": False}, "is_causal"),
        ({"rope_parameters": {"rope_type": "dynamic", "factor": 2.0, "rope_theta": 1e4}}, "rope_type = 'dynamic'"),
        ({"rope_parameters": None, "rope_scaling": {"type": "dynamic", "factor": 2.0}}, "rope_type = 'dynamic'"),
        ({"partial_rotary_factor": 0.5}, "partial_rotary_factor"),
        ({"sliding_window": 64}, "sliding_window"),
        (
            {"model_type": "qwen2", "use_sliding_window": True, "sliding_window": 64, "max_window_layers": 1},
            "sliding_window",
        ),
        ({"num_key_value_heads": 4}, "6 heads cannot share 4"),
        ({"head_dim": 9}, "head_(dim|size)"),
        ({"num_hidden_layers": 0}, "layers"),
        ({"hidden_size": "wide"}, "hidden_size"),
        ({"intermediate_size": 128}, r"gate_proj\.weight has the shape"),
        ({"num_hidden_layers": 3}, r"no tensor model\.layers\.2"),
        ({"vocab_size": 200}, "tokenizer .* 258 tokens"),
    ],
)
def test_a_configuration_that_cannot_be_run_is_refused_by_name(model, fields, named):
    edit_config(model, **fields)
    with pytest.raises(ModelError, match=named):
        backends.load({"model": model, "backend": "cpu"})


@pytest.mark.parametrize("name", ["config.json", "model.safetensors", "tokenizer_config.json", "tokenizer.json"])
@pytest.mark.parametrize("damage", [os.unlink, lambda path: os.truncate(path, 40)], ids=["missing", "cut"])
def test_a_model_with_a_missing_or_cut_file_is_refused(model, name, damage):
    damage(model / name)
    with pytest.raises(ModelError, match="tokenizer" if name.startswith("tokenizer") else name):
        backends.load(model)


@pytest.mark.parametrize(
    ("change", "message"), [(lambda w: w * torch.nan, "NaN"), (lambda w: w.to(torch.int8), "already quantized")]
)
def test_unusable_weights_are_refused(model, change, message):
    tensors, name = load_file(model / "model.safetensors"), "model.layers.1.mlp.up_proj.weight"
    save_file({**{k: v.clone() for k, v in tensors.items()}, name: change(tensors[name])}, model / "model.safetensors")
    with pytest.raises(ModelError, match=f"{name} .*{message}"):
        backends.load(model)


def test_a_matrix_of_zeros_is_converted(model):
    tensors = {name: tensor.clone() for name, tensor in load_file(model / "model.safetensors").items()}
    for name in ("layers.0.self_attn.v_proj", "layers.1.mlp.down_proj"):
        tensors[f"model.{name}.weight"].zero_()
    save_file(tensors, model / "model.safetensors")
    assert backends.load(model).card.widths[8].kl < 0.005
