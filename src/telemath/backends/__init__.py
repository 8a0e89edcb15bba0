"""Finds, converts and loads models."""

from __future__ import annotations

import json
import os
import shutil
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from telemath.errors import CheckpointError, require_extra
from telemath.quant.format import ENDS, MANIFEST, VERSION

if TYPE_CHECKING:
    from telemath.backends.base import Backend

_PREFERRED = "calibrated.json"


def load(model: str | os.PathLike[str]) -> Backend:
    """Load a hub name, a transformers folder or a checkpoint folder."""
    folder = locate(model)

    from telemath.backends.cpu.backend import CpuBackend
    from telemath.quant.checkpoint import open_checkpoint
    from telemath.quant.store import cache_root

    try:
        return CpuBackend(open_checkpoint(folder))
    except CheckpointError as error:
        if folder.parent.parent != (cache_root() / "models").resolve() or folder == Path(model).resolve():
            raise
        print(f"{error}. It is only a cache, so it is rebuilt.", file=sys.stderr)
        shutil.rmtree(folder, ignore_errors=True)
        return CpuBackend(open_checkpoint(locate(model)))


def locate(model: str | os.PathLike[str]) -> Path:
    """The checkpoint that `model` stands for: itself, its calibrated one, or an instant one made on first use."""
    require_extra("local", "numba", "transformers", "safetensors", "filelock", "platformdirs", "psutil", "xxhash")
    from filelock import FileLock

    from telemath.quant.source import find_source, fingerprint
    from telemath.quant.store import cache_entry

    name = os.fspath(model)
    if name and any((Path(name).expanduser() / file).exists() for file in (MANIFEST, ENDS)):
        return Path(name).expanduser().resolve()
    source = find_source(name)
    entry, stamp = cache_entry(source).resolve(), fingerprint(source)
    if (entry / _PREFERRED).is_file():
        choice = json.loads((entry / _PREFERRED).read_bytes())
        if (choice["model"], choice["checkpoint"]) == (stamp, _stamp(Path(choice["folder"]))):
            return Path(choice["folder"])

    folder = entry / f"instant-{VERSION}-{stamp}"
    if not (folder / MANIFEST).is_file():
        entry.mkdir(parents=True, exist_ok=True)
        with FileLock(entry / "lock"):
            if not (folder / MANIFEST).is_file():
                _convert(name, source, folder)
    return folder


def prefer(source: Path, checkpoint: Path) -> None:
    """Let the model in `source` stand for `checkpoint`, for as long as both stay as they are."""
    from telemath.quant.source import fingerprint
    from telemath.quant.store import cache_entry, write_atomically

    cache_entry(source).mkdir(parents=True, exist_ok=True)
    choice = {"folder": str(checkpoint), "model": fingerprint(source), "checkpoint": _stamp(checkpoint)}
    write_atomically(cache_entry(source) / _PREFERRED, json.dumps(choice).encode())


def _stamp(checkpoint: Path) -> str | None:
    from telemath.quant.checkpoint import checksum

    return checksum(checkpoint / MANIFEST) if (checkpoint / MANIFEST).is_file() else None


def _convert(model: str, source: Path, folder: Path) -> None:
    """The manifest is written last, so a folder without one is unfinished, and the next attempt goes on from it."""
    require_extra("local", "torch")
    from telemath.backends.build import build_instant

    for stale in set(folder.parent.glob("instant-*")) - {folder}:
        shutil.rmtree(stale, ignore_errors=True)
    folder.mkdir(exist_ok=True)
    build_instant(model, source, folder)
    print(
        f"Converted {model} by rounding. `telemath quantize {model} --out FOLDER` takes longer, and about halves "
        "the error at 3 and 4 bits.",
        file=sys.stderr,
    )
