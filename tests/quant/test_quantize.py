"""`telemath quantize`, from end to end."""

import json
import os
import shutil
import signal
import sys
from functools import partial

import pytest
from filelock import FileLock

from telemath import backends
from telemath.backends.converted import prefer
from telemath.backends.measure import divergence
from telemath.cli import main
from telemath.engine import chat
from telemath.errors import CheckpointError, InputError, ModelError
from telemath.quant.texts import load_tokenizer
from telemath.quantize import quantize
from telemath.quantize.calibration import read_from, written_by
from tests.backends.running import logits_of
from tests.conftest import private_cache
from tests.quant.processes import contents, exit_code, needs_fork, spawn, watch_writes
from tests.quant.test_calibration_text import LINES, TEXT, json_lines
from tests.quant.tiny import expected_logits, save_model

pytestmark = pytest.mark.usefixtures("model_cache")
TOKENS = 2048


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    path = tmp_path_factory.mktemp("data") / "notes.txt"
    path.write_text(TEXT, "utf-8")
    return path


@pytest.fixture(scope="module")
def calibrated(tiny_model, data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("calibrated")
    with private_cache(tmp_path_factory.mktemp("cache")):
        quantize(tiny_model, folder, data=data, tokens=TOKENS)
    return folder


@pytest.fixture
def telemath(monkeypatch, capsys):
    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["telemath", *map(str, arguments)])
        capsys.readouterr()
        with pytest.raises(SystemExit) as end:
            main()
        return end.value.code, *capsys.readouterr()

    return run


def test_the_card_is_the_error_on_held_out_text(tiny_model, tiny_checkpoint, calibrated, data):
    text = read_from(str(data), load_tokenizer(tiny_model), TOKENS)
    expected = [expected_logits(tiny_model, tokens) for tokens in text.held_out]

    def error(backend, width):
        each = zip(text.held_out, expected, text.leads, strict=True)
        total = sum(
            divergence(rows, logits_of(backend, tokens, width))[lead - 1 :].sum() for tokens, rows, lead in each
        )
        return total / sum(257 - lead for lead in text.leads)

    backend, instant = backends.load(calibrated), backends.load(tiny_checkpoint)
    errors = {width: error(backend, width) for width in backend.widths}
    assert {width: entry.kl for width, entry in backend.card.widths.items()} == pytest.approx(errors, rel=0.01)
    assert list(errors.values()) == sorted(errors.values(), reverse=True) and errors[8] < 0.01
    assert errors[3] < 0.8 * error(instant, 3) and errors[4] < 0.8 * error(instant, 4)


def test_sensitive_matrices_read_one_more_plane_at_3_and_4_bits(calibrated, tiny_checkpoint):
    def planes(folder, matrix):
        levels = backends.load(folder).weights.layers[0].matrices[matrix].levels
        return [levels[width].planes for width in (2, 3, 4, 5, 8)]

    assert planes(calibrated, "down") == planes(calibrated, "v") == [2, 4, 5, 5, 8]
    assert planes(calibrated, "up") == planes(tiny_checkpoint, "down") == [2, 3, 4, 5, 8]


def test_the_command_prints_the_card(telemath, tiny_model, calibrated, tmp_path):
    (rows := tmp_path / "rows.jsonl").write_text(json_lines({"text": line} for line in LINES), "utf-8")
    code, out, _ = telemath("quantize", tiny_model, "--out", tmp_path / "a/b", "--data", rows, "--tokens", TOKENS)
    card = backends.load(calibrated).card
    assert code == 0 and f"{card.tokens} held-out tokens" in out and f"   4 {card.widths[4].kl:7.4f}" in out
    assert contents(tmp_path / "a/b") == contents(calibrated)


def test_a_model_calibrates_on_its_own_text_and_its_name_then_finds_the_result(telemath, tmp_path):
    model, out = save_model(tmp_path / "model", "qwen3", head_dim=24, attention_bias=True), tmp_path / "out"
    code, printed, told = telemath("quantize", model, "--out", out, "--tokens", 1024, "--json")
    assert code == 0 and "takes longer" not in told
    backend = backends.load(model)
    assert json.loads(printed) == {"checkpoint": str(out), "card": backend.card.model_dump(mode="json")}
    assert backend.folder == out and backend.card.widths[8].kl < 0.01

    quantize(model, tmp_path / "again", tokens=1024)
    assert backends.locate(model) == tmp_path / "again" and contents(tmp_path / "again") == contents(out)


def test_own_text_is_about_as_long_as_asked_and_apart_from_the_held_out(tiny_checkpoint):
    text = written_by(backends.load(tiny_checkpoint), 2048)
    assert 0.8 * 2048 < sum(map(len, text.calibration)) < 1.5 * 2048
    for tokens, lead in zip(text.held_out, text.leads, strict=True):
        assert 0 < lead < len(tokens) and all(other[:lead] != tokens[:lead] for other in text.calibration)


def test_a_model_that_is_already_loaded_moves_to_its_calibrated_checkpoint(tiny_model, data, tmp_path):
    try:
        assert chat.load(tiny_model).runner.backend.folder != tmp_path
        quantize(tiny_model, tmp_path, data=data, tokens=1024)
        assert chat.load(tiny_model).runner.backend.folder == tmp_path
    finally:
        chat.release(tiny_model)


@needs_fork
def test_after_a_kill_the_same_call_gives_the_same_bytes(tiny_model, tmp_path, monkeypatch):
    call, out = partial(quantize, tiny_model, tokens=1024), tmp_path / "resumed"
    call(tmp_path / "whole")
    assert exit_code(spawn(call, out, killed_before="layer-001.safetensors")) == -signal.SIGKILL
    with pytest.raises(CheckpointError, match="unfinished"):
        backends.load(out)

    written = watch_writes(monkeypatch)
    monkeypatch.delattr("telemath.quantize.calibration.Runner")  # the text was kept, so no model is run for it
    call(out)
    assert contents(out) == contents(tmp_path / "whole") and "layer-000.safetensors" not in written


@pytest.mark.parametrize("name", ["unfinished.json", "progress.safetensors", "telemath.json", "calibrated.json"])
def test_it_can_be_interrupted_at_any_step(tiny_model, calibrated, data, tmp_path, monkeypatch, name):
    watch_writes(monkeypatch, interrupt_before=name)
    with pytest.raises(KeyboardInterrupt):
        quantize(tiny_model, tmp_path, data=data, tokens=TOKENS)
    quantize(tiny_model, tmp_path, data=data, tokens=TOKENS)
    assert contents(backends.locate(tiny_model)) == contents(calibrated)


def test_other_text_starts_afresh(tiny_model, calibrated, data, tmp_path, monkeypatch):
    (other := tmp_path / "other.txt").write_text(TEXT.upper(), "utf-8")
    watch_writes(monkeypatch, interrupt_before="ends.safetensors")
    with pytest.raises(KeyboardInterrupt):
        quantize(tiny_model, tmp_path / "out", data=other, tokens=TOKENS)
    quantize(tiny_model, tmp_path / "out", data=data, tokens=TOKENS)
    assert contents(tmp_path / "out") == contents(calibrated)


@pytest.mark.parametrize("change", ["deleted checkpoint", "changed model", "damaged record"])
def test_the_user_is_told_once_when_a_name_loses_its_checkpoint(
    tiny_model, calibrated, model_cache, tmp_path, capsys, change
):
    model, out = shutil.copytree(tiny_model, tmp_path / "model"), shutil.copytree(calibrated, tmp_path / "out")
    prefer(model, out)
    assert backends.locate(model) == out
    {
        "deleted checkpoint": lambda: shutil.rmtree(out),
        "changed model": lambda: os.utime(model / "model.safetensors", (0, 0)),
        "damaged record": lambda: os.truncate(*model_cache.glob("models/*/calibrated.json"), 5),
    }[change]()
    assert backends.locate(model) == backends.locate(model) != out
    assert capsys.readouterr().err.count("stands for its instant checkpoint again") == 1


def test_a_damaged_calibrated_checkpoint_is_an_error_and_is_kept(tiny_model, calibrated, model_cache):
    out = shutil.copytree(calibrated, model_cache / "models" / "inside" / "the cache")
    prefer(tiny_model, out)
    os.truncate(out / "ends.safetensors", 100)
    with pytest.raises(CheckpointError, match=r"ends\.safetensors"):
        backends.load(tiny_model)
    assert contents(out).keys() == contents(calibrated).keys()


def test_a_folder_in_use_is_refused_and_left_alone(tiny_model, calibrated, data, tmp_path):
    for out, message in [(calibrated, "already holds a checkpoint"), (tiny_model, "not empty"), (data, "is a file")]:
        before = contents(out.parent if out.is_file() else out)
        with pytest.raises(InputError, match=message):
            quantize(tiny_model, out, data=data)
        assert contents(out.parent if out.is_file() else out) == before
    with FileLock(tmp_path / ".lock"), pytest.raises(InputError, match="Another process"):
        quantize(tiny_model, tmp_path, data=data)


def test_a_model_that_is_not_implemented_is_refused_before_anything_is_written(tiny_model, tmp_path):
    model = shutil.copytree(tiny_model, tmp_path / "model")
    (model / "config.json").write_text('{"model_type": "mamba"}')
    with pytest.raises(ModelError, match="mamba"):
        quantize(model, tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_the_command_refuses_in_one_line(telemath, tiny_model, calibrated, tmp_path):
    for arguments, message in [
        ([calibrated], "already quantized"),
        ([tmp_path / "missing"], "no folder"),
        ([tiny_model, "--tokens", 0], "at least 1024 tokens"),
        ([tiny_model, "--device", "abacus"], "device 'abacus'"),
        ([tiny_model, "--device", "meta"], "device 'meta'"),
        ([tiny_model, "--data", tmp_path / "missing.txt"], "no such file"),
    ]:
        code, out, told = telemath("quantize", *arguments, "--out", tmp_path / "out")
        assert (code, out, told.count("\n")) == (2, "", 1) and message in told
