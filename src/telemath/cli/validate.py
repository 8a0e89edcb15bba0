"""`telemath validate`: check traces in files or on standard input."""

import json
import sys
from dataclasses import asdict
from typing import Annotated

import typer

from telemath.errors import InputError
from telemath.lang import validator
from telemath.lang.reply import MAX_CHARACTERS


def validate_command(
    files: Annotated[list[str] | None, typer.Argument(help="One trace a file. Default, or -: standard input.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object a trace, each on a line.")] = False,
) -> None:
    """Check the syntax and arithmetic of TeleMathLang traces. Exits with 1 if any has a problem."""
    status = 0
    for path in files or ["-"]:
        name = "<stdin>" if path == "-" else path
        try:
            report = validator.validate(_read(path))
        except (InputError, OSError) as error:
            print(_printable(f"telemath: {name}: {getattr(error, 'strerror', error)}"), file=sys.stderr)
            status = 2
            continue
        if as_json:
            print(json.dumps({"file": name, "valid": report.valid, **asdict(report)}))
        else:
            _print_report(name, report)
        status = max(status, int(bool(report.problems)))
    raise typer.Exit(status)


def _read(path: str) -> str:
    try:
        with open(sys.stdin.fileno() if path == "-" else path, encoding="utf-8-sig", closefd=path != "-") as file:
            text = file.read(MAX_CHARACTERS + 1)
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise InputError("This is not UTF-8 text. Save it as UTF-8.")
    return text


def _print_report(name: str, report: validator.Report) -> None:
    for problem in report.problems:
        print(_printable(f"{name}:{problem.line}: {problem.code}: {problem.message}"))
    syntax = "valid" if report.valid else "invalid"
    answer = "no answer" if report.answer is None else f"answer {report.answer}"
    count = len(report.problems)
    print(_printable(f"{name}: {syntax} syntax, {count} problem{'s' * (count != 1)}, {answer}"))


def _printable(text: str) -> str:
    """`text` with control characters spelled out, so that a trace cannot drive the terminal."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)
