"""`telemath eval`: the accuracy and cost of one model, in one style or in all the arms of a recipe."""

import json
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Option

from telemath.errors import InputError
from telemath.lang.styles import STYLES
from telemath.printable import one_line

if TYPE_CHECKING:
    from telemath.evaluation import Result
    from telemath.recipes import Recipe

_Names = list[str] | None


def eval_command(
    model: Annotated[str, Option(help="A hub name or folder, or a hosted model such as openai/gpt-4o-mini.")],
    data: Annotated[
        _Names, Option(help="A file with the columns question and answer, or a name such as gsm8k.")
    ] = None,
    style: Annotated[_Names, Option(help=f"{', '.join(STYLES)} or think. Repeat it to compare styles.")] = None,
    recipe: Annotated[Path | None, Option(help="A TOML file of arms to compare.")] = None,
    changes: Annotated[_Names, Option("--set", help="A line of TOML that changes the recipe.")] = None,
    arm: Annotated[_Names, Option(help="Run only this arm of the recipe; repeat it for more.")] = None,
    report: Annotated[Path | None, Option(help="Write the tables and a plot, as this name's .md, .json, .png.")] = None,
    data_dir: Annotated[
        Path, Option(help="The folder of the data. By default, named sets come from the hub.")
    ] = Path(),
    shots: Annotated[int | None, Option(help="Worked problems, 0 to 8. By default 4, or 0 if fine-tuned.")] = None,
    limit: Annotated[int | None, Option(help="Take only the first problems.")] = None,
    max_tokens: Annotated[int | None, Option(help="Cut replies off here. By default, at the model's limit.")] = None,
    temperature: Annotated[float | None, Option(min=0, help="By default 0.")] = None,
    precision: Annotated[str | None, Option(help="Local models: auto, a width in bits, or a preset.")] = None,
    early_exit: Annotated[str | None, Option(help="Local models: auto, none, or a preset.")] = None,
    checked: Annotated[bool, Option("--checked", help="Local models: enforce the syntax and the arithmetic.")] = False,
    backend: Annotated[str | None, Option(help="Local models: auto, cpu, transformers or triton.")] = None,
    device: Annotated[str | None, Option(help="Local models: a torch device, such as cuda.")] = None,
    hosted: Annotated[bool | None, Option("--hosted/--local", help="Where the model's name would mislead.")] = None,
    api_base: Annotated[str | None, Option(help="The address of an OpenAI-compatible server.")] = None,
    api_key: Annotated[str | None, Option(envvar="TELEMATH_API_KEY", help="The key for that server.")] = None,
    concurrency: Annotated[int | None, Option(help="Calls in flight at once, on each node. By default 16.")] = None,
    ray: Annotated[bool, Option("--ray", help="Spread the calls over the running Ray cluster.")] = False,
    out: Annotated[Path, Option(help="The folder in which replies are saved.")] = Path(".telemath/evals"),
    fresh: Annotated[bool, Option("--fresh", help="Discard the replies saved for these settings.")] = False,
    as_json: Annotated[bool, Option("--json", help="Print the figures as JSON.")] = False,
) -> None:
    """Measure accuracy and cost on problems. Run it again to resume. Exits with 1 if any call failed."""
    if not recipe and (not data or changes or arm):
        raise InputError("Give --data, or a --recipe. --set and --arm need a recipe.")
    if recipe and style:
        raise InputError("A recipe sets its own styles")
    from telemath.evaluation import evaluate
    from telemath.recipes import run_recipe

    given: dict[str, Any] = {
        "shots": shots,
        "limit": limit,
        "max_tokens": max_tokens,
        "temperature": temperature,
        "precision": precision,
        "early_exit": early_exit,
        "checked": checked or None,
        "backend": backend,
        "device": device,
        "hosted": hosted,
        "api_base": api_base,
        "api_key": api_key,
        "concurrency": concurrency,
        "ray": ray,
        "out": out,
        "fresh": fresh,
    }
    options = {name: value for name, value in given.items() if value is not None}
    sets, styles = data or [], style or ["telemathlang"]
    if recipe or report or len(sets) > 1 or len(styles) > 1:
        plan = _recipe(recipe, changes or [], arm, sets, styles)
        with _progress() as show:
            found = run_recipe(plan, model, data_dir=data_dir, on_progress=show, **options)
        print(json.dumps(found.summary()) if as_json else found.markdown().rstrip())
        if report:
            print(f"Wrote {', '.join(map(str, found.save(report)))}", file=sys.stderr)
        results = [result for arms in found.results.values() for result in arms.values()]
    else:
        with _progress() as show:
            results = [evaluate(data_dir / sets[0], model, styles[0], on_progress=partial(show, "Asking"), **options)]
        print(json.dumps(results[0].summary()) if as_json else _describe(results[0]))
    if failed := [row for result in results for row in result.rows if row.outcome == "failed"]:
        first = f"Row {failed[0].problem.row}: {failed[0].error!r}"
        print(f"telemath: {len(failed)} calls failed; run the command again to retry them. {first}", file=sys.stderr)
        raise typer.Exit(1)


def _recipe(path: Path | None, changes: list[str], arms: _Names, sets: list[str], styles: list[str]) -> "Recipe":
    from telemath.recipes import Recipe

    each_style = {"title": "Styles", "data": {}, "arms": {style: {"style": style} for style in styles}}
    recipe = Recipe.read(path, changes) if path else Recipe.model_validate(each_style)
    if sets:
        recipe = recipe.model_copy(update={"data": {name: recipe.data.get(name) or "all" for name in sets}})
    return recipe.only(arms) if arms else recipe


@contextmanager
def _progress() -> Iterator[Callable[[str, int, int], None]]:
    """A bar is up only while calls are made, since converting and fine-tuning have their own."""
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

    console = Console(stderr=True)
    columns = (TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn(), TimeRemainingColumn())
    bar = Progress(*columns, console=console, transient=True)
    task = bar.add_task("")

    def show(stage: str, done: int, total: int) -> None:
        if console.is_terminal:
            bar.update(task, description=one_line(stage), completed=done, total=total)
            bar.start() if done < total else bar.stop()
        elif done % max(total // 20, 1) == 0:
            print(f"{one_line(stage)} {done}/{total}", file=sys.stderr)

    try:
        yield show
    finally:
        bar.live.stop()


def _describe(result: "Result") -> str:
    low, high = result.interval
    means = {
        "tokens": result.mean_tokens,
        "prompt tokens": result.mean_prompt_tokens,
        "bits": result.mean_bits,
        "seconds": result.mean_seconds,
    }
    lines = {
        "accuracy": f"{result.accuracy:.1%} of {result.n} (95% interval {low:.1%} to {high:.1%})",
        "outcomes": ", ".join(f"{count} {name.replace('_', ' ')}" for name, count in result.counts.most_common()),
        **{f"mean {name}": f"{mean:.1f}" for name, mean in means.items() if mean is not None},
        "replies": f"{result.path} ({result.reused} reused)",
    }
    return "\n".join(f"{name:<19}{value}" for name, value in lines.items())
