"""The `telemath` command. Each subcommand is a module that imports heavy libraries only when it runs."""

import io
import sys

import typer

from telemath.cli.bench import bench_command
from telemath.cli.calibrate import calibrate_command
from telemath.cli.entropy import entropy_command
from telemath.cli.eval import eval_command
from telemath.cli.finetune import finetune_command
from telemath.cli.quantize import quantize_command
from telemath.cli.solve import solve_command
from telemath.cli.validate import validate_command
from telemath.errors import TelemathError

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
app.command("solve")(solve_command)
app.command("validate")(validate_command)
app.command("quantize")(quantize_command)
app.command("calibrate")(calibrate_command)
app.command("entropy")(entropy_command)
app.command("eval")(eval_command)
app.command("finetune")(finetune_command)
app.command("bench")(bench_command)


@app.callback()
def _root() -> None:
    """Cheaper LLM reasoning: terse checked traces, and precision that follows the reasoning phase."""


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for a terminal that cannot encode a model's text
    try:
        app()
    except (TelemathError, OSError) as error:
        print(f"telemath: {error}", file=sys.stderr)
        sys.exit(2)
