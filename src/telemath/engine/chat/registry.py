"""One loaded copy of each model in a process, however many objects use it.

A name keeps its weights until this process releases or forgets it, so that no other process can change them in mid-run.
"""

from __future__ import annotations

import asyncio
import json
import os
import threading
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from telemath.backends.spec import ModelArgument, Spec
from telemath.errors import require_extra
from telemath.quant.format import MANIFEST

if TYPE_CHECKING:
    from telemath.engine.chat.model import Model

_by_folder: dict[str, Model] = {}
_by_name: dict[str, Model] = {}
_lock = threading.Lock()


def load(model: ModelArgument) -> Model:
    """The loaded `model`, a hub name, a folder or a ladder. The first call loads it, and converts it if need be."""
    name = str(Spec.of(model))
    if loaded := _by_name.get(name):
        return loaded
    require_extra("local", "llguidance", "transformers", "xxhash")
    from telemath import backends
    from telemath.engine.chat.model import Model

    with _lock:
        folder = backends.identity(name)
        if folder not in _by_folder:
            _by_folder[folder] = Model.start(backends.load(name))
        _by_name[name] = _by_folder[folder]
        return _by_name[name]


async def aload(model: ModelArgument) -> Model:
    """`load`, without blocking the event loop."""
    return _by_name.get(str(Spec.of(model))) or await asyncio.to_thread(load, model)


def release(model: ModelArgument | None = None) -> None:
    """Free `model`, or every model. Requests in progress fail, and the next request loads it again."""
    for loaded in _remove(model):
        loaded.runner.close()


def forget(model: ModelArgument) -> None:
    """`model` now stands for other weights. Requests in progress finish on the old ones, which are then freed."""
    _remove(model)


def known_context(model: ModelArgument) -> int | None:
    """The model's context length, if it can be had without loading or downloading anything."""
    name = str(Spec.of(model))
    if loaded := _by_name.get(name):
        return loaded.context
    with suppress(ImportError, OSError, ValueError):  # loading the model will say what is wrong with it
        if Path(name, MANIFEST).is_file():
            from telemath.quant.checkpoint import read_manifest

            return read_manifest(Path(name)).architecture.context
        config: object = os.path.join(name, "config.json")
        if not os.path.isdir(name):
            from huggingface_hub import try_to_load_from_cache

            config = try_to_load_from_cache(name, "config.json")
        if isinstance(config, str):
            return json.loads(Path(config).read_bytes()).get("max_position_embeddings")
    return None


def _remove(model: ModelArgument | None) -> set[Model]:
    """Take `model`, or every model, out of the registry under all its names."""
    with _lock:
        if model is None:
            removed = set(_by_folder.values())
        else:
            name = str(Spec.of(model))
            removed = {loaded for loaded in (_by_name.get(name), _by_folder.get(os.path.realpath(name))) if loaded}
        for index in (_by_name, _by_folder):
            for key in [key for key, loaded in index.items() if loaded in removed]:
                del index[key]
    return removed


def _forget_after_fork() -> None:
    """The child has none of the parent's threads, so it loads its own models."""
    global _lock
    _lock = threading.Lock()
    _by_folder.clear()
    _by_name.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_after_fork)
