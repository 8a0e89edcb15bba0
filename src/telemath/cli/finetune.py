"""`telemath finetune`: teaches a model to write TeleMathLang with no demos."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option


def finetune_command(
    model: Annotated[str, Argument(help="A hub name or a folder.")],
    data: Annotated[Path, Option(help="Problems, as for eval. With no teacher, in GSM8K's form.")],
    out: Annotated[Path, Option(help="A new folder for the model.")],
    mode: Annotated[str, Option(help="conditional (both styles), telemathlang or cot.")] = "conditional",
    teacher: Annotated[str | None, Option(help="The model that writes the solutions, named as for eval.")] = None,
    limit: Annotated[int, Option(help="Take only the first problems of the file.")] = 1000,
    epochs: Annotated[float | None, Option(help="By default 10 on one style, or 5 on both.")] = None,
    learning_rate: float = 5e-5,
    batch_size: Annotated[int, Option(help="Examples in each step.")] = 8,
    lora: Annotated[bool, Option("--lora", help="Train low-rank adapters, and merge them in at the end.")] = False,
    device: Annotated[str | None, Option(help="cpu or cuda. By default a CUDA GPU, if there is one.")] = None,
    api_base: Annotated[str | None, Option(help="The address of the teacher's OpenAI-compatible server.")] = None,
    api_key: Annotated[str | None, Option(envvar="TELEMATH_API_KEY", help="The key for that server.")] = None,
    as_json: Annotated[bool, Option("--json", help="Print the folder and the counts of examples as JSON.")] = False,
) -> None:
    """Fine-tune a model on TeleMathLang solutions. Run it again to resume."""
    from telemath.finetune import finetune

    options: dict[str, Any] = {"mode": mode, "limit": limit, "epochs": epochs, "lora": lora, "device": device}
    if teacher:
        options |= {"teacher": teacher, "api_base": api_base, "api_key": api_key}
    tuned = finetune(model, data, out, learning_rate=learning_rate, batch_size=batch_size, **options)
    counts = " and ".join(f"{count} {style}" for style, count in tuned.examples.items())
    print(
        json.dumps(asdict(tuned), default=str)
        if as_json
        else f"Wrote {out}, trained on {counts} examples, {tuned.labels}."
    )
