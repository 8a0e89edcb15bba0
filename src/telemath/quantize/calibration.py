"""The text that a model is calibrated on: its own, or the user's."""

import os
import random
import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import chain, cycle, islice
from pathlib import Path
from typing import Any

from jinja2 import TemplateError

from telemath.backends.base import Backend
from telemath.backends.build import progress
from telemath.backends.measure import Text
from telemath.engine.job import Job
from telemath.engine.runner import Runner
from telemath.engine.vocabulary import Vocabulary
from telemath.errors import InputError
from telemath.hub_rows import hub_rows
from telemath.json_rows import json_rows
from telemath.quant import texts
from telemath.sampling import Sampling

SEQUENCE_TOKENS = 256
HELD_OUT_TOKENS = 128
MIN_TOKENS = 1024
_CACHE_BYTES = 1 << 29  # for the texts that are written at once; the allocator keeps this much while layers are solved
_JSON = (".jsonl", ".json", ".ndjson")
_JSON_CHARACTERS = 1 << 26  # of a JSON Lines file, which may be larger than memory
_NOT_TEXT = re.compile("[\0\ud800-\udfff]")
_SAVE_AS = "Save it as plain text or JSON Lines, in UTF-8."


def written_by(backend: Backend, tokens: int) -> Text:
    """The model's replies to our questions and its continuations of our openings, about `tokens` in all."""
    vocabulary, shipped = Vocabulary(backend.folder), texts.shipped("prompts")

    def ask(question: str) -> list[int]:
        return texts.tokenize(vocabulary.tokenizer, [{"role": "user", "content": question}])

    prompts = [*map(ask, shipped["maths"] + shipped["chat"]), *map(vocabulary.tokenizer.encode, shipped["openings"])]
    random.Random(0).shuffle(prompts)
    width = backend.card.narrowest(0.05)
    at_once = max(1, _CACHE_BYTES // backend.cache_bytes([], [SEQUENCE_TOKENS]))
    with ThreadPoolExecutor(at_once) as pool, closing(Runner(backend, vocabulary)) as runner:
        seeds = iter(range(1 << 32))

        def write(some: list[list[int]], most: int, description: str) -> list[list[int]]:
            jobs = [
                Job(prompt, width, most, Sampling(temperature=0.9, top_p=0.98, seed=next(seeds))) for prompt in some
            ]
            written = pool.map(lambda job: [*job.prompt, *runner.submit(job).result().tokens], jobs)
            return list(progress(written, description, len(jobs)))

        calibration: list[list[int]] = []
        upcoming = cycle(prompts)
        while (count := (tokens - sum(map(len, calibration))) // SEQUENCE_TOKENS) > 0:
            calibration += write(list(islice(upcoming, count)), SEQUENCE_TOKENS - 40, "Writing calibration text")
        asked = [ask(question) for question in shipped["held_out"]]
        return Text(
            calibration, write(asked, HELD_OUT_TOKENS, "Writing held-out text"), [len(prompt) for prompt in asked]
        )


def read_from(data: str, tokenizer: Any, tokens: int) -> Text:
    """Up to `tokens` from the start of a file or a hub data set. Every eighth sequence, up to three, is held out."""
    # A model's start token has huge activations wherever it stands, so it opens each sequence and is nowhere else.
    start = [token for token in tokenizer.encode("")[:1] if token == tokenizer.bos_token_id]
    size, wanted, stream = SEQUENCE_TOKENS - len(start), tokens // SEQUENCE_TOKENS, []
    try:
        for document in _documents(data):
            stream += [token for token in _encode(tokenizer, document) if token not in start]
            if len(stream) >= (wanted + 3) * size:
                break
    except InputError as error:
        raise InputError(f"{data}: {error}") from None

    sequences = [start + stream[first : first + size] for first in range(0, len(stream) - size + 1, size)]
    if len(sequences) <= MIN_TOKENS // SEQUENCE_TOKENS:
        raise InputError(f"{data} has {len(stream)} tokens, and calibration needs {MIN_TOKENS + SEQUENCE_TOKENS}")
    del sequences[wanted + 3 :]
    held_out = [sequences.pop(index) for index in reversed(range(0, min(len(sequences), 24), 8))]
    return Text(sequences[:wanted], held_out, [16] * len(held_out))


def _encode(tokenizer: Any, document: str | texts.Conversation) -> list[int]:
    text = document if isinstance(document, str) else "".join(chain.from_iterable(map(dict.values, document)))
    if _NOT_TEXT.search(text):
        raise InputError(f"it holds a null character or half of a surrogate pair. {_SAVE_AS}")
    if isinstance(document, str):
        return tokenizer.encode(document, add_special_tokens=False, verbose=False)
    try:
        return texts.tokenize(tokenizer, document)
    except TemplateError as error:
        raise InputError(f"the model's chat template refuses a conversation: {error}") from None


def _documents(data: str) -> Iterator[str | texts.Conversation]:
    path = Path(os.path.expanduser(data))
    if not data.strip():
        raise InputError("the name of the calibration data is empty")
    if not path.exists() and (path.is_absolute() or data.startswith(".") or path.suffix.lower() in (*_JSON, ".txt")):
        raise InputError("there is no such file")
    if not path.exists() or path.is_dir():
        yield from map(_document, hub_rows(data))
        return
    try:
        with path.open(encoding="utf-8-sig") as file:
            if path.suffix.lower() not in _JSON:
                while lines := file.read(1 << 14) + file.readline(1 << 14):
                    yield lines
                return
            head = file.read(_JSON_CHARACTERS)
            rest = file.read() if head.lstrip().startswith("[") else file.readline()
            yield from (_document(dict(cells)) for _, cells in json_rows(head + rest))
    except UnicodeDecodeError:
        raise InputError(f"it is not UTF-8 text. {_SAVE_AS}") from None


def _document(row: dict[str, Any]) -> str | texts.Conversation:
    """A row's `messages`, or its `text`, or else all of the text in it."""
    row = {key.strip().casefold(): value for key, value in row.items()}
    if messages := row.get("messages"):
        try:
            return [{"role": turn["role"].strip().lower(), "content": turn["content"] + ""} for turn in messages]
        except (TypeError, KeyError, AttributeError):
            raise InputError('"messages" must be a list of objects, each with a "role" and a text "content"') from None
    return "".join(f"{text}\n" for text in _strings(row.get("text", row)))


def _strings(value: object) -> Iterator[str]:
    if isinstance(value, str) and value.strip():
        yield value.strip()
    elif isinstance(value, list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _strings(item)
