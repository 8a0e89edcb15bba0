"""Makes calibrated checkpoints, as `telemath quantize` does."""

from __future__ import annotations

import json
import os
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from telemath import backends
from telemath.errors import InputError, require_extra
from telemath.quant.format import MANIFEST, Manifest

if TYPE_CHECKING:
    from telemath.backends.build import Text

DEFAULT_TOKENS = 12_288
_JOB = "unfinished.json"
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
    from filelock import FileLock

    from telemath.backends.build import build
    from telemath.quant.convert import PROGRESS
    from telemath.quant.gptq import RECIPE
    from telemath.quant.source import find_source, fingerprint
    from telemath.quant.store import write_atomically
    from telemath.quantize.calibration import MIN_TOKENS

    name, folder, data = os.fspath(model), Path(out).expanduser().resolve(), data and os.fspath(data)
    if tokens < MIN_TOKENS:
        raise InputError(f"Calibration needs at least {MIN_TOKENS} tokens, not {tokens}")
    if Path(name, MANIFEST).exists():
        raise InputError(f"{name} is already quantized. Give the model that it was made from.")
    source, device = find_source(name), _device(device)
    _require_unused(folder)
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / _LOCK):
        _require_unused(folder)
        job = {"model": fingerprint(source), "tokens": tokens, "own_text": data is None}
        earlier = json.loads((folder / _JOB).read_bytes()) if (folder / _JOB).exists() else {}
        text = _text(name, source, data, tokens, earlier["text"] if job.items() <= earlier.items() else None)
        if earlier != (current := {**job, "text": asdict(text)}):
            (folder / PROGRESS).unlink(missing_ok=True)
            write_atomically(folder / _JOB, json.dumps(current).encode())
        manifest = build(name, source, folder, RECIPE, text, device)
        backends.prefer(source, folder)
        (folder / _JOB).unlink()
    (folder / _LOCK).unlink(missing_ok=True)
    return manifest


def _text(model: str, source: Path, data: str | None, tokens: int, written: dict[str, list] | None) -> Text:
    from telemath.backends.build import Text
    from telemath.quant.texts import load_tokenizer
    from telemath.quantize.calibration import read_from, written_by

    if data is not None:
        return read_from(data, load_tokenizer(source), tokens)
    return Text(**written) if written else written_by(backends.load(model), tokens)


def _require_unused(folder: Path) -> None:
    names = {path.name for path in folder.iterdir()} if folder.exists() else set()
    if MANIFEST in names:
        raise InputError(f"{folder} already holds a checkpoint. Choose another folder, or delete it.")
    if _JOB not in names and names - {_LOCK, f".{_JOB}.tmp"}:
        raise InputError(f"{folder} is not empty. Choose a new folder.")


def _device(name: str | None) -> str:
    import torch

    name = name or ("cuda" if torch.cuda.is_available() else "cpu")
    try:
        torch.zeros(1, device=name)
    except (RuntimeError, AssertionError) as error:
        raise InputError(f"The device {name!r} cannot be used: {str(error).splitlines()[0]}") from None
    return name
