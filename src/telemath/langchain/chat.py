"""The local engine as a LangChain chat model."""

import asyncio
import json
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import aclosing, closing, contextmanager
from dataclasses import replace
from typing import Any, Literal

from langchain_core.exceptions import ContextOverflowError
from langchain_core.language_models import BaseChatModel, LanguageModelInput, ModelProfile
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult
from langchain_core.runnables import Runnable, RunnableConfig
from langchain_core.runnables.config import get_config_list
from langchain_core.utils.function_calling import convert_to_openai_tool
from pydantic import ConfigDict, Field, SecretStr, model_validator

from telemath.backends.spec import BackendName, Spec
from telemath.engine import DEFAULT_MODEL, chat
from telemath.engine.chat import Reply, Request, Settings, ToolCall
from telemath.engine.chat.cancel import cancelled_together
from telemath.engine.chat.registry import known_context
from telemath.engine.chat.settings import ModelName, from_hosted
from telemath.errors import InputError, LimitError
from telemath.langchain.chat_messages import to_chunk, to_message, to_request, to_schema
from telemath.langchain.chat_structured import parsed

_BATCH_THREADS = 64
_NOT_FOR_THE_ENGINE = {
    "stream",
    "stream_options",
    "stream_usage",
    "strict",
    "ls_structured_output_format",
    "structured_output_format",
}


class PromptTooLongError(LimitError, ContextOverflowError):
    """The prompt does not fit the context. LangChain's middleware knows this as `ContextOverflowError`."""


class ChatTSAR(Settings, BaseChatModel):
    """A local model, run with TSAR, in place of a hosted one.

        llm = ChatTSAR(model="HuggingFaceTB/SmolLM2-135M-Instruct", max_tokens=64)
        llm.invoke("What is 6 * 7?", temperature=0.7, seed=1).response_metadata["tsar"]

    Every field of `Settings` can be given here or for one call. The model is loaded at the first call, and is shared
    by all objects that name it.
    """

    model_config = ConfigDict(frozen=False, extra="forbid")

    model: ModelName = DEFAULT_MODEL
    """A hub name, a model folder, a folder written by `telemath quantize`, or a GPTQ checkpoint for each width."""
    backend: BackendName = "auto"
    device: str | None = None
    """A torch device. Any but the CPU takes the transformers backend, unless `backend` says otherwise."""
    n: int = Field(default=1, ge=1)
    """How many samples `generate` returns for each prompt."""
    streaming: bool = False
    # Code written for a hosted model passes these. There is no key and nothing to retry, and usage is always sent.
    api_key: SecretStr | None = Field(default=None, exclude=True, repr=False)
    max_retries: int | None = Field(default=None, exclude=True, repr=False)
    stream_usage: bool | None = Field(default=None, exclude=True, repr=False)

    @model_validator(mode="before")
    @classmethod
    def _hosted_names(cls, values: Any) -> Any:
        return from_hosted(values)

    @property
    def model_name(self) -> str:
        return self.model if isinstance(self.model, str) else json.dumps(self.model)

    @property
    def default_shots(self) -> int:
        """Worked problems that `telemathlang_chain` shows this model: none if it was fine-tuned. It loads the model."""
        return chat.load(self._named()).shots

    def release(self) -> None:
        """Free the model, for every object that uses it. The next call loads it again."""
        chat.release(self._named())

    def bind_tools(
        self, tools: Sequence[Any], *, tool_choice: Any = None, **kwargs: Any
    ) -> Runnable[LanguageModelInput, AIMessage]:
        """`tool_choice` is "auto", "any", "none" or a tool's name. Arguments always match the tool's parameters."""
        return self.bind(tools=[convert_to_openai_tool(tool) for tool in tools], tool_choice=tool_choice, **kwargs)

    def with_structured_output(
        self,
        schema: Any = None,
        *,
        method: Literal["json_schema", "function_calling", "json_mode"] = "json_schema",
        include_raw: bool = False,
        **kwargs: Any,
    ) -> Runnable[LanguageModelInput, Any]:
        """Every method enforces `schema`. Only "json_mode" works without one, and then gives any JSON object."""
        if method not in ("json_schema", "function_calling", "json_mode"):
            raise InputError(f'Unknown method {method!r}. Use "json_schema", "function_calling" or "json_mode".')
        if schema is None and method != "json_mode":
            raise InputError(f"The method {method!r} needs a schema.")
        if schema is not None:
            kwargs["ls_structured_output_format"] = {"kwargs": {"method": method}, "schema": schema}
        if method == "function_calling":
            name = convert_to_openai_tool(schema)["function"]["name"]
            llm = self.bind_tools([schema], tool_choice=name, **kwargs)
            return parsed(llm, schema, tool=name, include_raw=include_raw)
        json_schema = to_schema({"type": "json_object"} if schema is None else schema)
        llm = self.bind(response_format={"type": "json_schema", "json_schema": {"schema": json_schema}}, **kwargs)
        return parsed(llm, schema, tool=None, include_raw=include_raw)

    def batch(
        self,
        inputs: list[LanguageModelInput],
        config: RunnableConfig | list[RunnableConfig] | None = None,
        **kwargs: Any,
    ) -> list[AIMessage]:
        """Hands the engine many requests at once, since it decodes them in shared passes."""
        configs: list[RunnableConfig] = [
            {**one, "max_concurrency": one.get("max_concurrency") or _BATCH_THREADS}
            for one in get_config_list(config, len(inputs))
        ]
        return cancelled_together(lambda: super(ChatTSAR, self).batch(inputs, configs, **kwargs))

    def get_token_ids(self, text: str) -> list[int]:
        if self.custom_get_token_ids:
            return self.custom_get_token_ids(text)
        return chat.load(self._named()).template.encode(text)

    def get_num_tokens_from_messages(self, messages: list[BaseMessage], tools: Sequence[Any] | None = None) -> int:
        """The length of the whole prompt, with the template's own tokens."""
        if not messages:
            return 0
        model, request, _ = self._call(messages, tools=tools)
        return len(chat.load(model).template.prompt(request).tokens)

    def _generate(
        self, messages: list[BaseMessage], stop: list[str] | None = None, run_manager: Any = None, **kwargs: Any
    ) -> ChatResult:
        model, request, count = self._call(messages, stop, **kwargs)
        with _host_errors():
            return _result(chat.load(model).complete_all(_samples(request, count)), model)

    async def _agenerate(
        self, messages: list[BaseMessage], stop: list[str] | None = None, run_manager: Any = None, **kwargs: Any
    ) -> ChatResult:
        model, request, count = self._call(messages, stop, **kwargs)
        loaded = await chat.aload(model)
        with _host_errors():
            return _result(await asyncio.gather(*map(loaded.acomplete, _samples(request, count))), model)

    def _stream(
        self, messages: list[BaseMessage], stop: list[str] | None = None, run_manager: Any = None, **kwargs: Any
    ) -> Iterator[ChatGenerationChunk]:
        model, request = self._streamed_call(messages, stop, **kwargs)
        calls: list[ToolCall] = []
        with _host_errors(), closing(chat.load(model).stream(request)) as events:
            for event in events:
                yield ChatGenerationChunk(message=to_chunk(event, model, calls))

    async def _astream(
        self, messages: list[BaseMessage], stop: list[str] | None = None, run_manager: Any = None, **kwargs: Any
    ) -> AsyncIterator[ChatGenerationChunk]:
        model, request = self._streamed_call(messages, stop, **kwargs)
        calls: list[ToolCall] = []
        with _host_errors():
            async with aclosing((await chat.aload(model)).astream(request)) as events:
                async for event in events:
                    yield ChatGenerationChunk(message=to_chunk(event, model, calls))

    def _call(
        self, messages: list[BaseMessage], stop: list[str] | None = None, **kwargs: Any
    ) -> tuple[str, Request, int]:
        """The model, request and number of samples for a call, whose options override this object's."""
        options = self._options(stop, kwargs)
        model, count = self._named(options.pop("model")), options.pop("n")
        if not isinstance(count, int) or count < 1:
            raise InputError(f"Invalid n: {count!r} is not a whole number from 1 up.")
        return model, to_request(messages, **options), count

    def _named(self, model: Any = None) -> str:
        """The engine's name for `model`, or for this object's own, where this object would run it."""
        return str(Spec.of(model or self.model, self.backend, self.device))

    def _streamed_call(self, messages: list[BaseMessage], stop: list[str] | None, **kwargs: Any) -> tuple[str, Request]:
        model, request, count = self._call(messages, stop, **kwargs)
        if count > 1:
            raise InputError("n must be 1 when streaming.")
        return model, request

    def _options(self, stop: list[str] | None, kwargs: Mapping[str, Any]) -> dict[str, Any]:
        options = {name: getattr(self, name) for name in ("model", "n", *Settings.model_fields)}
        for name, value in [*from_hosted(kwargs).items(), ("stop", stop)]:
            if name not in _NOT_FOR_THE_ENGINE and (value is not None or name == "early_exit"):
                options[name] = value
        return options

    def _generate_with_cache(
        self, messages: list[BaseMessage], stop: list[str] | None = None, run_manager: Any = None, **kwargs: Any
    ) -> ChatResult:
        return BaseChatModel._generate_with_cache(self._cacheable(kwargs), messages, stop, run_manager, **kwargs)

    async def _agenerate_with_cache(
        self, messages: list[BaseMessage], stop: list[str] | None = None, run_manager: Any = None, **kwargs: Any
    ) -> ChatResult:
        await chat.aload(self._named(kwargs.get("model")))  # the cache key needs it, and must not block the loop
        return await BaseChatModel._agenerate_with_cache(self._cacheable(kwargs), messages, stop, run_manager, **kwargs)

    def _cacheable(self, kwargs: Mapping[str, Any]) -> "ChatTSAR":
        """This object, or for a sample with no seed a copy without a cache: every such call is a fresh draw."""
        options = self._options(None, kwargs)
        repeatable = Settings(temperature=options["temperature"], seed=options["seed"]).repeatable
        return self if repeatable else self.model_copy(update={"cache": False})

    def _get_llm_string(self, stop: list[str] | None = None, **kwargs: Any) -> str:
        model, request, count = self._call([HumanMessage("")], stop, **kwargs)  # the cache adds the messages itself
        return repr([model, chat.load(model).fingerprint, request, count])

    def _resolve_model_profile(self) -> ModelProfile:
        profile = ModelProfile(
            text_inputs=True,
            text_outputs=True,
            image_inputs=False,
            audio_inputs=False,
            video_inputs=False,
            pdf_inputs=False,
            tool_calling=True,
            tool_choice=True,
            structured_output=True,
            temperature=True,
        )
        if context := known_context(self._named()):
            profile["max_input_tokens"] = context
        return profile

    @property
    def _identifying_params(self) -> dict[str, Any]:
        return self.model_dump(mode="json", include={"model", "backend", "device", "n", *Settings.model_fields})

    @property
    def _llm_type(self) -> str:
        return "tsar"


def _samples(request: Request, count: int) -> list[Request]:
    return [replace(request, settings=request.settings.for_sample(index)) for index in range(count)]


def _result(replies: Sequence[Reply], model: str) -> ChatResult:
    return ChatResult(generations=[ChatGeneration(message=to_message(reply, model)) for reply in replies])


@contextmanager
def _host_errors() -> Iterator[None]:
    try:
        yield
    except chat.ContextError as error:
        raise PromptTooLongError(str(error)) from error
