"""Finds, converts and loads models."""

from __future__ import annotations

import os
import shutil
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from telemath.errors import CheckpointError, require_extra

if TYPE_CHECKING:
    from telemath.backends.base import Backend

CALIBRATED = "calibrated.txt"
"""In a model's cache entry: the fingerprint of its files, then the folder that `telemath quantize` wrote for them."""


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

    from telemath.quant.format import ENDS, MANIFEST, VERSION
    from telemath.quant.source import find_source, fingerprint
    from telemath.quant.store import cache_entry

    name = os.fspath(model)
    if name and any((Path(name).expanduser() / file).exists() for file in (MANIFEST, ENDS)):
        return Path(name).expanduser().resolve()
    source = find_source(name)
    entry, stamp = cache_entry(source).resolve(), fingerprint(source)
    if (entry / CALIBRATED).is_file():
        made_from, _, calibrated = (entry / CALIBRATED).read_text("utf-8").partition("\n")
        if made_from == stamp and (Path(calibrated) / MANIFEST).is_file():
            return Path(calibrated)

    folder = entry / f"instant-{VERSION}-{stamp}"
    if not (folder / MANIFEST).is_file():
        entry.mkdir(parents=True, exist_ok=True)
        with FileLock(entry / "lock"):
            if not (folder / MANIFEST).is_file():
                _convert(name, source, folder)
    return folder


def _convert(model: str, source: Path, folder: Path) -> None:
    """The manifest is written last, so a folder without one is unfinished, and the next attempt goes on from it."""
    require_extra("local", "torch")
    from telemath.backends.build import build_instant

    for stale in set(folder.parent.glob("instant-*")) - {folder}:
        shutil.rmtree(stale, ignore_errors=True)
    folder.mkdir(exist_ok=True)
    build_instant(model, source, folder)
