"""The figures of one arm, alone and against another, as JSON's types."""

from statistics import fmean
from typing import Any

import numpy as np

from telemath.entropy import Sample, SemanticEntropy
from telemath.evaluation import Result
from telemath.evaluation.paired import Paired
from telemath.lang.validator import validate
from telemath.recipes.recipe import Recipe
from telemath.tsar.phases import NAMES

Figures = dict[str, Any]
_UNQUANTIZED_BITS = 16


def figures_of(result: Result, reference: Result | None, recipe: Recipe) -> Figures:
    found = {key: value for key, value in result.summary().items() if key not in ("path", "reused")}
    if "seconds" not in recipe.show:
        found["mean_seconds"] = None
    if reference:
        found |= _against(result, reference)
    if result.mean_bits:
        found["efficiency"] = _UNQUANTIZED_BITS / result.mean_bits / (1 - found.get("fewer_tokens", 0))
    if any(row.others for row in result.rows):
        found |= _disagreement(result, recipe.embedding_model)
    extras = {"syntax": _syntax, "levels": _levels, "phases": _phases}
    return found | {name: extras[name](result) for name in recipe.show if name in extras}


def _against(result: Result, reference: Result) -> Figures:
    """On the problems that both arms got a reply to."""
    both = [(old, new) for old, new in zip(reference.rows, result.rows, strict=True) if old.reply and new.reply]
    if not both:
        return {}
    paired = Paired.of((old.outcome == "right" for old, _ in both), (new.outcome == "right" for _, new in both))
    found: Figures = {"gain": paired.gain, "gain_interval": paired.interval(), "p": paired.p}
    tokens = [(old.reply.spent, new.reply.spent) for old, new in both if old.reply and new.reply]
    if known := [pair for pair in tokens if all(pair)]:
        counts = np.array(known, float).T
        found |= {"fewer_tokens": float(_fewer(*counts)), "fewer_tokens_interval": _resampled(_fewer, *counts)}
    return found


def _fewer(old: Any, new: Any, axis: int = -1) -> Any:
    return 1 - np.sum(new, axis) / np.sum(old, axis)


def _resampled(statistic: Any, *values: Any) -> list[float] | None:
    """A 95% percentile bootstrap interval over problems."""
    from scipy.stats import bootstrap

    if len(values[0]) < 2:
        return None
    found = bootstrap(values, statistic, n_resamples=2000, batch=200, paired=True, method="percentile", rng=0)
    return [float(end) for end in found.confidence_interval]


def _disagreement(result: Result, embedding_model: str) -> Figures:
    evaluator = SemanticEntropy(by="answer", embedding_model=embedding_model)
    drawn = [[each for each in (row.reply, *row.others) if each and each.text.strip()] for row in result.rows]
    scores = [evaluator.score(Sample.of_reply(r.text, r.cut_off) for r in some) for some in drawn if len(some) > 1]
    found: Figures = {}
    for name in ("mean_pairwise_distance", "entropy") if scores else ():
        values = [getattr(score, name) for score in scores]
        found |= {name: fmean(values), f"{name}_interval": _resampled(np.mean, values)}
    return found


def _syntax(result: Result) -> Figures:
    """How many finished replies are valid TeleMathLang, and how many are prose that ends in an answer."""
    reports = [validate(reply.text) for reply in result.replies if not reply.cut_off]
    stepless = [report for report in reports if all(step.keyword == "Answer" for step in report.steps)]
    return {
        "valid": sum(report.valid for report in reports),
        "prose": sum(report.answer is not None and not report.valid for report in stepless),
    }


def _levels(result: Result) -> Figures:
    levels = sorted({row.problem.level for row in result.rows if row.reply and row.problem.level})
    parts = {level: Result([r for r in result.rows if r.problem.level == level], 0, result.path) for level in levels}
    return {
        level: {"n": part.n, "right": part.counts["right"], "mean_tokens": part.mean_tokens}
        for level, part in parts.items()
    }


def _phases(result: Result) -> Figures:
    sums = {phase: np.sum([reply.phases.get(phase, (0, 0)) for reply in result.replies], 0) for phase in NAMES}
    return {phase: {"tokens": int(n), "mean_bits": float(bits / n)} for phase, (n, bits) in sums.items() if n}
