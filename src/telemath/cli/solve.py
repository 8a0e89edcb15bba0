"""`telemath solve`: one question, answered in TeleMathLang by a local model."""

import json
import sys
from collections.abc import Iterable
from contextlib import nullcontext
from dataclasses import replace
from statistics import fmean
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from telemath.cli.reading import read_text
from telemath.engine import DEFAULT_MODEL
from telemath.errors import InputError, NoAnswerError
from telemath.lang.solution import read_solution
from telemath.lang.styles import demos, messages
from telemath.printable import printable

if TYPE_CHECKING:
    from rich.console import Console, RenderableType

    from telemath.engine.chat import Delta, Event, Reply


def solve_command(
    question: Annotated[str, Argument(help="The question, or - to read it from standard input.")],
    model: Annotated[str, Option(help="A hub name, a folder, or a ladder as JSON.")] = DEFAULT_MODEL,
    backend: Annotated[str, Option(help="auto, cpu, transformers or triton.")] = "auto",
    device: Annotated[str | None, Option(help="A torch device, such as cuda.")] = None,
    precision: Annotated[str, Option(help="auto, a width in bits, a preset, JSON or a .json file.")] = "auto",
    early_exit: Annotated[str, Option(help="auto, none, a preset, JSON or a .json file.")] = "auto",
    checked: Annotated[bool, Option(help="Enforce the syntax, and have the engine do the arithmetic.")] = True,
    speculate: Annotated[bool, Option(help="Draft tokens ahead. The reply is the same either way.")] = True,
    shots: Annotated[int | None, Option(help="Worked problems, 0 to 8. By default 4, or 0 if fine-tuned.")] = None,
    max_tokens: Annotated[int | None, Option(help="By default, the rest of the context.")] = None,
    temperature: Annotated[float, Option(help="0 is greedy.")] = 0.0,
    seed: Annotated[int | None, Option(help="Makes sampling repeatable.")] = None,
    timeout: Annotated[float | None, Option(help="Seconds that the reply may take.")] = None,
    as_json: Annotated[bool, Option("--json", help="Print the answer, reasoning and TSAR's report as JSON.")] = False,
) -> None:
    """Answer a question, showing the phase and bits of each line of the reasoning as it is written."""
    from rich.console import Console

    from telemath.backends.spec import Spec
    from telemath.engine.chat import Message, Request, Settings, load
    from telemath.tsar import view

    question = (read_text("-") if question == "-" else question).strip()
    if not question:
        raise InputError("The question is empty.")
    sampling = {"temperature": temperature, "seed": seed, "max_tokens": max_tokens, "timeout": timeout}
    settings = Settings(precision=precision, early_exit=early_exit, checked=checked, speculate=speculate, **sampling)
    demos(shots=shots or 0)  # refuses a bad count before the model is loaded
    loaded = load(str(Spec.of(model, backend, device)))
    turns = messages(question, shots=loaded.shots if shots is None else shots)
    request = Request([Message(**turn) for turn in turns], settings)  # type: ignore[arg-type]
    console = Console()
    if not console.is_terminal:
        console.width = sys.maxsize  # a file or a pipe gets each line whole
    reply = loaded.complete(request) if as_json else _show(loaded.stream(request), console)

    cut_off = reply.finish_reason == "length"
    answer = read_solution(reply.content, cut_off).answer
    if not answer:
        cause = f"was cut off after {reply.usage.output_tokens} tokens" if cut_off else "states none"
        raise NoAnswerError(f"No answer: the reply {cause}.")
    if as_json:
        result = {"answer": answer, "reasoning": reply.content, "thinking": reply.reasoning, "tsar": reply.tsar}
        print(json.dumps({**result, "tokens": reply.usage.output_tokens, "backend": reply.backend}))
    else:
        console.print(f"{reply.usage.output_tokens} tokens, {view.summary(reply.tsar)}", style="dim", highlight=False)
        print(printable(answer))


def _show(events: Iterable["Event"], console: "Console") -> "Reply":
    """Print each line once it is whole; a terminal also shows the line that is being written."""
    from rich.live import Live

    from telemath.engine.chat import Delta, Reply

    line: list[Delta] = []

    def end_line() -> None:
        if any(piece.text.strip() for piece in line):
            console.print(_render(line))
        line.clear()

    with Live(console=console, transient=True, auto_refresh=False) if console.is_terminal else nullcontext() as live:
        for event in events:
            if not isinstance(event, Delta):
                break
            for index, text in enumerate(event.text.split("\n")):
                if index or (line and line[-1].part != event.part):
                    end_line()
                line.append(replace(event, text=text))
            if live:
                live.update(_render(line), refresh=True)
    end_line()
    assert isinstance(event, Reply)
    return event


def _render(line: list["Delta"]) -> "RenderableType":
    from telemath.tsar import view

    written = [piece for piece in line if piece.text.strip()]
    phases = [piece.phase for piece in written if piece.phase]
    widths = [piece.bits for piece in written if piece.bits]
    text = "".join(piece.text for piece in line)
    return view.line(text, phases[-1] if phases else None, fmean(widths) if widths else None)
