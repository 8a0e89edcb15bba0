"""Put the problems of one file to one model, in one style."""

from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from telemath.backends.spec import Spec
from telemath.entropy.fresh import pinning
from telemath.errors import InputError, ModelError
from telemath.evaluation.calls import ask_all
from telemath.evaluation.cluster import spread
from telemath.evaluation.data import Problem, read_problems
from telemath.evaluation.models import choose_model
from telemath.evaluation.prompts import check_style, choose_prompt
from telemath.evaluation.results import Result, Row, judge
from telemath.evaluation.store import Key, Store

DEFAULT_OUT = Path(".telemath/evals")


def evaluate(
    data: str | Path,
    model: str,
    style: str = "telemathlang",
    shots: int | None = None,
    *,
    limit: int | None = None,
    samples: int = 1,
    concurrency: int = 16,
    latency: bool = False,
    ray: bool = False,
    out: str | Path = DEFAULT_OUT,
    fresh: bool = False,
    hosted: bool | None = None,
    api_base: str | None = None,
    api_key: str | None = None,
    on_progress: Callable[[int, int], None] = lambda done, total: None,
    **settings: Any,
) -> Result:
    """Measure accuracy and cost. Replies are saved under `out` as they arrive, and none is asked for twice.

    Args:
        data: A CSV, JSON Lines or Parquet file with the columns `question` and `answer`, or a name such as "gsm8k".
        model: A hub name or folder, or a hosted model as DSPy names it.
        limit: Take only the first problems.
        samples: Replies to each problem. The first is graded, and the rest are the row's `others`.
        latency: Make one call at a time, and reuse only replies that were timed so.
        ray: Spread the calls over the running Ray cluster, `concurrency` of them on each node.
        fresh: Discard the replies saved for these settings.
        hosted: Says which kind `model` is, where its name would mislead.
        api_base: The address of an OpenAI-compatible server.
        on_progress: Called with the number of replies done, and of all.
        settings: For `local_lm` or `dspy.LM`, such as `max_tokens`. The temperature is 0 unless given.
    """
    check_options(style, shots, {"limit": limit, "samples": samples, "concurrency": concurrency, **settings})
    problems = _keyed(read_problems(data, limit), samples)
    settings = {"temperature": 0.0, **settings}
    tested = choose_model(model, settings, hosted, api_base, api_key)
    prompt, shots = choose_prompt(tested.lm, style, shots)
    identity = {**tested.identity, "style": style, "shots": shots, "prompt": prompt("{question}")}
    if latency:
        concurrency, identity["latency"] = 1, True
    store = Store(Path(out).expanduser(), identity, fresh)

    missing = [key for _, keys in problems for key in keys if key not in store.replies]
    reused = sum(all(key in store.replies for key in keys) for _, keys in problems)
    total = len(problems) * samples
    on_progress(saved := total - len(missing), total)
    make = partial(choose_model, str(Spec.of(model)), settings, hosted, api_base, api_key)
    with spread(make, tested, concurrency) if ray and missing else nullcontext() as cluster:
        ask, at_once = (cluster.ask, concurrency * cluster.size) if cluster else (tested.ask, concurrency)
        errors = ask_all(
            missing, lambda question: ask(prompt(question)), store, at_once, lambda n: on_progress(saved + n, total)
        )
    result = Result([_row(problem, keys, store, errors) for problem, keys in problems], reused, store.path)
    if not result.n:
        raise ModelError(f"No call to {model} succeeded. The first error: {next(iter(errors.values()))!r}")
    return result


def check_options(style: str, shots: int | None, options: Mapping[str, Any]) -> None:
    """Refuses what can be refused before a model is loaded."""
    check_style(style, shots)
    check_counts(options)
    if options.get("checked") and style != "telemathlang":
        raise InputError(f"Checked decoding writes TeleMathLang, so it cannot run in the style {style!r}")
    if options.get("samples", 1) > 1 and (not options.get("temperature") or pinning(options)):
        raise InputError("Several samples need a temperature above 0 and no seed, or they would all be the same")


def check_counts(options: Mapping[str, Any]) -> None:
    for name in ("limit", "samples", "concurrency", "max_tokens"):
        if (value := options.get(name)) is not None and (not isinstance(value, int) or value < 1):
            raise InputError(f"{name} must be 1 or more, not {value!r}")


def _keyed(problems: list[Problem], samples: int) -> list[tuple[Problem, list[Key]]]:
    seen: Counter[str] = Counter()
    keyed = []
    for problem in problems:
        keyed.append((problem, [(problem.question, seen[problem.question] + index) for index in range(samples)]))
        seen[problem.question] += samples
    return keyed


def _row(problem: Problem, keys: list[Key], store: Store, errors: Mapping[Key, str]) -> Row:
    if lacking := [key for key in keys if key not in store.replies]:
        return Row(problem, "failed", None, errors.get(lacking[0], "not asked, after too many calls had failed"))
    first, *others = (store.replies[key] for key in keys)
    return replace(judge(problem, first), others=tuple(others))
