"""The text that a model is calibrated on: its own, or the user's."""

import random
from collections.abc import Iterator
from concurrent.futures import as_completed
from contextlib import closing
from itertools import cycle, islice
from pathlib import Path
from typing import Any

from telemath.backends.base import Backend
from telemath.backends.build import Text, progress
from telemath.engine.job import Job
from telemath.engine.runner import Runner
from telemath.engine.vocabulary import Vocabulary
from telemath.errors import InputError, require_extra
from telemath.evaluation.data import json_rows
from telemath.quant import texts
from telemath.sampling import Sampling

SEQUENCE_TOKENS = 256
HELD_OUT_TOKENS = 128
MIN_TOKENS = 1024


def written_by(backend: Backend, tokens: int) -> Text:
    """The model's replies to our questions and its continuations of our openings, about `tokens` in all."""
    vocabulary, shipped = Vocabulary(backend.folder), texts.shipped("prompts")

    def ask(question: str) -> list[int]:
        return texts.tokenize(vocabulary.tokenizer, [{"role": "user", "content": question}])

    prompts = [*map(ask, shipped["questions"]), *map(vocabulary.tokenizer.encode, shipped["openings"])]
    random.Random(0).shuffle(prompts)
    width = backend.card.narrowest(0.05)
    with closing(Runner(backend, vocabulary)) as runner:
        seeds = iter(range(1 << 32))

        def write(some: list[list[int]], most: int, description: str) -> list[list[int]]:
            jobs = [
                Job(prompt, width, most, Sampling(temperature=0.9, top_p=0.98, seed=next(seeds))) for prompt in some
            ]
            futures = [runner.submit(job) for job in jobs]
            for future in progress(as_completed(futures), description, len(futures)):
                future.result()
            return [[*prompt, *future.result().tokens] for prompt, future in zip(some, futures, strict=True)]

        calibration: list[list[int]] = []
        upcoming = cycle(prompts)
        while (count := (tokens - sum(map(len, calibration))) // SEQUENCE_TOKENS) > 0:
            calibration += write(list(islice(upcoming, count)), SEQUENCE_TOKENS - 40, "Writing calibration text")
        asked = [ask(question) for question in shipped["held_out"]]
        return Text(
            calibration, write(asked, HELD_OUT_TOKENS, "Writing held-out text"), [len(prompt) for prompt in asked]
        )


def read_from(data: str, tokenizer: Any, tokens: int) -> Text:
    """About `tokens` from the start of a file or a hub data set. Every eighth sequence, up to three, is held out."""
    sequences: list[list[int]] = []
    pending: list[int] = []
    for document in _documents(data):
        pending += texts.tokenize(tokenizer, document) if isinstance(document, list) else tokenizer.encode(document)
        whole = len(pending) - len(pending) % SEQUENCE_TOKENS
        sequences += [pending[start : start + SEQUENCE_TOKENS] for start in range(0, whole, SEQUENCE_TOKENS)]
        del pending[:whole]
        if len(sequences) >= tokens // SEQUENCE_TOKENS + 3:
            break
    if len(sequences) < MIN_TOKENS // SEQUENCE_TOKENS + 1:
        found = len(sequences) * SEQUENCE_TOKENS + len(pending)
        raise InputError(f"{data} has {found} tokens, and calibration needs {MIN_TOKENS + SEQUENCE_TOKENS} or more")
    held_out = [sequences.pop(index) for index in reversed(range(0, min(len(sequences), 24), 8))]
    return Text(sequences[: tokens // SEQUENCE_TOKENS], held_out, [16] * len(held_out))


def _documents(data: str) -> Iterator[str | texts.Conversation]:
    path = Path(data).expanduser()
    if not path.is_file():
        yield from map(_document, _hub_rows(data))
        return
    try:
        with path.open(encoding="utf-8-sig") as file:
            if path.suffix.lower() not in (".jsonl", ".json", ".ndjson"):
                while lines := file.read(1 << 14) + file.readline(1 << 14):
                    yield lines
                return
            yield from (_document(dict(cells)) for _, cells in json_rows(file.read()))
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as plain text or JSON Lines, in UTF-8.") from None


def _hub_rows(name: str) -> Iterator[dict[str, Any]]:
    require_extra("evals", "datasets")
    import datasets

    path, _, config = name.partition(":")
    try:
        splits = datasets.load_dataset(path, config or None, streaming=True)
    except (OSError, ValueError) as error:
        cause = str(error).strip().splitlines()[0]
        raise InputError(f"{name!r} is neither a file nor a data set on the hub: {cause}") from None
    return iter(splits["train" if "train" in splits else next(iter(splits))])


def _document(row: dict[str, Any]) -> str | texts.Conversation:
    """A row's `messages`, or its `text`, or else all of its text columns."""
    row = {key.strip().casefold(): value for key, value in row.items()}
    if messages := row.get("messages"):
        try:
            return [{"role": message["role"] + "", "content": message["content"] + ""} for message in messages]
        except (TypeError, KeyError):
            raise InputError('"messages" must be a list of objects, each with a "role" and a text "content"') from None
    values = [row["text"]] if "text" in row else row.values()
    return "".join(f"{value.strip()}\n" for value in values if isinstance(value, str) and value.strip())
