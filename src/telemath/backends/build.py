"""Builds a whole checkpoint: weights, tokenizer, error card and manifest."""

import os
import shutil
import sys
from collections.abc import Iterable, Sequence
from contextlib import closing
from pathlib import Path
from typing import Literal, TypeVar

from rich.console import Console
from rich.progress import track

from telemath.backends.cpu.backend import Decoder
from telemath.backends.measure import measure_card
from telemath.errors import ModelError
from telemath.quant import texts
from telemath.quant.checkpoint import checksum, map_weights, write_manifest
from telemath.quant.convert import PROGRESS, WIDTHS, Recipe, convert
from telemath.quant.format import Manifest
from telemath.quant.reference import Reference

T = TypeVar("T")


def progress(items: Iterable[T], description: str, total: int | None = None) -> Iterable[T]:
    return track(items, description, total, console=Console(file=sys.stderr))


def build_instant(model: str, source: Path, folder: Path) -> None:
    reference, tokenizer, shipped = Reference(source), texts.load_tokenizer(source), texts.shipped("instant")
    calibration = [texts.tokenize(tokenizer, chat) for chat in shipped["calibration"]]
    build(model, source, folder, "instant", reference, Recipe(), calibration, shipped["held_out"])


def build(
    model: str,
    source: Path,
    folder: Path,
    method: Literal["instant", "calibrated"],
    reference: Reference,
    recipe: Recipe,
    calibration: Sequence[Sequence[int]],
    held_out: Sequence[texts.Conversation],
) -> Manifest:
    """Fill `folder`, going on from any layers that it already holds. The card covers the replies in `held_out`."""
    shape, tokenizer = reference.architecture, texts.load_tokenizer(source)
    if len(tokenizer) > shape.vocab_size:
        raise ModelError(f"The tokenizer of {model} has {len(tokenizer)} tokens, but the model only {shape.vocab_size}")
    tested = [texts.tokenize(tokenizer, chat) for chat in held_out]
    asked = [
        len(os.path.commonprefix([texts.tokenize(tokenizer, c[:-1]), t])) for c, t in zip(held_out, tested, strict=True)
    ]

    parts, logits = convert(
        reference, folder, recipe, calibration, tested, lambda layers: progress(layers, "Quantizing layers")
    )
    expected = [rows[start - 1 :] for rows, start in zip(logits, asked, strict=True)]
    with closing(Decoder(map_weights(folder, shape, WIDTHS, parts))) as decoder:
        card = measure_card(decoder, tested, expected, progress(WIDTHS, "Measuring each width"))

    saved = [Path(path) for path in tokenizer.save_pretrained(folder)]
    saved += [shutil.copyfile(path, folder / path.name) for path in _configs(source) if path.is_file()]
    files = [path for path in saved if path.is_file()] + [folder / name for name in parts]
    manifest = Manifest(
        source=model,
        method=method,
        architecture=shape,
        widths=WIDTHS,
        card=card,
        parts=parts,
        checksums={path.relative_to(folder).as_posix(): checksum(path) for path in files},
    )
    write_manifest(folder, manifest)
    (folder / PROGRESS).unlink()
    return manifest


def _configs(source: Path) -> list[Path]:
    return [source / "config.json", source / "generation_config.json"]
