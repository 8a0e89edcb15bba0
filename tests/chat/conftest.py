from functools import cache

import dspy
import pytest
from dspy.clients.cache import Cache

from telemath.engine.chat import registry
from telemath.engine.chat.model import Model
from tests.chat.scripted import OPENS_THINKING, PLAIN, WITH_TOOLS, ScriptedBackend, save_tokenizer

_KINDS = {
    "plain": (PLAIN, ()),
    "opens_thinking": (OPENS_THINKING, ()),
    "native": (WITH_TOOLS, ("<think>", "</think>", "<tool_call>", "</tool_call>")),
}


@pytest.fixture(scope="session")
def _scripted_models(tmp_path_factory):
    @cache
    def model(kind):
        folder = tmp_path_factory.mktemp(kind)
        return Model.start(ScriptedBackend(folder, save_tokenizer(folder, *_KINDS[kind])))

    return model


@pytest.fixture
def scripted(_scripted_models, monkeypatch):
    """Gives a model that follows `scripts`; the adapters know it by the name "scripted"."""

    def choose(*scripts, kind="plain"):
        model = _scripted_models(kind)
        model.runner.backend.says(*scripts)
        monkeypatch.setitem(registry._by_name, "scripted", model)
        return model

    return choose


@pytest.fixture
def dspy_cache(monkeypatch):
    """An empty cache in place of the user's own."""
    monkeypatch.setattr(dspy, "cache", Cache(enable_disk_cache=False, enable_memory_cache=True, disk_cache_dir=None))
    return dspy.cache.memory_cache
