"""`telemath eval`: the accuracy and cost of one model, in one style, on one file of problems."""

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Option

from telemath.lang.styles import STYLES

if TYPE_CHECKING:
    from telemath.evaluation import Result


def eval_command(
    data: Annotated[Path, Option(help="CSV or JSON Lines, with the columns question and answer.")],
    model: Annotated[str, Option(help="A hub name or folder, or a hosted model such as openai/gpt-4o-mini.")],
    style: Annotated[str, Option(help=f"One of {', '.join(STYLES)}.")] = "telemathlang",
    shots: Annotated[int | None, Option(help="Worked problems, 0 to 8. By default 4, or 0 if fine-tuned.")] = None,
    limit: Annotated[int | None, Option(help="Take only the first problems of the file.")] = None,
    max_tokens: Annotated[int | None, Option(help="Cut replies off here. By default, at the model's limit.")] = None,
    temperature: Annotated[float, Option(min=0)] = 0.0,
    precision: Annotated[str | None, Option(help="Local models: auto, a width in bits, or a preset.")] = None,
    checked: Annotated[bool, Option("--checked", help="Local models: enforce the syntax and the arithmetic.")] = False,
    backend: Annotated[str | None, Option(help="Local models: auto, cpu, transformers or triton.")] = None,
    device: Annotated[str | None, Option(help="Local models: a torch device, such as cuda.")] = None,
    hosted: Annotated[bool | None, Option("--hosted/--local", help="Where the model's name would mislead.")] = None,
    api_base: Annotated[str | None, Option(help="The address of an OpenAI-compatible server.")] = None,
    api_key: Annotated[str | None, Option(envvar="TELEMATH_API_KEY", help="The key for that server.")] = None,
    concurrency: Annotated[int, Option(help="Calls in flight at once.")] = 16,
    out: Annotated[Path, Option(help="The folder in which replies are saved.")] = Path(".telemath/evals"),
    fresh: Annotated[bool, Option("--fresh", help="Discard the replies saved for these settings.")] = False,
    as_json: Annotated[bool, Option("--json", help="Print the figures as JSON.")] = False,
) -> None:
    """Measure accuracy and tokens on a file of problems. Run it again to resume. Exits with 1 if any call failed."""
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    from telemath.evaluation import evaluate

    given: dict[str, Any] = {
        "temperature": temperature,
        "max_tokens": max_tokens,
        "precision": precision,
        "checked": checked or None,
        "backend": backend,
        "device": device,
    }
    console = Console(stderr=True)
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as progress:
        task = progress.add_task("Asking", total=None)

        def show(done: int, total: int) -> None:
            progress.update(task, completed=done, total=total)
            if progress.disable and done % max(total // 20, 1) == 0:
                print(f"{done}/{total}", file=sys.stderr)

        result = evaluate(
            data,
            model,
            style,
            shots,
            limit=limit,
            concurrency=concurrency,
            out=out,
            fresh=fresh,
            hosted=hosted,
            api_base=api_base,
            api_key=api_key,
            on_progress=show,
            **{name: value for name, value in given.items() if value is not None},
        )
    print(json.dumps(result.summary()) if as_json else _describe(result))
    if failed := [row for row in result.rows if row.outcome == "failed"]:
        first = f"Row {failed[0].problem.row}: {failed[0].error!r}"
        print(f"telemath: {len(failed)} calls failed; run the command again to retry them. {first}", file=sys.stderr)
        raise typer.Exit(1)


def _describe(result: "Result") -> str:
    low, high = result.interval
    means = {"tokens": result.mean_tokens, "prompt tokens": result.mean_prompt_tokens, "bits": result.mean_bits}
    lines = {
        "accuracy": f"{result.accuracy:.1%} of {result.n} (95% interval {low:.1%} to {high:.1%})",
        "outcomes": ", ".join(f"{count} {name.replace('_', ' ')}" for name, count in result.counts.most_common()),
        **{f"mean {name}": f"{mean:.1f}" for name, mean in means.items() if mean is not None},
        "replies": f"{result.path} ({result.reused} reused)",
    }
    return "\n".join(f"{name:<19}{value}" for name, value in lines.items())
