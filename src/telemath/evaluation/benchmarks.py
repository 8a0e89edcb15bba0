"""The papers' data sets by name: from the hub, or from a folder."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

from telemath.errors import InputError
from telemath.evaluation.tables import file_rows, typed_rows
from telemath.hub_rows import hub_rows
from telemath.json_rows import Row


class Part(NamedTuple):
    hub_name: str
    split: str
    file: str
    """A pattern for its file in a folder of data sets."""


BENCHMARKS = {
    "gsm8k": [Part("openai/gsm8k:main", "test", "gsm8k/test*")],
    "gsm8k-train": [Part("openai/gsm8k:main", "train", "gsm8k/train*")],
    "math500": [Part("HuggingFaceH4/MATH-500", "test", "math500/test*")],
    "arc": [Part("allenai/ai2_arc:ARC-Challenge", "test", "arc/*test*")],
    "arc-train": [Part("allenai/ai2_arc:ARC-Challenge", "train", "arc/*train*")],
    "aime": [Part("AI-MO/aimo-validation-aime", "train", "aime/2022*"), Part("math-ai/aime25", "test", "aime/2025*")],
    "amc23": [Part("math-ai/amc23", "test", "amc23/test*")],
    "gpqa": [Part("Idavidrein/gpqa:gpqa_diamond", "train", "gpqa/*diamond*")],
    "mmlu": [Part("cais/mmlu:all", "test", "mmlu/test*")],
}
_SORTED = ("aime", "mmlu")  # by year or by subject, so that their first problems are no fair sample


class Source(NamedTuple):
    name: str
    rows: Callable[[], Iterator[Row]]


def sources(data: Path) -> list[Source]:
    """A file is itself. "gsm8k" is on the hub, unless there is a folder for it, and "data/gsm8k" is under "data"."""
    if _benchmark(data) is None:
        if data.is_dir() or not data.exists():
            kind = "is a folder" if data.is_dir() else "does not exist"
            raise InputError(f"{data} {kind}. Name a file, or one of the data sets {', '.join(BENCHMARKS)}.")
        return [Source(str(data), partial(file_rows, data))]
    return [_source(part, data.parent) for part in BENCHMARKS[data.name.lower()]]


def is_sorted(data: Path) -> bool:
    return _benchmark(data) in _SORTED


def _benchmark(data: Path) -> str | None:
    return data.name.lower() if data.name.lower() in BENCHMARKS and not data.is_file() else None


def _source(part: Part, folder: Path) -> Source:
    files = sorted(folder.glob(part.file))
    if not files and folder == Path():
        return Source(part.hub_name, lambda: typed_rows(hub_rows(part.hub_name, part.split)))
    if len(files) != 1:
        raise InputError(f"{len(files)} files match {folder / part.file}, and there must be one")
    return Source(str(files[0]), partial(file_rows, files[0]))
