"""Builds a whole checkpoint: weights, tokenizer, error card and manifest."""

import sys
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path
from typing import Any, TypeVar

from rich.console import Console
from rich.progress import track

from telemath.backends.cpu.backend import Decoder
from telemath.backends.measure import Text, measure_card, shipped_text
from telemath.card import ErrorCard, WidthError
from telemath.errors import ModelError
from telemath.quant import texts
from telemath.quant.autogptq import quantization_of
from telemath.quant.checkpoint import checksum, map_weights, write_manifest
from telemath.quant.convert import PROGRESS, WIDTHS, Recipe, convert
from telemath.quant.format import Manifest
from telemath.quant.reference import Reference
from telemath.quant.repack import repack
from telemath.quant.source import save_tokenizer

T = TypeVar("T")


def progress(items: Iterable[T], description: str, total: int | None = None) -> Iterable[T]:
    return track(items, description, total, console=Console(file=sys.stderr))


def build_instant(model: str, source: Path, folder: Path) -> None:
    if settings := quantization_of(source):
        _repack(model, source, folder, settings)
    else:
        build(model, source, folder, Recipe(), shipped_text(texts.load_tokenizer(source)))


def build(model: str, source: Path, folder: Path, recipe: Recipe, text: Text, device: str = "cpu") -> Manifest:
    """Fill `folder`, going on from any layers that it already holds."""
    reference = Reference(source, device)
    shape = reference.architecture
    tokenizer = _tokenizer(model, source, reference)

    parts, logits = convert(
        reference, folder, recipe, text.calibration, text.held_out, lambda layers: progress(layers, "Quantizing layers")
    )
    expected = [rows[start - 1 :] for rows, start in zip(logits, text.leads, strict=True)]
    with closing(Decoder(map_weights(folder, shape, WIDTHS, parts))) as decoder:
        card = measure_card(decoder, text.held_out, expected, progress(WIDTHS, "Measuring each width"))

    manifest = _finish(model, source, folder, tokenizer, method=recipe.name, architecture=shape, card=card, parts=parts)
    (folder / PROGRESS).unlink()
    return manifest


def _repack(model: str, source: Path, folder: Path, settings: dict[str, Any]) -> None:
    """The result is one rung of a ladder, which measures a card of its own."""
    reference = Reference(source, gptq=True)
    tokenizer = _tokenizer(model, source, reference)
    parts = repack(reference, settings, folder, lambda layers: progress(layers, "Repacking layers"))
    card = ErrorCard(tokens=0, widths={settings["bits"]: WidthError(kl=0, top1=1)})
    _finish(
        model, source, folder, tokenizer, method="gptq", architecture=reference.architecture, card=card, parts=parts
    )


def _tokenizer(model: str, source: Path, reference: Reference) -> Any:
    tokenizer, size = texts.load_tokenizer(source), reference.architecture.vocab_size
    if len(tokenizer) > size:
        raise ModelError(f"The tokenizer of {model} has {len(tokenizer)} tokens, but the model only {size}")
    return tokenizer


def _finish(model: str, source: Path, folder: Path, tokenizer: Any, **fields: Any) -> Manifest:
    files = save_tokenizer(tokenizer, source, folder) + [folder / name for name in fields["parts"]]
    checksums = {path.relative_to(folder).as_posix(): checksum(path) for path in files}
    manifest = Manifest(source=model, widths=tuple(fields["card"].widths), checksums=checksums, **fields)
    write_manifest(folder, manifest)
    return manifest
