"""Fine-tunes a model to write TeleMathLang with no demos, as `telemath finetune` does."""

import json
import os
import shutil
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from telemath.errors import InputError, ModelError, naming_file, require_extra
from telemath.lang import tuning

MODES = {"conditional": ("cot", "telemathlang"), "telemathlang": ("telemathlang",), "cot": ("cot",)}
EXAMPLES = "examples.jsonl"
_STATE, _TEACHER = "training", "teacher"


@dataclass(frozen=True)
class Tuned:
    folder: Path
    examples: dict[str, int]
    """By style."""
    labels: str
    """Where the solutions came from."""


def finetune(
    model: str | os.PathLike[str],
    data: str | Path,
    out: str | os.PathLike[str],
    *,
    mode: str = "conditional",
    teacher: str | None = None,
    limit: int = 1000,
    epochs: float | None = None,
    learning_rate: float = 5e-5,
    batch_size: int = 8,
    lora: bool = False,
    device: str | None = None,
    **teacher_options: Any,
) -> Tuned:
    """Train on the first `limit` problems of `data`, and save the model in `out`. The same call resumes after a kill.

    `epochs` defaults to the paper's: 10 on one style, or 5 on both. `teacher_options` are as for `evaluate`.

        finetune("HuggingFaceTB/SmolLM2-135M-Instruct", "gsm8k-train.jsonl", "tuned", limit=100, epochs=1)
    """
    if mode not in MODES:
        raise InputError(f"Unknown mode {mode!r}. The modes are {', '.join(MODES)}.")
    styles = MODES[mode]
    epochs = 10 / len(styles) if epochs is None else epochs
    settings = {"limit": limit, "epochs": epochs, "learning_rate": learning_rate, "batch_size": batch_size}
    for name, value in settings.items():
        if not 0 < value < float("inf"):
            raise InputError(f"{name} must be above 0, not {value}")
    if teacher_options and not teacher:
        raise InputError(f"Unknown option {min(teacher_options)}, or one that needs a teacher")
    require_extra("finetune", "torch", "filelock", "trl", "datasets", *["peft"] * lora)
    from telemath.backends.device import usable_device
    from telemath.evaluation import read_problems
    from telemath.finetune.examples import converted, taught
    from telemath.quant.source import fingerprint
    from telemath.workspace import Workspace

    work, problems, device = Workspace(out), read_problems(data, limit), usable_device(device)
    examples = [] if teacher else converted(problems, styles)
    source, tokenizer = _student(os.fspath(model))
    labels = f"model-labelled by {teacher}" if teacher else "converted from worked solutions"
    with naming_file(work.folder), work.claimed():
        work.begin(earlier := work.earlier())
        if teacher:
            examples = taught(data, teacher, styles, limit=limit, out=work.folder / _TEACHER, **teacher_options)
        counts = Counter(example.style for example in examples)
        if missing := [style for style in styles if not counts[style]]:
            raise InputError(f"None of the {len(problems)} problems has a right and valid solution in {missing[0]}")
        rows = [{**example._asdict(), "labels": labels} for example in examples]
        job = {**settings, "lora": lora, "model": fingerprint(source), "examples": rows}
        if job != earlier:
            shutil.rmtree(work.folder / _STATE, ignore_errors=True)
            work.begin(job)
        (work.folder / EXAMPLES).write_text("".join(f"{json.dumps(row)}\n" for row in rows), encoding="utf-8")

        from telemath.finetune.training import train, trainer

        tuned = train(trainer(source, tokenizer, examples, work.folder / _STATE, device, job))
        setattr(tuned.config, tuning.KEY, tuning.record(styles, labels))
        tuned.save_pretrained(work.folder)
        tokenizer.save_pretrained(work.folder)
    shutil.rmtree(work.folder / _STATE, ignore_errors=True)
    return Tuned(work.folder, dict(counts), labels)


def _student(model: str) -> tuple[Path, Any]:
    from telemath.backends.converted import unquantized_source
    from telemath.quant.texts import load_tokenizer

    source = unquantized_source(model)
    if not (tokenizer := load_tokenizer(source)).chat_template:
        raise ModelError(f"{model} has no chat template. Use its instruction-tuned version.")
    return source, tokenizer
