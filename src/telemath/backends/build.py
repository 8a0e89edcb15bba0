"""Builds a whole checkpoint: weights, tokenizer, error card and manifest."""

import shutil
import sys
from collections.abc import Iterable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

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


@dataclass(frozen=True)
class Text:
    """Token sequences to calibrate on, and others to measure the error card on."""

    calibration: list[list[int]]
    held_out: list[list[int]]
    leads: list[int]
    """For each held-out sequence, how many of its first tokens are a prompt, which the card does not count."""


def shipped_text(tokenizer: Any) -> Text:
    """The short conversations that we wrote."""
    chats = texts.shipped("instant")
    calibration, held_out = (
        [texts.tokenize(tokenizer, chat) for chat in chats[use]] for use in ("calibration", "held_out")
    )
    leads = [len(texts.tokenize(tokenizer, chat[:-1])) for chat in chats["held_out"]]
    return Text(calibration, held_out, leads)


def build_instant(model: str, source: Path, folder: Path) -> None:
    build(model, source, folder, Recipe(), shipped_text(texts.load_tokenizer(source)))


def build(model: str, source: Path, folder: Path, recipe: Recipe, text: Text, device: str = "cpu") -> Manifest:
    """Fill `folder`, going on from any layers that it already holds."""
    reference, tokenizer = Reference(source, device), texts.load_tokenizer(source)
    shape = reference.architecture
    if len(tokenizer) > shape.vocab_size:
        raise ModelError(f"The tokenizer of {model} has {len(tokenizer)} tokens, but the model only {shape.vocab_size}")

    parts, logits = convert(
        reference, folder, recipe, text.calibration, text.held_out, lambda layers: progress(layers, "Quantizing layers")
    )
    expected = [rows[start - 1 :] for rows, start in zip(logits, text.leads, strict=True)]
    with closing(Decoder(map_weights(folder, shape, WIDTHS, parts))) as decoder:
        card = measure_card(decoder, text.held_out, expected, progress(WIDTHS, "Measuring each width"))

    saved = [Path(path) for path in tokenizer.save_pretrained(folder)]
    saved += [shutil.copyfile(path, folder / path.name) for path in _configs(source) if path.is_file()]
    files = [path for path in saved if path.is_file()] + [folder / name for name in parts]
    manifest = Manifest(
        source=model,
        method=recipe.name,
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
