"""How a fine-tuned model was prompted. The record is in its config.json, which quantized copies keep."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from telemath.errors import ModelError
from telemath.lang.styles import DEFAULT_SHOTS, messages

KEY, _FORMAT = "telemath", 1


def record(styles: Iterable[str], labels: str) -> dict[str, Any]:
    prompts = {style: messages("", style, shots=0)[0]["content"] for style in styles}
    return {"format": _FORMAT, "shots": 0, "system_prompts": prompts, "labels": labels}


def recorded_shots(folder: Path) -> int:
    path = folder / "config.json"
    found = json.loads(path.read_bytes()).get(KEY) if path.is_file() else None
    if found is None:
        return DEFAULT_SHOTS
    if not isinstance(found, dict) or found.get("format") != _FORMAT or "shots" not in found:
        raise ModelError(f"The {KEY} record in {path} is damaged, or from a later release")
    return int(found["shots"])
