"""`TeleMathLangSolve`, the drop-in for `dspy.ChainOfThought`."""

import inspect
from typing import Any

import dspy
from dspy.streaming.messages import sync_send_to_stream
from pydantic import TypeAdapter, ValidationError

from telemath.dspy.adapter import Options, TeleMathLangAdapter
from telemath.dspy.fields import Layout
from telemath.dspy.signature import REASONING, TeleMathLangSignature, with_reasoning
from telemath.dspy.streaming import Relay
from telemath.errors import InputError
from telemath.lang.styles import demos

_FORMAT = 1


class TeleMathLangSolve(dspy.Module):
    """Reason in TeleMathLang, then give the outputs of any signature.

    Args:
        signature: As for `dspy.ChainOfThought`. The prediction has its outputs, and the trace as `reasoning`.
        shots: Built-in demos fill the prompt up to this many worked problems, 0 to 8. By default 4, or none for a
            model from `telemath finetune`.
        repair: Ask once more, with the validator's feedback, after false arithmetic or a reply with no answer.
        checked: On a `local_lm`, have the engine enforce the syntax and do the arithmetic.
        config: For the model, such as `temperature`.

    Raises:
        NoAnswerError: From a call whose reply, repaired or not, lacks an output.

    Example:
        >>> solve = TeleMathLangSolve("context, question -> answer: int")
        >>> solve(context="A crate holds 12 jars.", question="How many jars fill 7 crates?").answer
        84
    """

    def __init__(
        self,
        signature: str | type[dspy.Signature] = TeleMathLangSignature,
        *,
        shots: int | None = None,
        repair: bool = True,
        checked: bool = True,
        **config: Any,
    ) -> None:
        super().__init__()
        if config.keys() & {"rationale_field", "rationale_field_type"}:
            raise InputError("The reasoning is always a TeleMathLang trace. Leave rationale_field and its type out.")
        options = _options({"shots": shots, "repair": repair, "checked": checked})
        self.predict = _Predict(with_reasoning(signature), options, config)

    def forward(self, **inputs: Any) -> dspy.Prediction:
        return self.predict(**inputs)

    async def aforward(self, **inputs: Any) -> dspy.Prediction:
        return await self.predict.acall(**inputs)

    def as_tool(self, name: str = "solve", desc: str | None = None) -> dspy.Tool:
        """A tool for `dspy.ReAct`, whose arguments are the signature's inputs.

        Optimizers tune the solver too if it is an attribute of the program that holds the agent.
        """
        signature = self.predict.signature
        types = {key: field.annotation for key, field in signature.input_fields.items()}
        args = {key: TypeAdapter(kind).json_schema() for key, kind in types.items()}
        desc = desc or f"Works step by step, and checks its arithmetic. Its task: {signature.instructions}"
        # A bound method, since a closure would go on calling this module from an optimizer's copy of the program.
        return dspy.Tool(self._use_as_tool, name=name, desc=desc, args=args, arg_types=types)

    def _use_as_tool(self, **inputs: Any) -> dict[str, Any]:
        return {name: value for name, value in self(**inputs).items() if name != REASONING}


class _Predict(dspy.Predict):
    """What optimizers see and tune. A call leaves one step in their trace: the repaired one, if there was a repair."""

    def __init__(self, signature: type[dspy.Signature], options: Options, config: dict[str, Any]) -> None:
        super().__init__(signature, **config)
        self.options = options

    def forward(self, **inputs: Any) -> dspy.Prediction:
        stream, relay = dspy.settings.send_stream, self._relay()
        with dspy.context(adapter=self._adapter(), send_stream=relay or stream):
            prediction = super().forward(**inputs)
        for item in relay.closing(prediction) if relay else ():
            sync_send_to_stream(stream, item)
        return prediction

    async def aforward(self, **inputs: Any) -> dspy.Prediction:
        stream, relay = dspy.settings.send_stream, self._relay()
        with dspy.context(adapter=self._adapter(), send_stream=relay or stream):
            prediction = await super().aforward(**inputs)
        for item in relay.closing(prediction) if relay else ():
            await stream.send(item)
        return prediction

    def dump_state(self, json_mode: bool = True) -> dict[str, Any]:
        return {**super().dump_state(json_mode), "telemath": {"format": _FORMAT, **self.options.model_dump()}}

    def load_state(self, state: dict[str, Any], *, allow_unsafe_lm_state: bool = False) -> "_Predict":
        """Also takes the state of a `ChainOfThought` on the same signature."""
        state = dict(state)
        saved = dict(state.pop("telemath", {"format": _FORMAT, **self.options.model_dump()}))
        if (found := saved.pop("format", None)) != _FORMAT:
            raise InputError(f"The saved program has format {found!r}, and this release of telemath reads {_FORMAT}")
        self.options = _options(saved)
        super().load_state(state, allow_unsafe_lm_state=allow_unsafe_lm_state)
        return self

    def _adapter(self) -> TeleMathLangAdapter:
        return TeleMathLangAdapter(self.options, hint=_refine_hint(self.signature))

    def _relay(self) -> Relay | None:
        stream = dspy.settings.send_stream
        listeners = [listener for listener in dspy.settings.stream_listeners or () if listener.predict is self]
        return Relay(stream, listeners, Layout(self.signature).trace) if stream and listeners else None


def _options(values: dict[str, Any]) -> Options:
    try:
        options = Options(**values)
    except ValidationError as error:
        raise InputError("; ".join(f"{fault['loc'][0]}: {fault['msg']}" for fault in error.errors())) from error
    demos(shots=options.shots or 0)  # Refuses a count that it cannot supply.
    return options


def _refine_hint(signature: type[dspy.Signature]) -> str | None:
    """`dspy.Refine` passes its advice in an adapter of its own, which ours replaces, so it is read from there."""
    wrapper = type(dspy.settings.adapter)
    if wrapper.__module__ != dspy.Refine.__module__:
        return None
    scope = inspect.getclosurevars(wrapper.__call__).nonlocals
    hint = scope["advice"].get(scope["signature2name"].get(signature), "N/A")
    return None if hint == "N/A" else hint
