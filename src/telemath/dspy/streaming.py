"""Feed `StreamListener`s, which on their own can find fields only in the formats of DSPy's adapters."""

from collections.abc import Callable
from typing import Any

import dspy
from dspy.clients.engines.streaming import EngineChunk
from dspy.streaming import StatusMessage, StreamListener, StreamResponse

from telemath.dspy.signature import REASONING
from telemath.lang.solution import whole_lines


class Relay:
    """Stands in for the program's stream during one call, and sends the trace a line at a time.

    The other outputs are known only once the reply has been checked, so each arrives whole, at the end.
    """

    def __init__(self, stream: Any, listeners: list[StreamListener], trace_of: Callable[[str], str]) -> None:
        self._stream = stream
        self._listeners = listeners
        self._trace_of = trace_of
        self._pieces: list[str] = []
        self._sent = ""

    async def send(self, message: Any) -> None:
        if not isinstance(message, EngineChunk):
            await self._stream.send(message)
            return
        choice = message.choices[0]
        self._pieces.append(choice.delta.content or "")
        if "\n" in self._pieces[-1]:
            for item in self._advance(self._trace_of(whole_lines("".join(self._pieces))), last=False):
                await self._stream.send(item)
        if choice.finish_reason:
            self._pieces.clear()

    def closing(self, prediction: dspy.Prediction) -> list[StreamResponse | StatusMessage]:
        """What remains to be sent once the prediction is known."""
        items = self._advance(prediction[REASONING], last=True)
        for listener in self._listeners:
            name = listener.signature_field_name
            if name != REASONING:
                items.append(StreamResponse(listener.predict_name, name, str(prediction[name]), True))
            listener.stream_start = listener.stream_end = True
        return items

    def _advance(self, trace: str, last: bool) -> list[StreamResponse | StatusMessage]:
        listeners = [listener for listener in self._listeners if listener.signature_field_name == REASONING]
        if not listeners or (self._sent.startswith(trace) and not last):
            return []
        items: list[StreamResponse | StatusMessage] = []
        if not trace.startswith(self._sent):
            items.append(StatusMessage("The reasoning starts again."))
            self._sent = ""
        new, self._sent = trace[len(self._sent) :], trace
        return items + [StreamResponse(listener.predict_name, REASONING, new, last) for listener in listeners]
