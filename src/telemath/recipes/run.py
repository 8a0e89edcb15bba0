"""Runs every arm of a recipe on every data set."""

from collections.abc import Callable, Mapping
from functools import partial
from hashlib import sha256
from pathlib import Path
from statistics import fmean
from typing import Any

from telemath.backends.spec import Spec
from telemath.engine import chat
from telemath.engine.chat import Settings
from telemath.errors import InputError, require_extra
from telemath.evaluation import Result, evaluate, read_problems
from telemath.evaluation.models import LOCAL_SETTINGS, is_hosted
from telemath.evaluation.run import DEFAULT_OUT, check_counts, check_options
from telemath.finetune import MODES, finetune
from telemath.recipes.recipe import Recipe
from telemath.recipes.report import Report
from telemath.tsar.settings import S1Exit, resolve_early_exit

_MODELS = "models"


def run_recipe(
    recipe: Recipe | str | Path,
    model: str,
    *,
    data_dir: str | Path = "",
    limit: int | None = None,
    out: str | Path = DEFAULT_OUT,
    fresh: bool = False,
    on_progress: Callable[[str, int, int], None] = lambda stage, done, total: None,
    **options: Any,
) -> Report:
    """Replies and fine-tuned models are kept under `out`, and shared by all recipes. The same call resumes.

    `limit` caps each data set. `options` go to `evaluate`: they override the recipe's settings, but not an arm's own.

        run_recipe("evals/lang/table3.toml", "openai/gpt-4o-mini", limit=50).save("reports/table3")
    """
    require_extra("evals", "scipy", "matplotlib")
    recipe = recipe if isinstance(recipe, Recipe) else Recipe.read(recipe)
    hosted = is_hosted(model, options.get("api_base"), options.get("hosted"))
    check_counts({"limit": limit})
    shared = {"style": "telemathlang", **recipe.settings, **({} if hosted else recipe.local), **options}
    arms = {name: shared | arm.settings for name, arm in recipe.arms.items()}
    for name, settings in arms.items():
        _check(name, settings, hosted, tuned=recipe.arms[name].finetune is not None)
    counts = {data: _count(count, limit) for data, count in recipe.data.items() if count}
    if not counts:
        raise InputError("The recipe takes no problems from any data set")
    for data, count in counts.items():  # a bad row stops the run before its first call
        read_problems(Path(data_dir, data), count)

    results: dict[str, dict[str, Result]] = {data: {} for data in counts}
    begun: set[str] = set()  # data sets share the file of their settings, which `fresh` must empty only once
    for data, count in counts.items():
        for name, arm in recipe.arms.items():
            settings, tested = arms[name], model
            if arm.budget_of:
                settings = settings | _budget(settings, results[data][arm.budget_of])
            if arm.finetune:
                training = {**recipe.finetune, "data": Path(data_dir, recipe.finetune.get("data", f"{data}-train"))}
                tested = str(_tuned(model, arm.finetune, training, Path(out).expanduser() / _MODELS))
            progress, key = partial(on_progress, f"{data}: {name}"), ascii([tested, sorted(settings.items())])
            settings = settings | {"fresh": fresh and key not in begun}
            begun.add(key)
            results[data][name] = evaluate(
                Path(data_dir, data), tested, limit=count, out=out, on_progress=progress, **settings
            )
            if not hosted:  # so that no arm is timed on the prompts and drafts that an earlier one left
                chat.forget(str(Spec.of(tested, settings.get("backend", "auto"), settings.get("device"))))
    return Report(recipe, model, results)


def _check(name: str, settings: Mapping[str, Any], hosted: bool, tuned: bool) -> None:
    """A mistake in the last arm should not show only after hours."""
    try:
        check_options(settings["style"], settings.get("shots"), settings)
        if hosted and (tuned or not settings.keys().isdisjoint(LOCAL_SETTINGS)):
            raise InputError("It needs a local model")
        Settings(**{key: value for key, value in settings.items() if key in Settings.model_fields})
    except InputError as error:
        raise InputError(f"The arm {name!r}: {error}") from None


def _count(count: int | str, limit: int | None) -> int | None:
    return min((each for each in (count, limit) if isinstance(each, int)), default=None)


def _budget(settings: Mapping[str, Any], other: Result) -> dict[str, Any]:
    """s1's budget is for its thinking. Any other is for the whole reply."""
    if isinstance(resolve_early_exit(settings.get("early_exit")), S1Exit):
        reasoning = fmean(sum(tokens for tokens, _ in reply.phases.values()) for reply in other.replies)
        return {"early_exit": S1Exit(budget=max(round(reasoning), 1))}
    return {"max_tokens": max(round(other.mean_tokens or 0), 1)}


def _tuned(model: str, mode: str, training: dict[str, Any], parent: Path) -> Path:
    """`epochs` is for one style. A mode with two sees twice the examples, for half as many."""
    from telemath.backends.converted import is_checkpoint
    from telemath.quant.source import find_source, fingerprint

    data = training.pop("data")
    if "epochs" in training:
        training["epochs"] /= len(MODES[mode])
    problems = [(each.question, each.solution, each.answer) for each in read_problems(data, training.get("limit"))]
    key = ascii([fingerprint(find_source(model)), sorted(training.items()), problems])
    folder = parent / f"{mode}-{sha256(key.encode()).hexdigest()[:16]}"
    if is_checkpoint(str(folder)) or not (folder / "config.json").exists():  # unfinished, or not begun
        finetune(model, data, folder, mode=mode, **training)
    return folder
