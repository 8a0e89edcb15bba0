"""The `telemath` command. Each subcommand is a module that imports heavy libraries only when it runs."""

import io
import logging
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
from telemath.printable import one_line

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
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
    logging.getLogger("dspy.clients.lm").setLevel(logging.ERROR)  # it warns of each cut-off reply, which we count
    try:
        sys.exit(app(sys.argv[1:] or ["--help"], standalone_mode=False) or 0)
    except typer.TyperException as error:
        cause = f"{error.format_message()} See --help."
    except (TelemathError, OSError) as error:
        cause = str(error)
    print(f"telemath: {one_line(cause)}", file=sys.stderr)
    sys.exit(2)
