"""`telemath bench`: one table of speed and memory, with any peers beside it."""

from __future__ import annotations

import json
import sys
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Annotated

from typer import Option

from telemath.errors import InputError

if TYPE_CHECKING:
    from telemath.bench.contest import Question, Report


def bench_command(
    model: Annotated[str | None, Option(help="A hub name, a folder or a checkpoint.")] = None,
    precision: Annotated[
        list[str] | None, Option(help="A width or a preset; repeat it for more. By default auto, 4 and 8.")
    ] = None,
    work: Annotated[
        list[str] | None,
        Option(
            help="prefill, decode-64, decode-512, decode-4096, batch-4, batch-16, batch-64 or answer. By default all."
        ),
    ] = None,
    data: Annotated[Path | None, Option(help="Problems to answer, as for `telemath eval`. By default our own.")] = None,
    chat: Annotated[
        bool, Option("--chat", help="Answer ordinary questions, with no demos, in place of maths.")
    ] = False,
    limit: Annotated[int, Option(min=1, help="Questions to answer.")] = 8,
    repeats: Annotated[int, Option(min=1, help="Times that each rate is measured.")] = 3,
    gguf: Annotated[
        list[Path] | None, Option(help="The model as a GGUF file, for llama-server and OpenVINO GenAI if installed.")
    ] = None,
    draft: Annotated[Path | None, Option(help="A small model's GGUF file, for llama-server to draft with.")] = None,
    transformers: Annotated[bool, Option("--transformers", help="Time the unquantized model too.")] = False,
    peer: Annotated[
        list[str] | None, Option(help="Run only this peer, by its column's name; repeat it for more.")
    ] = None,
    as_json: Annotated[bool, Option("--json", help="Print every sample as JSON.")] = False,
) -> None:
    """Time prefill, decoding, batches and whole answers. Leave the machine idle meanwhile."""
    from telemath import backends

    backends.require_local()
    from telemath.bench import bench, ours, peers
    from telemath.bench.contest import WORKS
    from telemath.bench.peers import transformers_peer
    from telemath.engine import DEFAULT_MODEL
    from telemath.engine.chat import Settings
    from telemath.quant.checkpoint import read_manifest
    from telemath.quant.source import find_source

    settings = [int(each) if each.isdecimal() else each for each in precision or ["auto", "4", "8"]]
    for each in settings:
        Settings(precision=each)
    questions, checkpoint = _questions(data, chat, limit), backends.locate(model or DEFAULT_MODEL)
    entrants = [*(ours(str(checkpoint), each) for each in settings), *peers(checkpoint, gguf or [], draft)]
    if transformers:
        entrants.append(transformers_peer(find_source(read_manifest(checkpoint).source)))
    if unknown := set(peer or ()) - {each.name for each in entrants}:
        names = ", ".join(repr(each.name) for each in entrants if each.is_peer) or "none"
        raise InputError(f"There is no peer {min(unknown)!r}. These options give: {names}.")
    entrants = [each for each in entrants if not (peer and each.is_peer) or each.name in (peer or ())]
    report = bench(checkpoint, entrants, questions, work or WORKS, repeats, lambda work: print(work, file=sys.stderr))
    print(json.dumps(asdict(report)) if as_json else table(report))


def _questions(data: Path | None, chat: bool, limit: int) -> list[Question]:
    from telemath.evaluation import read_problems
    from telemath.lang.styles import messages
    from telemath.quant.texts import shipped

    if data and chat:
        raise InputError("--chat asks our own questions, so it takes no --data")
    if data:
        return [(messages(problem.question), problem.answer) for problem in read_problems(data, limit)]
    if chat:
        return [([{"role": "user", "content": question}], None) for question in shipped("prompts")["chat"][:limit]]
    return [(messages(question), None) for question in shipped("prompts")["maths"][:limit]]


def table(report: Report) -> str:
    """In Markdown, with a column for each entrant."""
    columns = [dict(_cells(report, name)) for name in report.scores]
    labels = dict.fromkeys(label for column in sorted(columns, key=len, reverse=True) for label in column)
    rows = [["", *report.scores], *([label, *(column.get(label, "") for column in columns)] for label in labels)]
    widths = [max(map(len, cells)) for cells in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    lines = [f"| {' | '.join(map(str.ljust, row, widths))} |" for row in rows]
    note = f"{report.threads} threads read memory at {report.bandwidth / 1e9:.1f} GB/s."
    if any(scores.is_peer for scores in report.scores.values()):
        note += " Ratios are to the fastest peer in the row, with 95% intervals."
    return "\n".join([*lines, "", note])


def _cells(report: Report, name: str) -> Iterator[tuple[str, str]]:
    scores = report.scores[name]
    for work, samples in scores.samples.items():
        unit, mean = ("s", f"{fmean(samples):.2f}") if work == "answer" else ("tokens/s", f"{fmean(samples):.1f}")
        ratio = None if scores.is_peer else report.speedup(name, work)
        yield f"{work}, {unit} (n={len(samples)})", mean + (", {:.2f}x ({:.2f}-{:.2f})".format(*ratio) if ratio else "")
    if scores.tokens:
        yield "tokens an answer", f"{fmean(scores.tokens):.0f}"
    if scores.right:
        yield "right answers", f"{sum(scores.right)}/{len(scores.right)}"
    if scores.bits:
        yield "mean bits", f"{fmean(scores.bits):.1f}"
    if scores.weight_bytes and "decode-64" in scores.samples:
        moved = scores.weight_bytes * fmean(scores.samples["decode-64"])
        yield "weights read, GB/s", f"{moved / 1e9:.1f} ({moved / report.bandwidth:.0%})"
    yield "peak memory, GB", f"{scores.peak_bytes / 1e9:.1f}"
