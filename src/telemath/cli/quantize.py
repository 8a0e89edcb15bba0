"""`telemath quantize`: calibrates a model, and prints its error card."""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from telemath.errors import InputError


def quantize_command(
    model: Annotated[str, Argument(help="A hub name or a folder.")],
    out: Annotated[Path, Option(help="A new folder for the checkpoint.")],
    data: Annotated[
        str | None, Option(help="A text or JSON Lines file, or a hub data set. By default the model writes its own.")
    ] = None,
    tokens: Annotated[int | None, Option(help="Tokens to calibrate on; 16,384 by default.")] = None,
    device: Annotated[str | None, Option(help="A torch device. By default a CUDA GPU, if there is one.")] = None,
    kind: Annotated[str, Option("--format", help="nested, or gptq for a ladder of GPTQ checkpoints.")] = "nested",
    width: Annotated[list[int] | None, Option(help="A rung of the ladder; repeat it. By default 8, 4 and 3.")] = None,
    as_json: Annotated[bool, Option("--json", help="Print the folder and the error card as JSON.")] = False,
) -> None:
    """Make a calibrated checkpoint, which the model's name then stands for. Run it again to resume."""
    from telemath.quantize import DEFAULT_TOKENS, DEFAULT_WIDTHS, quantize, quantize_ladder

    tokens = DEFAULT_TOKENS if tokens is None else tokens
    if kind == "gptq":
        rungs = quantize_ladder(model, out, widths=width or DEFAULT_WIDTHS, data=data, tokens=tokens, device=device)
        found = {"checkpoint": str(out), "rungs": {bits: str(folder) for bits, folder in rungs.items()}}
        print(json.dumps(found) if as_json else f"Wrote {out}, with rungs of {', '.join(map(str, rungs))} bits.")
        return
    if kind != "nested" or width:
        raise InputError("--format is nested or gptq, and only gptq takes --width: a nested checkpoint has them all")
    card = quantize(model, out, data=data, tokens=tokens, device=device).card
    if as_json:
        print(json.dumps({"checkpoint": str(out), "card": card.model_dump()}))
        return
    print(f"Wrote {out}. Error against the unquantized model, on {card.tokens} held-out tokens:\nbits      KL  top-1")
    for bits, error in card.widths.items():
        print(f"{bits:4} {error.kl:7.4f} {error.top1:6.1%}")
