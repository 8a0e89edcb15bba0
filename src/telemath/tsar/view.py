"""Shows a reply's thoughts with their phase, width and confidence: in a terminal, or in a notebook.

    console.print(ReportView(message.response_metadata["tsar"]))

A `ReportView` as the last value of a notebook cell shows as HTML. What the model wrote is always shown as text.
"""

from html import escape

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from telemath.printable import printable
from telemath.tsar.phases import NAMES, Phase
from telemath.tsar.report import ExitReason, Report

_COLOURS: dict[Phase, tuple[str, str]] = {  # terminal, page
    "PD": ("blue", "#0072b2"),
    "PF": ("magenta", "#a8497d"),
    "SC": ("green", "#007a59"),
    "SV": ("yellow", "#b04e00"),
    "CF": ("cyan", "#5b5fc7"),
}
_EXITS: dict[ExitReason, str] = {
    "confidence": "stopped early on confidence",
    "probe": "stopped early on a probed answer",
    "budget": "stopped at the token budget",
    "loop": "stopped in a loop",
    "skipped": "thinking skipped",
}
# Control codes but tab and newline, marks that reorder text, and halves of surrogate pairs.


def line(text: str, phase: Phase | None, bits: float | None = None, confidence: float | None = None) -> Table:
    """One thought or line, after a margin with its phase, width and confidence. Long text wraps beside the margin."""
    margin = Text(f"{phase or '':2}", style=f"bold {_COLOURS[phase][0]}" if phase else "")
    margin.append(" " * 9 if bits is None else f" {round(bits, 1):>3g} bits", style="not bold dim")
    if confidence is not None:
        margin.append(f" {confidence:.2f}", style="not bold dim")
    grid = Table.grid(padding=(0, 2))
    grid.add_column(no_wrap=True)
    grid.add_column(overflow="fold")
    grid.add_row(margin, Text(printable(text)))
    return grid


def summary(report: Report) -> str:
    """One line, such as "3 thoughts, 4.4 bits a token, stopped in a loop"."""
    count = len(report["thoughts"])
    parts = [f"{count} thought{'' if count == 1 else 's'}", f"{report['mean_bits']:.1f} bits a token"]
    if report["probe_tokens"]:
        parts.append(f"{report['probe_tokens']} probe tokens")
    if report["exit"]:
        parts.append(_EXITS[report["exit"]])
    return ", ".join(parts)


def html(report: Report) -> str:
    """A fragment without scripts: a chart of width against tokens, above the thoughts."""
    widest = max((thought["bits"] for thought in report["thoughts"]), default=1)
    bars, rows = [], []
    for thought in report["thoughts"]:
        phase, bits = thought["phase"], thought["bits"]
        colour = _COLOURS[phase][1]
        bars.append(
            f'<div title="{NAMES[phase]}: {thought["tokens"]:d} tokens at {bits:g} bits" style="flex:'
            f"{thought['tokens']:d} 1 0;height:{bits / widest:.0%};background:{colour};"
            'box-shadow:inset -1px 0 #fff8"></div>'
        )
        badge = f'<b title="{NAMES[phase]}" style="background:{colour};color:#fff;padding:1px 5px">{phase}</b>'
        text = f'<div style="white-space:pre-wrap;overflow-wrap:anywhere">{escape(printable(thought["text"]))}</div>'
        rows.append(_row("td", badge, f"{bits:g}", f"{thought['confidence']:.2f}", f"{thought['tokens']:d}", text))
    head = _row("th", "Phase", "Bits", "Confidence", "Tokens", "Thought")
    details = (
        f'<div style="display:flex;align-items:flex-end;height:4em;margin:.5em 0">{"".join(bars)}</div>'
        f"<table>{head}{''.join(rows)}</table>"
    )
    # The classes keep a notebook's MathJax from reading the model's dollar signs and backslashes.
    return f'<div class="tex2jax_ignore mathjax_ignore"><p>{summary(report)}</p>{details if rows else ""}</div>'


def _row(tag: str, *cells: str) -> str:
    opening = f'<{tag} style="text-align:left;vertical-align:top;padding:2px 8px">'
    return f"<tr>{''.join(f'{opening}{cell}</{tag}>' for cell in cells)}</tr>"


class ReportView:
    """A whole report, for rich to print or for a notebook to display."""

    def __init__(self, report: Report) -> None:
        self.report = report

    def __rich__(self) -> RenderableType:
        lines = (line(t["text"], t["phase"], t["bits"], t["confidence"]) for t in self.report["thoughts"])
        return Group(*lines, Text(summary(self.report), style="dim"))

    def _repr_html_(self) -> str:
        return html(self.report)
