"""Loads a nested checkpoint onto a CUDA GPU."""

import os

import torch

from telemath.backends.device import usable_device
from telemath.backends.ladder import Ladder
from telemath.errors import InputError, require_extra
from telemath.quant.checkpoint import Checkpoint, Weights


def load_nested(checkpoint: Checkpoint, device: str | None) -> Ladder:
    ladder = nested_ladder(checkpoint.weights, device)
    ladder.folder, ladder.card = checkpoint.folder, checkpoint.manifest.card
    return ladder


def nested_ladder(weights: Weights, device: str | None) -> Ladder:
    """Every rung is the same decoder, so the weights are on the device once."""
    device = usable_device(device)
    if not device.startswith("cuda") and os.environ.get("TRITON_INTERPRET") != "1":
        raise InputError(f"The triton backend needs a CUDA GPU, and the device is {device}")
    require_extra("cuda", "triton")
    from telemath.backends.gpu.decoder import GpuDecoder

    decoder = GpuDecoder(weights, torch.empty(0, device=device).device)  # "cuda" would follow each thread's choice
    return Ladder("triton", dict.fromkeys(weights.widths, decoder), first_at_widest=True)
