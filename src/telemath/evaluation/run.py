"""Put the problems of one file to one model, in one style."""

from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, as_completed
from functools import partial
from pathlib import Path
from typing import Any

import dspy

from telemath.dspy.lm import default_shots
from telemath.errors import InputError, ModelError, TelemathError
from telemath.evaluation.data import Problem, read_problems
from telemath.evaluation.models import choose_model
from telemath.evaluation.results import Result, Row, judge
from telemath.evaluation.store import Key, Store
from telemath.lang.styles import messages

MAX_FAILURES_IN_A_ROW = 16


def evaluate(
    data: str | Path,
    model: str,
    style: str = "telemathlang",
    shots: int | None = None,
    *,
    limit: int | None = None,
    concurrency: int = 16,
    out: str | Path = ".telemath/evals",
    fresh: bool = False,
    hosted: bool | None = None,
    api_base: str | None = None,
    api_key: str | None = None,
    on_progress: Callable[[int, int], None] = lambda done, total: None,
    **settings: Any,
) -> Result:
    """Measure accuracy and tokens. Replies are saved under `out` as they arrive, and none is asked for twice.

    Args:
        data: A CSV or JSON Lines file with the columns `question` and `answer`.
        model: A hub name or folder, or a hosted model as DSPy names it.
        limit: Take only the first problems of the file.
        fresh: Discard the replies saved for these settings.
        hosted: Says which kind `model` is, where its name would mislead.
        api_base: The address of an OpenAI-compatible server.
        on_progress: Called with the number of problems done, and of all.
        settings: For `local_lm` or `dspy.LM`, such as `max_tokens`. The temperature is 0 unless given.
    """
    for name, value in {"limit": limit, "concurrency": concurrency, "max_tokens": settings.get("max_tokens")}.items():
        if value is not None and value < 1:
            raise InputError(f"{name} must be 1 or more, not {value}")
    if settings.get("checked") and style != "telemathlang":
        raise InputError(f"Checked decoding writes TeleMathLang, so it cannot run in the style {style!r}")
    messages("", style, shots or 0)  # refuses a bad style or count before a model is loaded
    problems = _keyed(read_problems(data, limit))
    tested = choose_model(model, {"temperature": 0.0, **settings}, hosted, api_base, api_key)
    shots = default_shots(tested.lm) if shots is None else shots
    prompt = partial(messages, style=style, shots=shots)
    template = prompt("{question}")
    store = Store(Path(out), {**tested.identity, "style": style, "shots": shots, "prompt": template}, fresh)

    missing = [key for key in problems if key not in store.replies]
    reused = len(problems) - len(missing)
    errors = _ask_all(
        missing,
        lambda key: store.add(key, tested.ask(prompt(key[0]))),
        concurrency,
        lambda done: on_progress(reused + done, len(problems)),
    )
    rows = [
        judge(problem, store.replies[key])
        if key in store.replies
        else Row(problem, "failed", None, errors.get(key, "not asked, after too many calls had failed"))
        for key, problem in problems.items()
    ]
    result = Result(rows, reused, store.path)
    if not result.n:
        raise ModelError(f"No call to {model} succeeded. The first error: {next(iter(errors.values()))!r}")
    return result


def _keyed(problems: list[Problem]) -> dict[Key, Problem]:
    seen: Counter[str] = Counter()
    keyed = {}
    for problem in problems:
        keyed[problem.question, seen[problem.question]] = problem
        seen[problem.question] += 1
    return keyed


def _ask_all(
    keys: list[Key], ask: Callable[[Key], None], concurrency: int, on_progress: Callable[[int], None]
) -> dict[Key, str]:
    """Returns the error of each call that failed. Gives up on a model that has stopped answering."""
    errors = {}
    in_a_row = 0
    on_progress(0)
    pool = ThreadPoolExecutor(concurrency)
    try:
        calls = {pool.submit(ask, key): key for key in keys}
        for done, call in enumerate(as_completed(calls), 1):
            try:
                call.result()
                in_a_row = 0
            except (dspy.LMError, TelemathError) as error:
                errors[calls[call]] = str(error).partition("\n")[0]  # The rest is advice on DSPy's own arguments.
                in_a_row += 1
            on_progress(done)
            if in_a_row == MAX_FAILURES_IN_A_ROW:
                break
    finally:
        pool.shutdown(cancel_futures=True)  # Calls in flight end, and are saved.
    return errors
