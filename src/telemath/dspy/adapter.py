"""The adapter that `TeleMathLangSolve` calls the model through, whichever adapter the program has configured."""

from dataclasses import dataclass
from typing import Any

import dspy
from dspy.adapters import Prompt
from dspy.adapters.base import user_message
from dspy.clients.call_result import response_text
from dspy.lm15 import Message, Response
from pydantic import BaseModel, ConfigDict

from telemath.dspy.fields import Layout
from telemath.dspy.lm import default_shots, is_local
from telemath.dspy.prompt import write_inputs, write_prefix
from telemath.dspy.signature import REASONING
from telemath.engine import chat
from telemath.errors import NoAnswerError
from telemath.lang.solution import CUT_OFF, keeping_the_first_reply, repair_request
from telemath.lang.styles import DEFAULT_SHOTS

Signature = type[dspy.Signature]
Values = dict[str, Any]

_REPAIRING = "_repairing"


class Options(BaseModel):
    """The settings of a `TeleMathLangSolve`, which are saved with it."""

    model_config = ConfigDict(frozen=True, extra="forbid", strict=True)

    shots: int | None
    repair: bool
    checked: bool


class UnusableReplyError(dspy.AdapterParseError, NoAnswerError):
    """A `NoAnswerError` that DSPy's optimizers also know as a reply that could not be parsed."""


@dataclass(frozen=True, slots=True)
class _Attempt:
    reply: str
    outputs: Values | None
    """None unless every output could be read."""
    faults: list[str]

    @property
    def rank(self) -> float:
        """Lower is better."""
        return float("inf") if self.outputs is None else len(self.faults)


class TeleMathLangAdapter(dspy.Adapter):
    """Lays the prompt out as a plain chat, and repairs a faulty reply with one more turn."""

    def __init__(self, options: Options, hint: str | None = None) -> None:
        super().__init__()
        self.native_response_types: list[type[dspy.Type]] = []  # Every output is read from the text.
        self.options = options
        self.hint = hint
        self._shots = DEFAULT_SHOTS if options.shots is None else options.shots

    def __call__(
        self, lm: dspy.BaseLM, lm_kwargs: Values, signature: Signature, demos: list[Values], inputs: Values
    ) -> list[Values]:
        config = self._meet(lm, lm_kwargs, signature)
        attempts = super().__call__(lm, config, signature, demos, inputs)
        for index, first in enumerate(attempts):
            if first.faults and self.options.repair:
                with keeping_the_first_reply(dspy.LMError):
                    again = super().__call__(lm, {**config, "n": 1}, signature, demos, {**inputs, _REPAIRING: first})
                    attempts[index] = _better(first, *again)
        return _outputs(signature, attempts)

    async def acall(
        self, lm: dspy.BaseLM, lm_kwargs: Values, signature: Signature, demos: list[Values], inputs: Values
    ) -> list[Values]:
        if is_local(lm):
            await chat.aload(lm.model)
        config = self._meet(lm, lm_kwargs, signature)
        attempts = await super().acall(lm, config, signature, demos, inputs)
        for index, first in enumerate(attempts):
            if first.faults and self.options.repair:
                with keeping_the_first_reply(dspy.LMError):
                    again = await super().acall(lm, {**config, "n": 1}, signature, demos, {**inputs, _REPAIRING: first})
                    attempts[index] = _better(first, *again)
        return _outputs(signature, attempts)

    def format(self, signature: Signature, demos: list[Values], inputs: Values) -> Prompt:
        system, examples = write_prefix(signature, demos, self._shots)
        turns = []
        for question, reply in examples:
            turns += [user_message(question), Message.assistant(reply)]
        for name, field in signature.input_fields.items():
            if field.annotation is dspy.History and inputs.get(name):
                turns += inputs[name].format(self, signature)
        turns.append(user_message(write_inputs(signature, inputs) + (f"\n\nHint: {self.hint}" if self.hint else "")))
        if faulty := inputs.get(_REPAIRING):
            turns += [Message.assistant(faulty.reply or "..."), Message.user(repair_request(faulty.faults))]
        return Prompt(tuple(turns), system)

    def format_user_message_content(self, signature: Signature, inputs: Values, **reminders: Any) -> str:
        return write_inputs(signature, inputs)

    def format_assistant_message_content(self, signature: Signature, outputs: Values, **fillers: Any) -> str:
        return Layout(signature).write(outputs)

    def _call_postprocess(self, signature: Signature, original: Signature, responses: list[Response]) -> list[_Attempt]:
        layout = Layout(signature)
        return [_read(layout, response_text(reply) or "", reply.finish_reason == "length") for reply in responses]

    def _meet(self, lm: dspy.BaseLM, lm_kwargs: Values, signature: Signature) -> Values:
        """Settle what depends on the model, and return its settings. An adapter serves one call."""
        if self.options.shots is None:
            self._shots = default_shots(lm)
        if not (self.options.checked and is_local(lm)):
            return lm_kwargs
        return {"checked": "reasoning" if Layout(signature).tagged else True, **lm_kwargs}


def _read(layout: Layout, reply: str, cut_off: bool) -> _Attempt:
    trace, tags = layout.split(reply)
    solution = layout.read_trace(trace, cut_off)
    text = f"{solution.reasoning}\n{tags}".strip()
    if cut_off and layout.tagged:  # Outputs that are optional would otherwise go missing in silence.
        return _Attempt(text, None, [CUT_OFF])
    faults = solution.faults if layout.boxed else solution.false_arithmetic
    outputs: Values = {REASONING: solution.reasoning}
    try:
        if layout.boxed:
            if not solution.answer:
                return _Attempt(text, None, faults)
            outputs[layout.boxed] = layout.read_boxed(solution.answer)
        outputs |= layout.read_tagged(tags)
    except ValueError as error:
        stand_in = None if layout.boxed or tags else layout.read_untagged(solution)
        return _Attempt(text, stand_in and outputs | stand_in, [str(error), *faults])
    return _Attempt(text, outputs, faults)


def _better(first: _Attempt, repaired: _Attempt) -> _Attempt:
    return repaired if repaired.rank < first.rank else first


def _outputs(signature: Signature, attempts: list[_Attempt]) -> list[Values]:
    """Of several samples, those that can be used."""
    usable = [attempt.outputs for attempt in attempts if attempt.outputs is not None]
    if not usable:
        message = f"The model gave no usable answer. {attempts[0].faults[0]}"
        raise UnusableReplyError("TeleMathLangAdapter", signature, attempts[0].reply, message)
    return usable
