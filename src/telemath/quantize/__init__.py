"""Makes calibrated checkpoints, as `telemath quantize` does."""

import json
import os
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from typing import Any

from telemath import backends
from telemath.backends import UNFINISHED
from telemath.engine import chat
from telemath.errors import InputError, require_extra
from telemath.quant.format import MANIFEST, Manifest

DEFAULT_TOKENS = 16_384
_LOCK = ".lock"


def quantize(
    model: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    data: str | os.PathLike[str] | None = None,
    tokens: int = DEFAULT_TOKENS,
    device: str | None = None,
) -> Manifest:
    """Calibrate `model` into the folder `out`. From then on the model's name stands for that checkpoint.

    `data` is a text or JSON Lines file, or a hub data set as "name" or "name:config"; without it the model writes its
    own text. `device` defaults to a CUDA GPU if there is one. After a kill, the same call goes on where it stopped.

        card = quantize("HuggingFaceTB/SmolLM2-135M-Instruct", "smol-135m").card
    """
    require_extra("local", "torch", "numba", "transformers", "filelock", "platformdirs")
    from filelock import FileLock, Timeout

    from telemath.quant.architecture import read_config
    from telemath.quant.source import find_source
    from telemath.quantize.calibration import MIN_TOKENS

    name, folder = os.fspath(model), Path(os.path.expanduser(out)).resolve()
    if tokens < MIN_TOKENS:
        raise InputError(f"Calibration needs at least {MIN_TOKENS} tokens, not {tokens}")
    if backends.is_checkpoint(name):
        raise InputError(f"{name} is already quantized. Give the model that it was made from.")
    _require_unused(folder)
    device, source = _device(device), find_source(name)
    read_config(source)  # refuses a model that is not implemented, before anything is written

    folder.mkdir(parents=True, exist_ok=True)
    try:
        with FileLock(folder / _LOCK, timeout=0):
            _require_unused(folder)
            manifest = _fill(folder, name, source, None if data is None else os.fspath(data), tokens, device)
            backends.prefer(source, folder)
            (folder / UNFINISHED).unlink()
    except Timeout:
        raise InputError(f"Another process is writing to {folder}. Wait for it, or choose another folder.") from None
    (folder / _LOCK).unlink(missing_ok=True)
    chat.forget(name)
    chat.forget(folder)
    return manifest


def _fill(folder: Path, model: str, source: Path, data: str | None, tokens: int, device: str) -> Manifest:
    """Keep what an earlier call left only if it was made from the same model and text, by the same release."""
    from telemath.backends.build import Text, build
    from telemath.quant.checkpoint import open_checkpoint
    from telemath.quant.convert import PROGRESS
    from telemath.quant.gptq import RECIPE
    from telemath.quant.source import fingerprint
    from telemath.quant.store import write_atomically
    from telemath.quant.texts import load_tokenizer
    from telemath.quantize.calibration import read_from, written_by

    job = {"release": version("telemath"), "model": fingerprint(source), "tokens": tokens, "own_text": data is None}
    earlier = _earlier_job(folder)
    if data is not None:
        text = read_from(data, load_tokenizer(source), tokens)
    elif job.items() <= earlier.items():
        text = Text(**earlier["text"])
    else:
        text = written_by(backends.load_instant(model, advise=False), tokens)

    if earlier != (current := {**job, "text": asdict(text)}):
        for name in (MANIFEST, PROGRESS):
            (folder / name).unlink(missing_ok=True)
        write_atomically(folder / UNFINISHED, json.dumps(current).encode())
    if not (folder / MANIFEST).exists():
        return build(model, source, folder, RECIPE, text, device)
    (folder / PROGRESS).unlink(missing_ok=True)
    return open_checkpoint(folder).manifest


def _earlier_job(folder: Path) -> dict[str, Any]:
    try:
        return dict(json.loads((folder / UNFINISHED).read_bytes()))
    except (FileNotFoundError, ValueError, TypeError):
        return {}


def _require_unused(folder: Path) -> None:
    if folder.is_file():
        raise InputError(f"{folder} is a file. Choose a new folder.")
    names = {path.name for path in folder.glob("[!.]*")}
    if names and UNFINISHED not in names:
        held = "already holds a checkpoint" if MANIFEST in names else "is not empty"
        raise InputError(f"{folder} {held}. Choose a new folder.")


def _device(name: str | None) -> str:
    import torch

    name = name or ("cuda" if torch.cuda.is_available() else "cpu")
    try:
        torch.zeros(1, device=name).item()
    except (RuntimeError, AssertionError, ImportError) as error:
        raise InputError(f"The device {name!r} cannot be used: {str(error).splitlines()[0]}") from None
    return name
