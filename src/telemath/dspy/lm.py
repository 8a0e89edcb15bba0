"""The local engine as a DSPy language model."""

from collections.abc import Mapping
from dataclasses import replace
from types import SimpleNamespace
from typing import Any
from zlib import crc32

import dspy
from dspy.clients.requests import build_request
from dspy.lm15 import Request
from pydantic import BaseModel

from telemath.backends.spec import BackendName, ModelArgument, Spec
from telemath.dspy.lm_engine import CHECKPOINT, TIMEOUT, AsyncEngine, Engine
from telemath.engine import DEFAULT_MODEL, chat
from telemath.engine.chat import Settings
from telemath.engine.chat.settings import from_hosted
from telemath.lang.styles import DEFAULT_SHOTS

_HOST_OPTIONS = {"cache", "callbacks", "num_retries", "n", "rollout_id", "reasoning_effort", "response_format"}
_MODEL_SETTINGS = ("precision", "early_exit", "speculate", "checked", "think")


def local_lm(
    model: ModelArgument = DEFAULT_MODEL, *, backend: BackendName = "auto", device: str | None = None, **settings: Any
) -> "LocalLM":
    """A local model, run with TSAR, in place of a hosted `dspy.LM`.

        dspy.configure(lm=local_lm("HuggingFaceTB/SmolLM2-135M-Instruct", max_tokens=64))
        dspy.Predict("question -> answer", checked=False, temperature=0.7)

    `settings` are the fields of `Settings`, and DSPy's own `cache`, `callbacks`, `num_retries`, `n`, `rollout_id`,
    `reasoning_effort` and `response_format`. A call or a predictor's config overrides them. The model is loaded at the
    first call; copying or saving the LM copies only its name and settings.
    """
    host = {"num_retries": 0} | {name: settings.pop(name) for name in _HOST_OPTIONS & settings.keys()}
    settings.pop("api_key", None)  # code written for a hosted model passes one
    valid = Settings(**from_hosted(settings))
    options = _as_options(valid.model_dump(mode="json", include=valid.model_fields_set))
    engines = _engines(options.pop("timeout", None))
    return LocalLM(str(Spec.of(model, backend, device)), "chat", **engines, **host, **options)


def is_local(lm: object) -> bool:
    """Whether `lm` runs on the local engine, and so takes settings such as `checked`."""
    return isinstance(lm, LocalLM)


def default_shots(lm: dspy.BaseLM) -> int:
    return chat.load(lm.model).shots if is_local(lm) else DEFAULT_SHOTS


class LocalLM(dspy.LM):
    """What `local_lm` returns. Each response's `provider_data["tsar"]` is TSAR's report.

    Settings travel in the request, so DSPy's cache is keyed on all of them. A sample with no seed bypasses that cache.
    """

    def __call__(self, prompt: Request | str | None = None, **options: Any) -> Any:
        prompt, options = self._prepare(options.pop("request", prompt), options)
        return super().__call__(prompt, **options)

    async def acall(self, prompt: Request | str | None = None, **options: Any) -> Any:
        await chat.aload(self.model)
        prompt, options = self._prepare(options.pop("request", prompt), options)
        return await super().acall(prompt, **options)

    def copy(self, **options: Any) -> "LocalLM":
        engines = _engines(options.pop("timeout")) if "timeout" in options else {}
        return super().copy(**engines | _as_options(options))

    def release(self) -> None:
        """Free the model, for every object that uses it. The next call loads it again."""
        chat.release(self.model)

    @property
    def supports_reasoning(self) -> bool:
        return self.kwargs.get("think", True) and chat.load(self.model).template.thinks

    def _build_adapter_request(self, prompt: Any, options: Mapping[str, Any] | None) -> Request:
        """DSPy's hook for building the request of a string prompt or a predictor."""
        defaults = SimpleNamespace(model=self.model, kwargs=self.kwargs)
        return build_request(defaults, prompt, _as_options(options or {}))

    def _prepare(self, prompt: Any, options: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        extensions: dict[str, Any] = {CHECKPOINT: chat.load(self.model).fingerprint}
        if (timeout := options.pop("timeout", None)) is not None:
            extensions[TIMEOUT] = timeout
        is_request = isinstance(prompt, Request)
        config = (prompt if is_request else self._build_adapter_request("?", options)).config
        seed = _for_rollout(config.seed, options.get("rollout_id", self.kwargs.get("rollout_id")))
        if not Settings(temperature=config.temperature, seed=seed).repeatable:
            options["cache"] = False
        if not is_request:
            return prompt, {**options, **extensions, "seed": seed}
        # DSPy gives a ready-made request none of an LM's options, but these describe the model rather than the call.
        own = {name: self.kwargs[name] for name in _MODEL_SETTINGS if name in self.kwargs}
        config = replace(config, seed=seed, extensions={**own, **(config.extensions or {}), **extensions})
        return replace(prompt, config=config), options


def _engines(timeout: float | None) -> dict[str, Any]:
    """They hold the timeout, which DSPy refuses among the options of an LM that has its own engine."""
    return {"engine": Engine(timeout), "async_engine": AsyncEngine(timeout)}


def _for_rollout(seed: int | None, rollout: Any) -> int | None:
    """Each rollout of `BestOfN` or an optimizer draws its own samples, even from an LM with a seed."""
    if isinstance(rollout, tuple) and rollout[:1] == ("dspy.adapter.candidate",):  # one of n, whose seeds count up
        rollout = rollout[1]
    return seed if seed is None or rollout is None else seed + crc32(repr(rollout).encode())


def _as_options(settings: Mapping[str, Any]) -> dict[str, Any]:
    """`settings` in the form that survives DSPy, which drops None and carries only JSON."""
    options = from_hosted(settings)
    if options.get("top_logprobs"):
        options["logprobs"] = True
    if options.get("early_exit", "auto") is None:
        options["early_exit"] = "none"
    for name in ("precision", "early_exit"):
        if isinstance(options.get(name), BaseModel):
            options[name] = options[name].model_dump(mode="json")
    return options
