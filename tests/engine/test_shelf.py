"""Our demos' keys and values outlast the process. Nothing of the user's does."""

import shutil
from contextlib import closing

import pytest

from telemath import backends
from telemath.backends.cpu import shelf
from telemath.engine.chat import Message, Request, Settings
from telemath.engine.chat.model import Model
from telemath.lang.styles import messages


@pytest.fixture
def ask(tiny_checkpoint, model_cache):
    def ask(turns, width=4):
        """On a model that has just been loaded."""
        model = Model.start(backends.load(tiny_checkpoint))
        with closing(model.runner):
            settings = Settings(precision=width, max_tokens=6, logprobs=True)
            return model.complete(Request([Message(**turn) for turn in turns], settings))

    return ask


def prompt(question):
    return messages(question, "chainofdraft", shots=1)


def files(cache):
    return {path: path.read_bytes() for path in cache.glob("prompts/*")}


def test_a_later_start_skips_the_demos_and_gives_the_same_reply(ask):
    first, later = ask(prompt("2 + 2?")), ask(prompt("2 + 2?"))
    assert (later.content, later.logprobs) == (first.content, first.logprobs)
    assert first.usage.cached_tokens == 0 < later.usage.input_tokens - 64 - 25 < later.usage.cached_tokens
    assert ask(prompt("2 + 2?"), width=5).usage.cached_tokens == 0


def test_what_is_kept_does_not_depend_on_the_user(ask, model_cache):
    ask([{"role": "system", "content": "A secret. " * 20}, {"role": "user", "content": "?"}])
    assert files(model_cache) == {}
    ask(prompt("One secret. " * 20))
    kept = files(model_cache)
    shutil.rmtree(model_cache / "prompts")
    ask(prompt("Another. " * 20))
    assert files(model_cache) == kept != {}


@pytest.mark.parametrize("damage", [lambda content: content[:-99], lambda content: b"\1" * 9 + content[9:]])
def test_a_damaged_file_is_made_again(ask, model_cache, damage):
    first = ask(prompt("2 + 2?"))
    [(path, content)] = files(model_cache).items()
    path.write_bytes(damage(content))
    later = ask(prompt("2 + 2?"))
    assert (later.usage.cached_tokens, later.logprobs, path.read_bytes()) == (0, first.logprobs, content)


def test_the_least_recently_used_makes_room(ask, model_cache, monkeypatch):
    ask(prompt("a"), 4)
    [content] = files(model_cache).values()
    monkeypatch.setattr(shelf, "MAX_BYTES", 2 * len(content))
    assert [ask(prompt("a"), width).usage.cached_tokens > 0 for width in (5, 4, 6, 4, 5)] == [0, 1, 0, 1, 0]


def test_a_cache_that_cannot_be_written_is_no_error(ask, model_cache):
    (model_cache / "prompts").touch()
    assert ask(prompt("a")).usage.output_tokens
