"""Makes calibrated checkpoints, as `telemath quantize` does."""

import json
import os
import shutil
from collections.abc import Sequence
from pathlib import Path

from telemath import backends
from telemath.backends import converted
from telemath.backends.device import usable_device
from telemath.backends.spec import Spec
from telemath.engine import chat
from telemath.errors import InputError, require_extra
from telemath.quant.format import MANIFEST, Manifest

DEFAULT_TOKENS = 16_384
DEFAULT_WIDTHS = (8, 4, 3)
_NEEDED = ("torch", "numba", "transformers", "filelock", "platformdirs")


def quantize(
    model: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    data: str | os.PathLike[str] | None = None,
    tokens: int = DEFAULT_TOKENS,
    device: str | None = None,
) -> Manifest:
    """Calibrate `model` into the folder `out`. From then on the model's name stands for that checkpoint.

    `data` is a text or JSON Lines file, or a hub data set as "name" or "name:config"; without it the model writes its
    own text. `device` defaults to a CUDA GPU if there is one. After a kill, the same call goes on where it stopped.

        card = quantize("HuggingFaceTB/SmolLM2-135M-Instruct", "smol-135m").card
    """
    require_extra("local", *_NEEDED)
    from telemath.backends.build import build
    from telemath.backends.cpu.backend import CpuBackend
    from telemath.quant.architecture import read_config
    from telemath.quant.checkpoint import open_checkpoint
    from telemath.quant.convert import PROGRESS
    from telemath.quant.gptq import RECIPE
    from telemath.quantize.job import Job

    job, device = Job(model, out, data, tokens), usable_device(device)
    read_config(job.source)  # refuses a model that is not implemented

    def discard() -> None:
        for name in (MANIFEST, PROGRESS):
            (job.folder / name).unlink(missing_ok=True)

    with job.claimed():
        text = job.text(lambda: CpuBackend(converted.open_instant(job.model, advise=False)), discard, format="nested")
        if (job.folder / MANIFEST).exists():
            (job.folder / PROGRESS).unlink(missing_ok=True)
            manifest = open_checkpoint(job.folder).manifest
        else:
            manifest = build(job.model, job.source, job.folder, RECIPE, text, device)
        converted.prefer(job.source, job.folder)
    chat.forget(job.model)
    return manifest


def quantize_ladder(
    model: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    widths: Sequence[int] = DEFAULT_WIDTHS,
    data: str | os.PathLike[str] | None = None,
    tokens: int = DEFAULT_TOKENS,
    device: str | None = None,
) -> dict[int, Path]:
    """Have gptqmodel make an ordinary GPTQ checkpoint for each width. The folder `out` then names the whole ladder."""
    require_extra("local", *_NEEDED)
    from telemath.backends.rungs import LADDER, LADDER_VERSION
    from telemath.quant.autogptq import BITS
    from telemath.quant.store import write_atomically
    from telemath.quantize.job import Job
    from telemath.quantize.rung import make_rung

    if not widths or not set(widths) <= set(BITS):
        raise InputError(f"GPTQ checkpoints have {', '.join(map(str, BITS))} bits, not {list(widths)}")
    require_extra("gptq", "gptqmodel", "optimum")
    job, device = Job(model, out, data, tokens), usable_device(device)
    folders = {width: job.folder / f"{width}-bit" for width in BITS}

    def discard() -> None:
        for folder in folders.values():
            shutil.rmtree(folder, ignore_errors=True)

    with job.claimed():
        text = job.text(lambda: backends.load(str(Spec.of(job.model, device=device))), discard, format="gptq")
        rungs = {width: folders[width] for width in sorted(widths)}
        for width, folder in rungs.items():
            if not folder.exists():
                make_rung(job.source, folder, width, text.calibration, device)
        listing = {"version": LADDER_VERSION, "rungs": {width: folder.name for width, folder in rungs.items()}}
        write_atomically(job.folder / LADDER, json.dumps(listing).encode())
    return rungs
