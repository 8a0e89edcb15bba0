"""Writes GPTQ checkpoints by plain rounding and long arithmetic, as an independent account of their format."""

import json
import shutil

import numpy as np
from safetensors.numpy import load_file, save_file

SIZES = {"hidden_size": 96, "intermediate_size": 160}


def save_gptq(model, folder, bits, group=32, v2=False, sym=True, act_order=False):
    """Returns a second folder: an unquantized model with the weights that the checkpoint stands for."""
    tensors, plain = load_file(model / "model.safetensors"), {}
    for name in [name for name in tensors if name.endswith("_proj.weight")]:
        weights, top = tensors.pop(name).T, (1 << bits) - 1
        groups = np.arange(len(weights)) // (len(weights) if group == -1 else group)
        groups = np.random.default_rng(len(groups)).permutation(groups) if act_order else groups
        peaks = np.stack([np.abs(weights[groups == index]).max(0) for index in range(groups.max() + 1)])
        scales, zeros = (2 * peaks / top).astype(np.float16), np.full(peaks.shape, 1 << bits - 1)
        if not sym:
            zeros += np.random.default_rng(0).integers(-1, 2, zeros.shape)
            zeros[0, 1], zeros[0, 2] = 0, top  # in version 1, a zero borrows from its neighbour
        codes = np.clip(np.round(weights / scales[groups]) + zeros[groups], 0, top).astype(int)
        plain[name] = np.ascontiguousarray((scales[groups].astype(np.float32) * (codes - zeros[groups])).T, np.float32)
        stored = _words(zeros, bits) if v2 else _words(zeros - 1 & 7, 3) if bits == 3 else _less_one(zeros, bits)
        parts = {"qweight": _words(codes.T, bits).T, "qzeros": stored, "scales": scales, "g_idx": groups.astype("i4")}
        tensors |= {name.replace("weight", part): np.ascontiguousarray(array) for part, array in parts.items()}

    reference = shutil.copytree(model, folder.with_name(f"{folder.name}-plain"))
    save_file(load_file(model / "model.safetensors") | plain, reference / "model.safetensors", {"format": "pt"})
    shutil.copytree(model, folder)
    save_file(tensors, folder / "model.safetensors", {"format": "pt"})
    settings = {"quant_method": "gptq", "bits": bits, "group_size": group, "sym": sym, "desc_act": act_order}
    config = json.loads((folder / "config.json").read_text())
    config["quantization_config"] = settings | ({"checkpoint_format": "gptq_v2"} if v2 else {})
    (folder / "config.json").write_text(json.dumps(config))
    return reference


def _words(rows, bits):
    streams = [sum(int(code) << bits * index for index, code in enumerate(row)) for row in rows]
    return np.stack([np.frombuffer(each.to_bytes(rows.shape[1] * bits // 8, "little"), "<i4") for each in streams])


def _less_one(zeros, bits):
    return _words(zeros, bits) - _words(np.ones_like(zeros), bits)
