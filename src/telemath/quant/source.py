"""Finds an unquantized model's files, on disk or on the hub."""

import json
import os
import shutil
from pathlib import Path
from typing import Any

import xxhash

from telemath.errors import ModelError, naming_file

_PATTERNS = [
    *("config.json", "generation_config.json", "model*.safetensors", "model.safetensors.index.json", "*.jinja"),
    *("tokenizer*", "*.model", "vocab.json", "merges.txt", "added_tokens.json", "special_tokens_map.json"),
    *("chat_template.json", "quantize_config.json", "gptq_model*.safetensors"),
]
"""The files that make a model. Results and notes beside them are neither downloaded nor fingerprinted."""
_INDEX = "model.safetensors.index.json"


def find_source(model: str) -> Path:
    """The folder of `model`. A hub model that is already downloaded is used without asking the hub."""
    folder = Path(os.path.expanduser(model))
    if not model.strip():
        raise ModelError("The model's name is empty")
    if os.path.isfile(folder):
        raise ModelError(f"{model} is a file. Give the folder of a transformers model, or its name on the hub.")
    if not os.path.isdir(folder):
        if folder.is_absolute() or model.startswith((".", "~")):
            raise ModelError(f"There is no folder {model}")
        folder = _download(model)
    if missing := _missing(folder):
        raise ModelError(f"The model {model} has no {missing}; telemath reads transformers models in safetensors files")
    return folder


def weight_files(folder: Path) -> list[Path]:
    if not (folder / _INDEX).is_file():
        # AutoGPTQ named the file after its settings.
        named = [*folder.glob("model.safetensors"), *sorted(folder.glob("gptq_model*.safetensors"))]
        return named[:1] or [folder / "model.safetensors"]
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


def save_tokenizer(tokenizer: Any, source: Path, folder: Path) -> list[Path]:
    """With the configurations that say where a reply ends. Returns the files."""
    with naming_file(folder):
        saved = [Path(path) for path in tokenizer.save_pretrained(folder)]
    configs = [path for name in ("config.json", "generation_config.json") if (path := source / name).is_file()]
    saved += [shutil.copyfile(path, folder / path.name) for path in configs]
    return [path for path in saved if path.is_file()]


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
        cause = str(error).strip().partition("\n")[0]
        raise ModelError(f"The model {model!r} is neither a folder nor available from the hub: {cause}") from None
