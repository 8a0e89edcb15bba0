"""Semantic entropy as a DSPy module and a metric."""

from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from typing import Any

import dspy
from dspy.utils.callback import BaseCallback
from dspy.utils.exceptions import AdapterParseError

from telemath.entropy import Score, SemanticEntropy
from telemath.entropy.fresh import AT_ONCE, Watch, pinning, unpinned
from telemath.errors import InputError, NoAnswerError

SCORE = "semantic_entropy"


class SelfConsistent(dspy.Module):
    """Samples any module, and gives the majority's prediction with the `Score` as its `semantic_entropy`.

    `settings` are those of `SemanticEntropy`. Optimizers tune the module inside.

    Example:
        >>> solve = SelfConsistent(TeleMathLangSolve(), samples=5)
        >>> solve(question="What is 15% of 80?").semantic_entropy.share
        1.0
    """

    def __init__(self, module: dspy.Module, **settings: Any) -> None:
        super().__init__()
        self.module, self.evaluator = module, SemanticEntropy(**settings)

    def forward(self, **inputs: Any) -> dspy.Prediction:
        runs: list[tuple[dspy.Prediction | None, list[Any]]] = []

        def draw(count: int) -> list[dspy.Prediction | None]:
            watcher = _Watcher()
            with ThreadPoolExecutor(AT_ONCE) as pool:
                futures = [pool.submit(copy_context().run, self._run, inputs, watcher) for _ in range(count)]
            runs.extend(future.result() for future in futures)
            watcher.check(count)
            return [prediction for prediction, _ in runs[-count:]]

        score = self.evaluator.sample(draw, str(inputs.get("question", "")))
        prediction, trace = runs[score.clusters[0].members[0]]
        if prediction is None or score.answer is None:
            raise NoAnswerError(f"None of the {len(runs)} samples has an answer.")
        if dspy.settings.trace is not None:
            dspy.settings.trace.extend(trace)
        return dspy.Prediction(**{**prediction, SCORE: score})

    async def aforward(self, **inputs: Any) -> dspy.Prediction:
        return await dspy.asyncify(self.forward)(**inputs)

    def _run(self, inputs: dict[str, Any], watcher: BaseCallback) -> tuple[dspy.Prediction | None, list[Any]]:
        """One sample from a copy of the module, and its trace under the predictors that optimizers know."""
        module = self.module.deepcopy()
        originals = dict(zip(map(id, module.predictors()), self.module.predictors(), strict=True))
        for predictor in module.predictors():
            predictor.lm, predictor.config = self._sampling(predictor.lm), unpinned(predictor.config)
        callbacks = [*dspy.settings.callbacks, watcher]
        with dspy.context(lm=self._sampling(dspy.settings.lm), trace=[], callbacks=callbacks):
            try:
                prediction = module(**inputs)
            except (NoAnswerError, AdapterParseError):
                return None, []
            return prediction, [(originals.get(id(step[0]), step[0]), *step[1:]) for step in dspy.settings.trace]

    def _sampling(self, lm: Any) -> Any:
        if not isinstance(lm, dspy.BaseLM):
            return lm
        return lm.copy(cache=False, temperature=self.evaluator.temperature, **dict.fromkeys(pinning(lm.kwargs)))


def entropy_metric(
    example: dspy.Example,
    prediction: dspy.Prediction | None,
    trace: Any = None,
    pred_name: str | None = None,
    pred_trace: Any = None,
) -> float | dspy.Prediction:
    """Needs no label: 1 where all samples agree, down to 0 where none do. Demos are bootstrapped only at 1.

    It takes the prediction of a `SelfConsistent` module, or one with several completions.
    """
    if prediction is None or not prediction.keys():  # The program raised an error.
        return 0.0
    score = prediction.get(SCORE)
    if not isinstance(score, Score):
        if len(completions := prediction.completions or ()) < 2:
            raise InputError("entropy_metric needs several samples. Wrap the program in SelfConsistent.")
        responses = [completions[index] for index in range(len(completions))]
        score = SemanticEntropy().score(responses, str(example.get("question", "")))
    if pred_name is None:
        return score.confidence if trace is None else score.confidence == 1
    found = "; ".join(f"{len(each.members)} gave {each.answer or 'no answer'}" for each in score.clusters)
    return dspy.Prediction(score=score.confidence, feedback=f"Of {len(score.samples)} samples, {found}.")


class _Watcher(Watch, BaseCallback):
    def on_lm_start(self, call_id: str, instance: Any, inputs: dict[str, Any]) -> None:
        self.saw({**instance.kwargs, "cache": instance.cache})
