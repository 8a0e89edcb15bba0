"""One loaded copy of each model in a process, however many objects use it."""

from __future__ import annotations

import asyncio
import json
import os
import threading
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from telemath.errors import require_extra
from telemath.quant.format import MANIFEST, Manifest

if TYPE_CHECKING:
    from telemath.engine.chat.model import Model

_by_folder: dict[Path, Model] = {}
_by_name: dict[str, Model] = {}
_lock = threading.Lock()


def load(model: str | os.PathLike[str]) -> Model:
    """The loaded `model`, a hub name or a folder. The first call loads it, and converts it if need be."""
    name = canonical_name(model)
    if loaded := _by_name.get(name):
        return loaded
    require_extra("local", "llguidance", "transformers", "xxhash")
    from telemath import backends
    from telemath.engine.chat.model import Model

    with _lock:
        folder = backends.locate(name).resolve()
        if folder not in _by_folder:
            _by_folder[folder] = Model.start(backends.load(name))
        _by_name[name] = _by_folder[folder]
        return _by_name[name]


async def aload(model: str | os.PathLike[str]) -> Model:
    """`load`, without blocking the event loop."""
    return _by_name.get(canonical_name(model)) or await asyncio.to_thread(load, model)


def release(model: str | os.PathLike[str] | None = None) -> None:
    """Free `model`, or every model. Requests in progress fail, and the next request loads it again."""
    with _lock:
        chosen = [loaded for name, loaded in _by_name.items() if model is None or name == canonical_name(model)]
        for index in (_by_name, _by_folder):
            for key in [key for key, loaded in index.items() if loaded in chosen]:
                del index[key]  # type: ignore[arg-type]
    for loaded in set(chosen):
        loaded.runner.close()


def known_context(model: str) -> int | None:
    """The model's context length, if it can be had without loading or downloading anything."""
    if loaded := _by_name.get(canonical_name(model)):
        return loaded.context
    if Path(model, MANIFEST).is_file():
        return Manifest.model_validate_json(Path(model, MANIFEST).read_bytes()).architecture.context
    config: object = os.path.join(model, "config.json")
    if not os.path.isdir(model) and find_spec("huggingface_hub"):
        from huggingface_hub import try_to_load_from_cache

        config = try_to_load_from_cache(model, "config.json")
    if isinstance(config, str) and os.path.isfile(config):
        return json.loads(Path(config).read_bytes()).get("max_position_embeddings")
    return None


def canonical_name(model: str | os.PathLike[str]) -> str:
    """A hub name as it is, and a folder by a path that outlasts a change of directory."""
    path = os.path.expanduser(model)
    return os.path.abspath(path) if os.path.isdir(path) else os.fspath(model)


def _forget_after_fork() -> None:
    """The child has none of the parent's threads, so it loads its own models."""
    global _lock
    _lock = threading.Lock()
    _by_folder.clear()
    _by_name.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_after_fork)
