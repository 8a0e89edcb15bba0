"""Has gptqmodel quantize a model to one width."""

import os
import shutil
import sys
from collections.abc import Sequence
from contextlib import chdir, redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

from telemath.quant.format import GROUP


def make_rung(
    source: Path, folder: Path, bits: int, text: Sequence[Sequence[int]], device: str, **options: Any
) -> None:
    """`folder` appears only once it is whole. `options` go to gptqmodel's `QuantizeConfig`."""
    draft, source = folder.resolve().with_name(f".{folder.name}.tmp"), source.resolve()
    shutil.rmtree(draft, ignore_errors=True)
    # gptqmodel logs to standard output and to files in the working directory, and calls transformers itself.
    no_remote_code = patch.dict(os.environ, USE_HUB_KERNELS="NO")
    with TemporaryDirectory() as scratch, chdir(scratch), redirect_stdout(sys.stderr), no_remote_code:
        from gptqmodel import GPTQModel, QuantizeConfig

        config = QuantizeConfig(**{"bits": bits, "group_size": GROUP, "device": device, **options})
        model = GPTQModel.load(str(source), config, trust_remote_code=False)
        model.quantize([{"input_ids": list(tokens), "attention_mask": [1] * len(tokens)} for tokens in text])
        model.save(str(draft))
    draft.rename(folder)
