"""Spreads a run's calls over a Ray cluster, with one worker on each node. Replies are saved by the driver alone."""

import logging
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from threading import Lock
from time import monotonic, sleep
from typing import Any

from telemath.dspy.lm import is_local
from telemath.engine.chat import load
from telemath.errors import InputError, ModelError, TelemathError, require_extra
from telemath.evaluation.models import FAILURES, Model, first_line
from telemath.evaluation.prompts import Turns
from telemath.evaluation.store import Reply
from telemath.printable import one_line

_SHARE = 0.01  # of a CPU or GPU: enough to keep off nodes that have none, and to restart beside another worker
_RETRIES, _REST_SECONDS = 4, 15


class _LostError(TelemathError):
    """The worker died, or cannot be reached."""


class _Worker:
    """A name may stand for other weights on another node, so each start compares the error card with the driver's."""

    def __init__(self, make: Callable[[], Model], card: dict[int, float]) -> None:
        self._make, self._card, self._lock = make, card, Lock()
        self._model: Model | None = None

    def ask(self, messages: Turns | None) -> Reply | str | None:
        """An error comes back as its text. With no messages, the model is only loaded."""
        try:
            model = self._loaded()
            return model.ask(messages) if messages else None
        except FAILURES as error:
            return first_line(error)

    def _loaded(self) -> Model:
        with self._lock:
            if self._model is None:
                card = _card(model := self._make())
                if card.keys() != self._card.keys() or not all(
                    math.isclose(kl, self._card[width], rel_tol=0.1, abs_tol=1e-3) for width, kl in card.items()
                ):
                    raise ModelError("The model's name stands for other weights there. Name a folder that all share.")
                self._model = model
            return self._model


class Cluster:
    """Ray takes a while to restart a worker that has died. Meanwhile its calls go to the others."""

    def __init__(self, workers: list[Any]) -> None:
        self.size = len(workers)
        self._calls, self._resting_until, self._lock = dict.fromkeys(workers, 0), dict.fromkeys(workers, 0.0), Lock()

    def ask(self, messages: Turns) -> Reply:
        for _ in range(_RETRIES):
            with suppress(_LostError):
                return self._ask_once(messages)
        return self._ask_once(messages)

    def _ask_once(self, messages: Turns) -> Reply:
        with self._lock:
            now = monotonic()
            worker = min(self._calls, key=lambda each: (max(self._resting_until[each], now), self._calls[each]))
            self._calls[worker] += 1
        try:
            sleep(max(self._resting_until[worker] - now, 0))
            return _result(worker.ask.remote(messages))
        except _LostError:
            self._resting_until[worker] = monotonic() + _REST_SECONDS
            raise
        finally:
            with self._lock:
                self._calls[worker] -= 1


@contextmanager
def spread(make: Callable[[], Model], own: Model, concurrency: int) -> Iterator[Cluster]:
    """Each worker calls `make` for its copy of the driver's `own` model."""
    require_extra("ray", "ray")
    import ray
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    if not ray.is_initialized():
        try:
            ray.init("auto", logging_level=logging.ERROR, log_to_driver=False)
        except ConnectionError:
            raise InputError("Found no Ray cluster. Start one with `ray start --head`, or set RAY_ADDRESS.") from None
    kind: Any = ray.remote(_Worker)
    workers = [
        kind.options(
            num_cpus=_SHARE,
            num_gpus=_SHARE if node["Resources"].get("GPU") else 0,
            max_concurrency=concurrency,
            max_restarts=-1,
            scheduling_strategy=NodeAffinitySchedulingStrategy(node["NodeID"], soft=True),
        ).remote(make, _card(own))
        for node in ray.nodes()
        if node["Alive"] and node["Resources"].get("CPU")
    ]
    if not workers:
        raise InputError("No node of the Ray cluster has a CPU to offer")
    try:
        for loading in [worker.ask.remote(None) for worker in workers]:
            _result(loading)
        yield Cluster(workers)
    finally:
        for worker in workers:
            ray.kill(worker)


def _result(call: Any) -> Any:
    import ray

    try:
        result = ray.get(call)
    except ray.exceptions.RayError as error:
        kind = _LostError if isinstance(error, ray.exceptions.RayActorError) else TelemathError
        raise kind(f"A Ray worker failed: {one_line(str(error))[-300:]}") from None
    if isinstance(result, str):
        raise TelemathError(f"On a Ray worker: {result}")
    return result


def _card(model: Model) -> dict[int, float]:
    if not is_local(model.lm):
        return {}
    return {width: error.kl for width, error in load(model.lm.model).runner.backend.card.widths.items()}
