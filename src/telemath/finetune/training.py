"""Supervised training on TRL."""

import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import torch
from datasets import Dataset
from transformers import AutoModelForCausalLM, set_seed
from trl import SFTConfig, SFTTrainer

from telemath.finetune.examples import Example
from telemath.lang.styles import messages
from telemath.loading import WEIGHTS_ONLY

_SAVE_STEPS = 25
_AT_ONCE = 2  # examples in one pass, whose logits take most of the memory


class _Trainer(SFTTrainer):
    def _send_telemetry(self) -> None:
        """TRL would tell the hub about each run's model and hardware."""


def trainer(
    source: Path, tokenizer: Any, examples: Sequence[Example], folder: Path, device: str, settings: dict[str, Any]
) -> Any:
    """With prompts apart from completions, TRL takes the loss on the solutions alone."""
    rows = [
        {
            "prompt": messages(each.question, each.style, shots=0),
            "completion": [{"role": "assistant", "content": each.solution}],
        }
        for each in examples
    ]
    on_cpu, at_once = device == "cpu", _AT_ONCE if settings["batch_size"] % _AT_ONCE == 0 else 1
    arguments = SFTConfig(
        str(folder),
        num_train_epochs=settings["epochs"],
        learning_rate=settings["learning_rate"],
        per_device_train_batch_size=at_once,
        gradient_accumulation_steps=settings["batch_size"] // at_once,
        completion_only_loss=True,
        max_length=None,  # a solution that is cut would teach the model to stop without an answer
        use_cpu=on_cpu,
        bf16=device == "cuda" and torch.cuda.is_bf16_supported(),
        activation_checkpointing=not on_cpu,
        dataloader_pin_memory=device == "cuda",
        save_steps=_SAVE_STEPS,
        save_total_limit=1,
        report_to="none",
    )
    set_seed(arguments.seed)  # adapters start from random weights
    model = AutoModelForCausalLM.from_pretrained(source, dtype=torch.float32, **WEIGHTS_ONLY)
    adapters = None
    if settings["lora"]:
        from peft import LoraConfig

        adapters = LoraConfig(r=16, lora_alpha=32, target_modules="all-linear", task_type="CAUSAL_LM")
    data = Dataset.from_list(rows)
    return _Trainer(model, arguments, train_dataset=data, processing_class=tokenizer, peft_config=adapters)


def train(trainer: Any) -> Any:
    """Go on from the last whole checkpoint in its folder. Returns the model, with any adapters merged in."""
    # The state is written last.
    whole = [path.parent for path in Path(trainer.args.output_dir).glob("checkpoint-*/trainer_state.json")]
    latest = max(whole, key=lambda path: int(path.name.rpartition("-")[2]), default=None)
    with redirect_stdout(sys.stderr):
        trainer.train(resume_from_checkpoint=latest and str(latest))
    model = trainer.model.merge_and_unload() if hasattr(trainer.model, "merge_and_unload") else trainer.model
    model.config.use_cache = True
    return model
