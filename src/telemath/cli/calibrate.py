"""`telemath calibrate`: fits TSAR's settings on a file of problems, and saves them."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from telemath.engine import DEFAULT_MODEL
from telemath.errors import InputError
from telemath.lang.styles import STYLES

if TYPE_CHECKING:
    from telemath.calibrate import Calibration, Trial


def calibrate_command(
    data: Annotated[Path, Option(help="CSV or JSON Lines, with the columns question and answer.")],
    name: Annotated[str | None, Argument(metavar="[MODEL]", help="A hub name or a folder.")] = None,
    model: Annotated[str | None, Option(help=f"The same, as an option. By default {DEFAULT_MODEL}.")] = None,
    out: Annotated[Path, Option(help="The file for the settings.")] = Path("tsar.json"),
    max_loss: Annotated[float, Option(help="The accuracy that may be lost: 0.02 is two points.")] = 0.02,
    strict: Annotated[bool, Option("--strict", help="Apply the limit to the loss's 95% upper bound.")] = False,
    style: Annotated[str, Option(help=f"One of {', '.join(STYLES)}.")] = "telemathlang",
    shots: Annotated[int | None, Option(help="Worked problems, 0 to 8. By default 4, or 0 if fine-tuned.")] = None,
    limit: Annotated[int | None, Option(min=1, help="Take only the first problems of the file.")] = None,
    max_tokens: Annotated[int | None, Option(min=1, help="1024, or the context for a thinking model.")] = None,
    replies: Annotated[Path, Option(help="The folder in which replies are saved.")] = Path(".telemath/evals"),
    as_json: Annotated[bool, Option("--json", help="Print the settings and every trial as JSON.")] = False,
) -> None:
    """Find the cheapest TSAR settings that keep a model's accuracy on your problems. Run it again to resume."""
    from telemath.calibrate import calibrate

    if name and model and name != model:
        raise InputError(f"Name one model, not both {name} and {model}")

    def count(done: int, total: int) -> None:
        if sys.stderr.isatty():
            print(f"{done}/{total}", end="\r", file=sys.stderr, flush=True)

    found = calibrate(
        name or model or DEFAULT_MODEL,
        data,
        out,
        max_loss=max_loss,
        strict=strict,
        style=style,
        shots=shots,
        limit=limit,
        max_tokens=max_tokens,
        replies=replies,
        on_progress=count,
        on_trial=lambda trial: print(_row(trial), file=sys.stderr if as_json else sys.stdout, flush=True),
    )
    print(found.model_dump_json() if as_json else _conclusion(found, out))


def _name(trial: "Trial") -> str:
    from telemath.calibrate.search import NO_PROBES

    rule = trial.early_exit
    probes = "" if rule == NO_PROBES else f", exit at {rule.agreement} x {rule.threshold}"
    return f"safe {trial.safe}, floor {trial.floor}{probes}"


def _row(trial: "Trial") -> str:
    return (
        f"{_name(trial)}: {trial.accuracy:.1%} right, loss {trial.loss:.1%} (bound {trial.loss_bound:.1%}), "
        f"{trial.mean_tokens:.0f} tokens at {trial.mean_bits:.2f} bits{'' if trial.passed else ': over the limit'}"
    )


def _conclusion(found: "Calibration", out: Path) -> str:
    from telemath.calibrate.search import ENOUGH_PROBLEMS, too_few

    best = found.trials[found.chosen]
    saving = 1 - best.cost / found.trials[0].cost
    verdict = f"{saving:.0%} fewer bits x tokens" if found.chosen else "nothing cheaper was within the limit"
    lines = [f"Chose {_name(best)}: {verdict}."]
    if too_few(found.n, found.max_loss):
        lines.append(
            f"On only {found.n} problems this choice is largely chance, so nothing bolder than the defaults was tried. "
            f"Give it {ENOUGH_PROBLEMS} or more."
        )
    elif best.loss_bound > found.max_loss:
        lines.append(
            f"{found.n} problems cannot rule out a loss of {best.loss_bound:.1%} on others. "
            "More problems narrow that, and --strict holds it to the limit."
        )
    return "\n".join([*lines, f"Wrote {out}. Use it with: --precision {out} --early-exit {out}"])
