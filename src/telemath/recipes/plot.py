"""A report's figures as a picture: accuracy against cost, and any breakdowns."""

from collections.abc import Mapping
from itertools import cycle
from pathlib import Path
from typing import Any

from telemath.recipes.figures import Figures

_BREAKDOWNS = {
    "levels": ("Difficulty level", "mean_tokens", "Output tokens"),
    "phases": ("Phase", "mean_bits", "Mean bits"),
}

_Arms = Mapping[str, Figures]
_Looks = Mapping[str, Mapping[str, Any]]


def plot(report: Mapping[str, Any], path: Path) -> None:
    """A column for each data set. An arm looks the same in every panel."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure
    from matplotlib.lines import Line2D

    results: Mapping[str, _Arms] = report["results"]
    every = [figures for arms in results.values() for figures in arms.values()]
    extras = [key for key in (*_BREAKDOWNS, "mean_pairwise_distance") if any(figures.get(key) for figures in every)]
    names = next(iter(results.values()))
    looks: _Looks = {
        name: {"color": f"C{i}", "marker": shape} for i, (name, shape) in enumerate(zip(names, cycle("os^DvPX")))
    }
    with rc_context({"text.parse_math": False, "axes.spines.top": False, "axes.spines.right": False}):
        figure = Figure((4 * len(results) + 3, 3.4 * (1 + len(extras)) + 0.4), layout="constrained")
        grid = figure.subplots(1 + len(extras), len(results), squeeze=False)
        for column, (data, arms) in zip(grid.T, results.items(), strict=True):
            column[0].set_title(f"{data}, n = {max(figures['n'] for figures in arms.values())}")
            _against_cost(column[0], arms, looks, "accuracy", "interval", "Share right")
            for axes, key in zip(column[1:], extras, strict=True):
                if key in _BREAKDOWNS:
                    _breakdown(axes, arms, looks, key)
                else:
                    _against_cost(axes, arms, looks, key, f"{key}_interval", "Mean pairwise distance")
        handles = [Line2D([], [], linestyle="", **look) for look in looks.values()]
        figure.legend(handles, list(looks), loc="outside right center", frameon=False)
        figure.suptitle(report["title"])
        figure.savefig(path, dpi=100, metadata={"Software": None})


def _against_cost(axes: Any, arms: _Arms, looks: _Looks, key: str, interval: str, label: str) -> None:
    by_width = len({figures["mean_bits"] for figures in arms.values()}) > 1
    for name, figures in arms.items():
        if figures["mean_tokens"] is not None and key in figures:
            cost = figures["mean_tokens"] * ((figures["mean_bits"] or 16) / 16 if by_width else 1)
            axes.vlines(cost, *figures[interval] or (figures[key],) * 2, color=looks[name]["color"], alpha=0.5)
            axes.plot(cost, figures[key], **looks[name])
    axes.set(xlabel="Output tokens × bits / 16" if by_width else "Output tokens", ylabel=label)
    axes.set(xlim=(0, axes.get_xlim()[1] * 1.05), ylim=(0, None))


def _breakdown(axes: Any, arms: _Arms, looks: _Looks, key: str) -> None:
    across, value, label = _BREAKDOWNS[key]
    for name, figures in sorted(arms.items(), key=lambda arm: -len(arm[1][key])):  # the fullest sets the order
        axes.plot(list(figures[key]), [each[value] for each in figures[key].values()], **looks[name])
    axes.set(xlabel=across, ylabel=label, ylim=(0, None))
