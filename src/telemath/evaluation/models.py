"""The model under test, local or hosted, behind one call."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from statistics import fmean
from typing import Any
from urllib.parse import urlsplit

import dspy
from dspy.adapters import Prompt
from dspy.clients.backend_selection import select_backend
from dspy.clients.call_result import response_text
from dspy.clients.requests import build_request
from dspy.lm15 import Message

from telemath.dspy.lm import local_lm
from telemath.engine.chat import load
from telemath.errors import InputError, ModelError, TelemathError
from telemath.evaluation.store import Reply

LOCAL_SETTINGS = ("precision", "early_exit", "speculate", "checked", "backend", "device")
FAILURES = (dspy.LMError, TelemathError)
"""What fails one call, and not the run."""


@dataclass(frozen=True, slots=True)
class Model:
    lm: dspy.LM
    identity: Mapping[str, Any]
    """All that decides the reply to a prompt. It is saved with the run, so it holds no secret."""

    def ask(self, messages: list[dict[str, str]]) -> Reply:
        system, *turns = messages
        chat = [(Message.user if turn["role"] == "user" else Message.assistant)(turn["content"]) for turn in turns]
        response = self.lm(build_request(self.lm, Prompt(tuple(chat), system["content"])))
        tsar = (response.provider_data or {}).get("tsar", {})
        phases: dict[str, list[int]] = {}
        for thought in tsar.get("thoughts", ()):
            tokens, bits = phases.get(thought["phase"], (0, 0))
            phases[thought["phase"]] = [tokens + thought["tokens"], bits + thought["tokens"] * thought["bits"]]
        return Reply(
            text=response_text(response) or "",
            cut_off=response.finish_reason == "length",
            tokens=response.usage.output_tokens,
            prompt_tokens=response.usage.input_tokens,
            mean_bits=tsar.get("mean_bits"),
            probe_tokens=tsar.get("probe_tokens", 0),
            exit=tsar.get("exit"),
            phases=phases,
            logprob=min(fmean(token.logprob for token in response.logprobs), 0) if response.logprobs else None,
        )


def first_line(error: Exception) -> str:
    return str(error).partition("\n")[0]  # The rest is advice on DSPy's own arguments.


def choose_model(name: str, settings: dict[str, Any], hosted: bool | None, base: str | None, key: str | None) -> Model:
    if not name.strip("/ ") or (name.endswith("/") and not Path(name).exists()):
        raise ModelError(f"{name!r} is neither a model's name nor a folder")
    if not is_hosted(name, base, hosted):
        if base is not None:
            raise InputError("A local model takes no api_base")
        return _local(name, settings)
    if wrong := [setting for setting in LOCAL_SETTINGS if setting in settings]:
        raise InputError(f"{name} is a hosted model, and only a local one takes {' or '.join(wrong)}")
    return _hosted(name, settings, base, key)


def is_hosted(name: str, api_base: str | None = None, said: bool | None = None) -> bool:
    """As `said`, or else whether it has an address, or is no folder and DSPy knows its provider, as in "openai/o3"."""
    if said is not None or api_base is not None:
        return said is not False
    return not (name.startswith("{") or Path(name).exists()) and select_backend(dspy.LM(name)).resolution is not None


def _local(name: str, settings: Mapping[str, Any]) -> Model:
    lm = local_lm(name, cache=False, **settings)
    weights = load(lm.model).fingerprint  # A name can come to stand for other weights.
    return Model(lm, {"model": lm.model, **lm.kwargs, "weights": weights, "telemath": version("telemath")})


def _hosted(name: str, settings: Mapping[str, Any], api_base: str | None, api_key: str | None) -> Model:
    os.environ.setdefault("LITELLM_LOCAL_MODEL_COST_MAP", "true")  # or DSPy fetches a price list from GitHub
    client: dict[str, Any] = {"api_key": api_key} if api_key else {}
    if api_base:
        if urlsplit(api_base).scheme not in ("http", "https"):
            raise InputError("api_base must be an address that starts with http:// or https://")
        # A provider's key in the environment is never sent to another address.
        client = {"api_base": api_base, "api_key": api_key or "none", "model_type": "chat"}
        name = name if is_hosted(name) else f"openai/{name}"
    try:
        lm = dspy.LM(name, cache=False, **client, **settings)
    except (dspy.LMError, ValueError) as error:
        raise InputError(str(error)) from error
    clients = select_backend(lm).clients
    address = urlsplit(clients.get("api_base") or clients.get("base_url") or "")
    server = address.netloc.rpartition("@")[2] + address.path.rstrip("/")
    return Model(lm, {"model": name, **settings, "server": server})
