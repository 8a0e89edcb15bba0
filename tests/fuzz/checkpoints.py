"""Checkpoints with one thing wrong. Checksums are made to match, so that the checks behind them are reached."""

import json
import shutil
from contextlib import closing
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save_file

from telemath import backends
from telemath.backends.base import Run
from telemath.quant.checkpoint import checksum
from tests.backends.gptq_files import SIZES, save_gptq
from tests.conftest import private_cache
from tests.quant.test_format import resign
from tests.quant.tiny import save_model

ODD = [0, -1, 1, 2, 3, 7, 32, 64, 96, 2**20, 2**31, 2**63, 10**30, 0.5, 1e308, "", "x", "../x", None, True, [], [1], {}]


def nested(folder):
    whole = Path(__file__).parents[1] / "quant/version1/checkpoint"

    def case(random):
        copy = _copy(whole, folder / "copy")
        if random.random() < 0.6:
            resign(copy, lambda fields: _alter(fields, random))
        else:
            _damage(path := random.choice(sorted(copy.glob("*.safetensors"))), random)
            resign(copy, lambda fields: fields["checksums"].update({path.name: checksum(path)}))
        _run(copy)

    return case


def gptq(folder):
    save_gptq(save_model(folder / "model", **SIZES), whole := folder / "gptq", 4, sym=False, act_order=True)

    def case(random):
        copy = _copy(whole, folder / "copy")
        if random.random() < 0.6:
            config = json.loads((copy / "config.json").read_text())
            _alter(random.choice([config, config["quantization_config"]]), random)
            (copy / "config.json").write_text(json.dumps(config))
        else:
            _damage(copy / "model.safetensors", random)
        shutil.rmtree(cache := folder / "cache", ignore_errors=True)
        cache.mkdir()
        with private_cache(cache):
            _run(json.dumps({"model": str(copy), "backend": "cpu"}))

    return case


def _copy(source, target):
    shutil.rmtree(target, ignore_errors=True)
    return shutil.copytree(source, target)


def _run(model):
    with closing(backends.load(model)) as backend, np.errstate(all="ignore"):
        tokens = [1, 2, 3][: backend.context]
        [logits] = backend.forward([Run(backend.new_cache(), tokens, [backend.widths[0]] * len(tokens))])
        assert logits.shape == (1, backend.vocab_size)


def _alter(node, random):
    """Replace or remove one value, at any depth."""
    key = random.choice(list(node) if isinstance(node, dict) else range(len(node)))
    if isinstance(node[key], dict | list) and node[key] and random.random() < 0.9:
        _alter(node[key], random)
    elif random.random() < 0.15:
        del node[key]
    else:
        node[key] = random.choice(ODD)


def _damage(path, random):
    """Change the header, overwrite or cut the bytes, or give one tensor another shape or type."""
    content, kind = path.read_bytes(), random.randrange(4)
    end = 8 + int.from_bytes(content[:8], "little")
    if kind == 0:
        _alter(header := json.loads(content[8:end]), random)
        path.write_bytes(len(text := json.dumps(header).encode()).to_bytes(8, "little") + text + content[end:])
    elif kind == 1:
        at = random.randrange(random.choice([end, len(content)]))
        path.write_bytes(content[:at] + random.randbytes(64) + content[at + 64 :])
    elif kind == 2:
        path.write_bytes(content[: random.randrange(len(content))])
    else:
        tensors = load_file(path)
        old = tensors.pop(name := random.choice(sorted(tensors)))
        new = random.choice(
            [None, old[:0], old[1:], old[None], old.astype("f8"), old.astype("i8"), old > 0, ~(old > 0)]
        )
        save_file(tensors | ({} if new is None else {name: np.ascontiguousarray(new)}), path, {"format": "pt"})
