"""A report's figures as Markdown tables."""

import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from telemath.printable import one_line
from telemath.recipes.figures import Figures

_MARKUP = re.compile(r"([\\`*_|<>\[\]$&])")


def _with_interval(key: str, form: str, interval: str | None = None) -> Callable[[Figures], str]:
    def cell(figures: Figures) -> str:
        ends = figures.get(interval or f"{key}_interval")
        return format(figures[key], form) + (f" ({ends[0]:{form}} to {ends[1]:{form}})" if ends else "")

    return cell


_COLUMNS: list[tuple[str, str, str | Callable[[Figures], str]]] = [
    ("n", "n", "{n}"),
    ("Right", "accuracy", _with_interval("accuracy", ".1%", "interval")),
    ("Against", "against", "{against}"),
    ("Gain", "gain", _with_interval("gain", "+.1%")),
    ("p", "p", "{p:.2g}"),
    ("Tokens", "mean_tokens", "{mean_tokens:.0f}"),
    ("Fewer tokens", "fewer_tokens", _with_interval("fewer_tokens", ".0%")),
    ("Prompt tokens", "mean_prompt_tokens", "{mean_prompt_tokens:.0f}"),
    ("Bits", "mean_bits", "{mean_bits:.2f}"),
    ("Efficiency", "efficiency", "{efficiency:.1f}x"),
    ("Seconds", "mean_seconds", "{mean_seconds:.3g}"),
    ("Distance", "mean_pairwise_distance", _with_interval("mean_pairwise_distance", ".3f")),
    ("Entropy", "entropy", _with_interval("entropy", ".2f")),
    ("Valid TeleMathLang", "syntax", "{syntax[valid]}"),
    ("Prose", "syntax", "{syntax[prose]}"),
    ("Exits", "exits", "{exits}"),
    ("Cut off", "cut_off", "{cut_off}"),
    ("Failed", "failed", "{failed}"),
    ("Paper", "paper", "{paper}"),
]
"""Each column's heading, the figure that it needs, and its cell."""
_ONLY_IF_ANY = ("exits", "cut_off", "failed")
_BREAKDOWNS: dict[str, tuple[str, Callable[[Any], str]]] = {
    "levels": (
        "Tokens at level",
        lambda each: f"{each['mean_tokens'] or 0:.0f} ({each['right']} of {each['n']} right)",
    ),
    "phases": ("Bits in", lambda each: f"{each['mean_bits']:.2f} ({each['tokens']} tokens)"),
}


def markdown(report: Mapping[str, Any]) -> str:
    parts = [f"# {_text(report['title'])}", f"{_text(report['model'])}. Ranges are 95% intervals."]
    parts += [_text(report["note"])] if report["note"] else []
    for data, arms in report["results"].items():
        parts += [f"## {_text(data)}", _main_table(arms), *_breakdowns(arms)]
    return "\n\n".join(parts) + "\n"


def _main_table(arms: Mapping[str, Figures]) -> str:
    def is_shown(key: str) -> bool:
        values = {repr(figures[key]) for figures in arms.values() if figures.get(key) is not None}
        if key == "against":  # it goes without saying where all are compared with the first
            values -= {repr(next(iter(arms)))}
        return bool(values - {"0"} if key in _ONLY_IF_ANY else values)

    def cell(figures: Figures, key: str, form: str | Callable[[Figures], str]) -> str:
        return "" if figures.get(key) is None else form.format(**figures) if isinstance(form, str) else form(figures)

    columns = [column for column in _COLUMNS if is_shown(column[1])]
    rows = [[name, *(cell(figures, key, form) for _, key, form in columns)] for name, figures in arms.items()]
    return _table(["Arm", *(heading for heading, _, _ in columns)], rows)


def _breakdowns(arms: Mapping[str, Figures]) -> Iterable[str]:
    for key, (heading, cell) in _BREAKDOWNS.items():
        found = {name: figures[key] for name, figures in arms.items() if figures.get(key)}
        if kinds := list(dict.fromkeys(k for each in sorted(found.values(), key=len, reverse=True) for k in each)):
            rows = [
                [name, *(cell(each[kind]) if kind in each else "" for kind in kinds)] for name, each in found.items()
            ]
            yield _table([heading, *kinds], rows)


def _table(headings: list[str], rows: list[list[str]]) -> str:
    lines = [f"| {' | '.join(map(_text, row))} |" for row in (headings, *rows)]
    return "\n".join([lines[0], "|---" * len(headings) + "|", *lines[1:]])


def _text(text: str) -> str:
    return _MARKUP.sub(r"\\\1", one_line(text))
