"""`telemath validate`: check traces in files or on standard input."""

import json
import sys
from dataclasses import asdict
from typing import Annotated

import typer

from telemath.cli.reading import read_text
from telemath.errors import InputError
from telemath.lang import validator
from telemath.printable import one_line


def validate_command(
    files: Annotated[list[str] | None, typer.Argument(help="One trace a file. Default, or -: standard input.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object a trace, each on a line.")] = False,
) -> None:
    """Check the syntax and arithmetic of TeleMathLang traces. Exits with 1 if any has a problem."""
    status = 0
    for path in files or ["-"]:
        name = "<stdin>" if path == "-" else path
        try:
            report = validator.validate(read_text(path))
        except (InputError, OSError) as error:
            print(one_line(f"telemath: {name}: {getattr(error, 'strerror', error)}"), file=sys.stderr)
            status = 2
            continue
        if as_json:
            print(json.dumps({"file": name, "valid": report.valid, **asdict(report)}))
        else:
            _print_report(name, report)
        status = max(status, int(bool(report.problems)))
    raise typer.Exit(status)


def _print_report(name: str, report: validator.Report) -> None:
    for problem in report.problems:
        print(one_line(f"{name}:{problem.line}: {problem.code}: {problem.message}"))
    syntax = "valid" if report.valid else "invalid"
    answer = "no answer" if report.answer is None else f"answer {report.answer}"
    count = len(report.problems)
    print(one_line(f"{name}: {syntax} syntax, {count} problem{'s' * (count != 1)}, {answer}"))
