"""Which model to run, and where. Its text is the one name by which the engine and the hosts know that choice."""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, Self, get_args

from telemath.errors import InputError, ModelError

BackendName = Literal["auto", "cpu", "transformers", "triton"]
ModelArgument = str | os.PathLike[str] | Mapping[int, str | os.PathLike[str]]
"""A hub name, a folder, or a ladder: a GPTQ checkpoint for each width, as a mapping or as JSON."""


@dataclass(frozen=True)
class Spec:
    model: str | dict[int, str]
    backend: BackendName = "auto"
    device: str | None = None

    @classmethod
    def of(cls, model: Any, backend: str = "auto", device: str | None = None) -> Self:
        """Folders are named by paths that outlast a change of directory."""
        if isinstance(model, str) and model.startswith("{") and not os.path.exists(model):
            try:
                model = json.loads(model)
            except (ValueError, RecursionError) as error:
                raise ModelError(f"The model {model!r:.80} is not valid JSON: {error}") from None
        if isinstance(model, Mapping) and "model" in model:
            backend = model.get("backend", "auto") if backend == "auto" else backend
            model, device = model["model"], device or model.get("device")
        if backend not in get_args(BackendName):
            raise InputError(f"The backend must be one of {', '.join(get_args(BackendName))}, not {backend!r}")
        if backend == "cpu" and device not in (None, "cpu"):
            raise InputError(f"The cpu backend cannot run on the device {device!r}")
        return cls(_ladder(model) if isinstance(model, Mapping) else _name(model), backend, device and str(device))  # type: ignore[arg-type]

    def __str__(self) -> str:
        if (self.backend, self.device) != ("auto", None):
            return json.dumps({"model": self.model, "backend": self.backend, "device": self.device})
        return self.model if isinstance(self.model, str) else json.dumps(self.model)


def _ladder(rungs: Mapping[Any, Any]) -> dict[int, str]:
    if not rungs or not all(str(width).isdecimal() for width in rungs):
        raise ModelError(f'A ladder maps widths in bits to checkpoints, as in {{8: "a", 4: "b"}}, not {rungs!r:.80}')
    return dict(sorted((int(width), _name(model)) for width, model in rungs.items()))


def _name(model: object) -> str:
    if not isinstance(model, str | os.PathLike):
        raise ModelError(f"A model is given by its hub name or its folder, not as {type(model).__name__}.")
    path = os.path.expanduser(model)
    return os.path.abspath(path) if os.path.isdir(path) else os.fspath(model)
