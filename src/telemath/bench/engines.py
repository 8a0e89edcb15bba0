"""What the benchmark asks of an engine, and ours as users call it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

Messages = list[dict[str, str]]


class Written(NamedTuple):
    text: str
    tokens: int
    bits: float | None = None


class Engine:
    """Decodes greedily, and reuses what it can of earlier prompts."""

    def chat(self, messages: Messages, max_tokens: int, copies: int = 1) -> list[Written]:
        """`copies` replies at once."""
        raise NotImplementedError

    def close(self) -> None:
        """End any process that the engine started."""


@dataclass(frozen=True)
class Entrant:
    """An engine at one setting. Rates are measured without speculation, and answers with it."""

    name: str
    plain: Callable[[], Engine] | None
    answering: Callable[[], Engine]
    is_peer: bool = True
    most_copies: int = 64


class Telemath(Engine):
    def __init__(self, **settings: Any) -> None:
        from telemath.langchain import ChatTSAR

        self._llm = ChatTSAR(**settings)

    def chat(self, messages: Messages, max_tokens: int, copies: int = 1) -> list[Written]:
        replies = self._llm.batch([messages] * copies, max_tokens=max_tokens)
        return [
            Written(reply.text, reply.usage_metadata["output_tokens"], reply.response_metadata["tsar"]["mean_bits"])
            for reply in replies
            if reply.usage_metadata
        ]


def ours(model: str, precision: int | str) -> Entrant:
    engine = partial(Telemath, model=model, precision=precision)
    return Entrant(f"telemath {precision}", partial(engine, speculate=False), engine, is_peer=False)
