"""Finds an unquantized model's files, on disk or on the hub."""

import json
from pathlib import Path

import xxhash

from telemath.errors import ModelError

_PATTERNS = ["*.json", "*.jinja", "*.model", "merges.txt", "model*.safetensors"]
_INDEX = "model.safetensors.index.json"


def find_source(model: str) -> Path:
    """The folder of `model`. A hub model that is already downloaded is used without asking the hub."""
    folder = Path(model).expanduser()
    if not model.strip():
        raise ModelError("The model's name is empty")
    if not folder.is_dir():
        folder = _download(model)
    if missing := _missing(folder):
        raise ModelError(f"The model {model} has no {missing}; telemath reads transformers models in safetensors files")
    return folder


def weight_files(folder: Path) -> list[Path]:
    if not (folder / _INDEX).is_file():
        return [folder / "model.safetensors"]
    try:
        return [
            folder / name for name in sorted(set(json.loads((folder / _INDEX).read_bytes())["weight_map"].values()))
        ]
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise ModelError(f"{folder / _INDEX} is damaged: {error!r}") from None


def fingerprint(folder: Path) -> str:
    """Changes when the model's weights, configuration or tokenizer do."""
    files = {path for pattern in _PATTERNS for path in folder.glob(pattern)} | set(weight_files(folder))
    stamps = [(path.name, path.stat().st_size, path.stat().st_mtime_ns) for path in sorted(files)]
    return xxhash.xxh3_64_hexdigest(json.dumps(stamps).encode())


def _missing(folder: Path) -> str | None:
    needed = [folder / "config.json", *weight_files(folder), folder / "tokenizer_config.json"]
    return next((path.name for path in needed if not path.is_file()), None)


def _download(model: str) -> Path:
    from huggingface_hub import snapshot_download, try_to_load_from_cache

    try:
        config = try_to_load_from_cache(model, "config.json")
        if isinstance(config, str) and not _missing(Path(config).parent):
            return Path(config).parent
        return Path(snapshot_download(model, allow_patterns=_PATTERNS))
    except (OSError, ValueError) as error:
        cause = str(error).strip().splitlines()[0]
        raise ModelError(f"The model {model!r} is neither a folder nor available from the hub: {cause}") from None
