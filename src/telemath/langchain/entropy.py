"""Semantic entropy as a runnable, and as a LangSmith-style evaluator."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.language_models import BaseLanguageModel
from langchain_core.messages import convert_to_messages
from langchain_core.outputs import LLMResult
from langchain_core.runnables import Runnable, RunnableConfig, RunnableLambda, RunnableSerializable
from langchain_core.runnables.base import RunnableBindingBase

from telemath.entropy import Sample, Score, SemanticEntropy
from telemath.entropy.fresh import AT_ONCE, Watch, pinning, unpinned
from telemath.errors import InputError, NoAnswerError


def entropy_runnable(target: Runnable[Any, Any] | None = None, **settings: Any) -> Runnable[Any, Score]:
    """Takes `target`'s input, samples it, and gives a `Score`. With no target, it takes a list of responses.

        entropy_runnable(telemathlang_chain(llm), samples=5).invoke("What is 15% of 80?").share

    `settings` are those of `SemanticEntropy`. The target is left as it is: copies of its models do the sampling.
    """
    evaluator = SemanticEntropy(**settings)
    if target is None:
        return RunnableLambda(evaluator.score, name="semantic_entropy")
    if not isinstance(target, Runnable):
        raise InputError(f"Expected a LangChain model or runnable, not {target!r:.60}")
    sampler = _sampling(target, evaluator)

    def sample(given: Any, config: RunnableConfig) -> Score:
        def draw(count: int) -> list[Any]:
            watcher = _Watcher()
            wide: RunnableConfig = {**config, "max_concurrency": config.get("max_concurrency") or AT_ONCE}
            outputs = sampler.with_config(callbacks=[watcher]).batch([given] * count, wide, return_exceptions=True)
            responses = list(map(_response, outputs))
            watcher.check(count)
            return responses

        return evaluator.sample(draw, _question(given))

    return RunnableLambda(sample, name="semantic_entropy")


def entropy_evaluator(target: Runnable[Any, Any] | None = None, **settings: Any) -> Callable[..., dict[str, Any]]:
    """Scores the entropy, so lower is better. It samples `target` on `inputs`, or reads `outputs["responses"]`."""
    evaluator, runnable = SemanticEntropy(**settings), entropy_runnable(target, **settings)

    def semantic_entropy(*, inputs: Any, outputs: Any, reference_outputs: Any = None) -> dict[str, Any]:
        if target is not None:
            score = runnable.invoke(_as_input(target, inputs))
        elif isinstance(outputs, Mapping) and "responses" not in outputs:
            raise InputError('Give entropy_evaluator a target to sample, or have the outputs hold "responses"')
        else:
            responses = outputs["responses"] if isinstance(outputs, Mapping) else outputs
            score = evaluator.score(responses, _question(inputs))
        comment = f"{len(score.clusters)} clusters in {len(score.samples)} samples; the majority has {score.share:.0%}"
        return {"key": "semantic_entropy", "score": score.entropy, "comment": comment, "metadata": score.summary()}

    return semantic_entropy


def _sampling(part: Any, evaluator: SemanticEntropy) -> Any:
    """A copy of `part` in which every model within reach samples afresh."""
    inside = partial(_sampling, evaluator=evaluator)
    match part:
        case BaseLanguageModel():
            fields, options = type(part).model_fields, dict(part)
            wanted: dict[str, Any] = {"temperature": evaluator.temperature, "cache": False}
            wanted |= {name: fields[name].default for name in pinning(options) & fields.keys()}
            wanted |= {"model_kwargs": unpinned(options["model_kwargs"])} if options.get("model_kwargs") else {}
            wanted |= {"logprobs": True} if evaluator.weighting == "likelihood" else {}
            return part.model_copy(update={name: value for name, value in wanted.items() if name in fields})
        case RunnableBindingBase():
            return part.model_copy(update={"bound": inside(part.bound), "kwargs": unpinned(part.kwargs)})
        case RunnableSerializable():
            return part.model_copy(update={name: inside(value) for name, value in part})
        case RunnableLambda(func=partial() as call):
            return RunnableLambda(partial(call.func, *inside(call.args), **inside(call.keywords)), name=part.name)
        case list() | tuple() if type(part) in (list, tuple):
            return type(part)(map(inside, part))
        case dict():
            return {name: inside(value) for name, value in part.items()}
    return part


class _Watcher(Watch, BaseCallbackHandler):
    """Sees every model that is called, even from a closure or a graph."""

    def on_llm_start(self, serialized: Any, prompts: Any, **details: Any) -> None:
        options = details.get("invocation_params") or {}
        temperature = (details.get("metadata") or {}).get("ls_temperature", options.get("temperature"))
        self.saw({**options, "temperature": temperature})

    def on_llm_end(self, response: LLMResult, **details: Any) -> None:
        for generations in filter(None, response.generations):
            usage = getattr(getattr(generations[0], "message", None), "usage_metadata", None) or {}
            if usage.get("total_cost") == 0:  # how LangChain marks a reply from its cache
                self.saw_cache_hit()


def _response(output: Any) -> Any:
    if isinstance(output, NoAnswerError):
        return Sample("", "")
    if isinstance(output, Exception):
        raise output
    return output


def _as_input(target: Runnable[Any, Any], inputs: Any) -> Any:
    """A data set's inputs are a dict, and a bare model takes only the one value in it."""
    while isinstance(target, RunnableBindingBase):
        target = target.bound
    is_single = isinstance(inputs, Mapping) and len(inputs) == 1
    return next(iter(inputs.values())) if is_single and isinstance(target, BaseLanguageModel) else inputs


def _question(given: Any) -> str:
    if isinstance(given, Mapping):
        return _question(given.get("question") or given.get("messages") or given.get("input"))
    if isinstance(given, list) and given:
        return str(convert_to_messages(given[-1:])[0].text)
    return given if isinstance(given, str) else ""
