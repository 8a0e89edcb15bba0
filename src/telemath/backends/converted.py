"""Finds a model's nested checkpoint, and makes an instant one on first use."""

from __future__ import annotations

import json
import os
import shlex
import shutil
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from telemath.errors import CheckpointError, ModelError, require_extra
from telemath.quant.format import ENDS, MANIFEST, UNFINISHED, VERSION

if TYPE_CHECKING:
    from telemath.quant.checkpoint import Checkpoint

_PREFERRED = "calibrated.json"
_NEEDED = ("numba", "transformers", "safetensors", "filelock", "joblib", "platformdirs", "psutil", "xxhash")


def require_local() -> None:
    require_extra("local", *_NEEDED)


def open_nested(model: str) -> Checkpoint:
    """Of a hub name, a transformers folder or a checkpoint folder."""
    folder = _users_checkpoint(model)
    return _open(folder) if folder else open_instant(model)


def locate(model: str | os.PathLike[str]) -> Path:
    """The checkpoint that `model` stands for: itself, its calibrated one, or an instant one made on first use."""
    return _users_checkpoint(os.fspath(model)) or _instant(os.fspath(model))


def open_instant(model: str, advise: bool = True) -> Checkpoint:
    """The instant checkpoint of `model`, even if it has a calibrated one. A damaged one is made again."""
    folder = _instant(model, advise)
    try:
        return _open(folder)
    except CheckpointError as error:
        print(f"{error}. It is only a cache, so it is rebuilt.", file=sys.stderr)
        return _open(_instant(model, advise=False, suspect=True))


def is_checkpoint(model: str) -> bool:
    """Whether `model` names a checkpoint's folder: whole, damaged or unfinished."""
    folder = os.path.expanduser(model)
    return bool(model) and any(os.path.exists(os.path.join(folder, file)) for file in (MANIFEST, ENDS, UNFINISHED))


def unquantized_source(model: str) -> Path:
    """The folder of a model that is to be quantized or trained."""
    from telemath.quant.autogptq import quantization_of
    from telemath.quant.source import find_source

    if is_checkpoint(model) or quantization_of(source := find_source(model)):
        raise ModelError(f"{model} is already quantized, or unfinished. Give the model that it was made from.")
    return source


def is_converted(source: Path) -> bool:
    """Whether the model in `source`, as it is now, has an instant checkpoint."""
    return (_instant_folder(source) / MANIFEST).is_file()


def prefer(source: Path, checkpoint: Path) -> None:
    """Let the model in `source` stand for `checkpoint`, for as long as both stay as they are."""
    from telemath.quant.source import fingerprint
    from telemath.quant.store import locked_entry, write_atomically

    choice = {"folder": str(checkpoint), "model": fingerprint(source), "checkpoint": _stamp(checkpoint)}
    with locked_entry(source) as entry:
        write_atomically(entry / _PREFERRED, json.dumps(choice).encode())


def _open(folder: Path) -> Checkpoint:
    from telemath.quant.checkpoint import open_checkpoint

    return open_checkpoint(folder)


def _users_checkpoint(model: str) -> Path | None:
    """The folder that `model` names, or that `prefer` chose for it. Such a folder is never changed."""
    require_local()
    from telemath.quant.source import find_source, fingerprint
    from telemath.quant.store import cache_entry

    if is_checkpoint(model):
        folder = Path(model).expanduser().resolve()
        if (folder / UNFINISHED).exists() and not (folder / MANIFEST).exists():
            raise CheckpointError(f"The checkpoint {folder} is unfinished. Run the command that began it again.")
        return folder

    source = find_source(model)
    pointer = cache_entry(source) / _PREFERRED
    try:
        choice = json.loads(pointer.read_bytes())
        if (choice["model"], choice["checkpoint"]) == (fingerprint(source), _stamp(Path(choice["folder"]))):
            return Path(choice["folder"])
        cause = f"it or its calibrated checkpoint {choice['folder']} was changed, moved or deleted"
    except FileNotFoundError:
        return None
    except (ValueError, KeyError, TypeError):
        cause = f"{pointer} is damaged"
    print(f"{model} stands for its instant checkpoint again: {cause}.", file=sys.stderr)
    pointer.unlink(missing_ok=True)
    return None


def _stamp(checkpoint: Path) -> str | None:
    from telemath.quant.checkpoint import checksum

    return checksum(checkpoint / MANIFEST) if (checkpoint / MANIFEST).is_file() else None


def _instant(model: str, advise: bool = True, suspect: bool = False) -> Path:
    """The manifest is written last, so a folder without one is unfinished."""
    from telemath.quant.autogptq import quantization_of
    from telemath.quant.checkpoint import open_checkpoint
    from telemath.quant.source import find_source
    from telemath.quant.store import locked_entry

    source = find_source(model)
    folder = _instant_folder(source)
    if (folder / MANIFEST).is_file() and not suspect:
        return folder
    with locked_entry(source):
        if suspect:
            try:
                open_checkpoint(folder)  # another process may have rebuilt it meanwhile
            except CheckpointError:
                shutil.rmtree(folder, ignore_errors=True)
        if not (folder / MANIFEST).is_file():
            _convert(model, source, folder)
            if advise and not quantization_of(source):
                print(
                    f"Converted {model} by rounding. `telemath quantize {shlex.quote(model)} --out FOLDER` takes "
                    "longer, and calibrates it for a lower error at 3 and 4 bits, which are the fast widths.",
                    file=sys.stderr,
                )
    return folder


def _instant_folder(source: Path) -> Path:
    from telemath.quant.source import fingerprint
    from telemath.quant.store import cache_entry

    return cache_entry(source) / f"instant-{VERSION}-{fingerprint(source)}"


def _convert(model: str, source: Path, folder: Path) -> None:
    """Go on from what a killed conversion left, or start afresh if that cannot be used."""
    require_extra("local", "torch")
    from safetensors import SafetensorError

    from telemath.backends.build import build_instant

    for stale in set(folder.parent.glob("instant-*")) - {folder}:
        shutil.rmtree(stale, ignore_errors=True)
    if folder.exists():
        try:
            return build_instant(model, source, folder)
        except (CheckpointError, SafetensorError):
            shutil.rmtree(folder)
    folder.mkdir()
    build_instant(model, source, folder)
