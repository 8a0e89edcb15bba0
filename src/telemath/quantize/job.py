"""What both kinds of quantizing share: their arguments, and the text that a killed run goes on with."""

import os
from collections.abc import Callable
from dataclasses import asdict
from importlib.metadata import version
from typing import Any

from telemath.backends.base import Backend
from telemath.backends.converted import unquantized_source
from telemath.backends.measure import Text
from telemath.errors import InputError
from telemath.quant.source import fingerprint
from telemath.quant.texts import load_tokenizer
from telemath.quantize.calibration import MIN_TOKENS, read_from, written_by
from telemath.workspace import Workspace


class Job(Workspace):
    """Bad arguments are refused here, before anything is written."""

    def __init__(self, model: str | os.PathLike[str], out: str | os.PathLike[str], data: Any, tokens: int) -> None:
        super().__init__(out)
        self.model = os.fspath(model)
        self._data, self._tokens = None if data is None else os.fspath(data), tokens
        if tokens < MIN_TOKENS:
            raise InputError(f"Calibration needs at least {MIN_TOKENS} tokens, not {tokens}")
        self.source = unquantized_source(self.model)

    def text(self, writer: Callable[[], Backend], discard: Callable[[], None], **settings: Any) -> Text:
        """What an earlier call left is kept only if it was made in the same way, by the same release."""
        model, own_text = fingerprint(self.source), self._data is None
        job = {"release": version("telemath"), "model": model, "tokens": self._tokens, "own_text": own_text, **settings}
        earlier = self.earlier()
        if self._data is not None:
            text = read_from(self._data, load_tokenizer(self.source), self._tokens)
        elif job.items() <= earlier.items():
            text = Text(**earlier["text"])
        else:
            text = written_by(writer(), self._tokens)
        if earlier != (current := {**job, "text": asdict(text)}):
            discard()
            self.begin(current)
        return text
