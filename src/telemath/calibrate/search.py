"""Loosen one setting at a time, for as long as the accuracy holds."""

import os
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

from telemath.calibrate.record import Calibration, Trial
from telemath.card import ErrorCard
from telemath.engine.chat import load
from telemath.errors import InputError, ModelError
from telemath.evaluation import Result, evaluate, read_problems
from telemath.evaluation.paired import Paired
from telemath.lang.styles import messages
from telemath.tsar.settings import AutoExit, AutoPrecision, read_saved

NO_PROBES = AutoExit(tau_probe=1)
"""Still closes thinking that loops or runs out of room."""
EXITS = (
    AutoExit(threshold=0.99, agreement=3),
    AutoExit(),
    AutoExit(threshold=0.9),
    AutoExit(threshold=0.9, agreement=1),
    AutoExit(threshold=0.8, agreement=1),
)
"""From cautious to bold."""
MAX_TOKENS = 1024
"""For a model that does not think. At too few bits it may ramble to the end of its context."""
ENOUGH_PROBLEMS = 100

_Step = tuple[int, int, AutoExit]  # the safe width, the floor and the exit


def calibrate(
    model: str | os.PathLike[str],
    data: str | Path,
    out: str | Path | None = None,
    *,
    max_loss: float = 0.02,
    strict: bool = False,
    style: str = "telemathlang",
    shots: int | None = None,
    limit: int | None = None,
    max_tokens: int | None = None,
    replies: str | Path = ".telemath/evals",
    on_progress: Callable[[int, int], None] = lambda done, total: None,
    on_trial: Callable[[Trial], None] = lambda trial: None,
) -> Calibration:
    """The cheapest settings found that lose at most `max_loss` against the widest width with no probes.

    Args:
        model: A hub name or a folder.
        data: Problems with their answers, as for `evaluate`.
        out: A `.json` file for the result.
        max_loss: As a share of all problems: 0.02 is two points of accuracy.
        strict: Hold the 95% upper bound of the loss to `max_loss`, and not just the measured loss.
        max_tokens: By default 1,024, or the rest of the context for a thinking model.
        replies: The folder in which replies are saved, so that none is asked for twice.
        on_progress: Called with the number of problems done in the current trial, and of all.
    """
    if not 0 <= max_loss < 1:
        raise InputError(f"max_loss is a share from 0 to below 1, such as 0.02 for two points, not {max_loss}")
    if out is not None:
        _check_destination(Path(out))
    messages("", style, shots or 0)  # These two refuse bad input before a model is loaded.
    read_problems(data, None if limit is None else max(limit, 1))

    name, loaded = os.fspath(model), load(model)
    thinks, traced = loaded.template.thinks, style == "telemathlang"
    run = partial(
        evaluate,
        *(data, name, style, shots),
        hosted=False,
        limit=limit,
        concurrency=32,
        out=replies,
        on_progress=on_progress,
        checked=traced,
        max_tokens=MAX_TOKENS if max_tokens is None and not thinks else max_tokens,
    )
    search = _Search(run, loaded.runner.backend.card, max_loss, strict, on_trial)
    best = search.run(has_phases=thinks or traced, thinks=thinks)
    calibration = Calibration(
        precision=best.precision,
        early_exit=best.early_exit,
        model=name,
        style=style,
        n=len(search.reference),
        max_loss=max_loss,
        strict=strict,
        chosen=search.trials.index(best),
        trials=search.trials,
    )
    if out is not None:
        calibration.save(out)
    return calibration


def too_few(problems: int, max_loss: float) -> bool:
    """Whether the limit is less than two answers of a small sample, which chance alone would decide."""
    return problems < ENOUGH_PROBLEMS and problems * max_loss < 2


def _check_destination(out: Path) -> None:
    if out.suffix.lower() != ".json":
        raise InputError(f"The settings are saved as JSON, so {out} must end in .json")
    if out.exists():
        try:
            read_saved(out)
        except InputError:
            raise InputError(f"{out} exists and is not a calibration, so it is not replaced") from None
    out.parent.mkdir(parents=True, exist_ok=True)
    if not os.access(out.parent, os.W_OK):
        raise InputError(f"The folder {out.parent} cannot be written to")


class _Search:
    def __init__(
        self, run: Callable[..., Result], card: ErrorCard, max_loss: float, strict: bool, tell: Callable[[Trial], None]
    ) -> None:
        self.trials: list[Trial] = []
        self.reference: list[bool] = []
        self._run, self._max_loss, self._strict, self._tell = run, max_loss, strict, tell
        self._card = card
        self._budgets = {card.narrowest(kl): kl for kl in sorted(error.kl for error in card.widths.values())}
        """The KL budget of each width that some budget stands for."""

    def run(self, *, has_phases: bool, thinks: bool) -> Trial:
        """The exit goes first, since shorter replies make later trials cheaper; then the floor, then the safe width."""
        widest, *narrower = sorted(self._budgets, reverse=True)
        best = self._walk([(widest, widest, NO_PROBES)])
        exits, floors, safes = list(EXITS), narrower, narrower
        if too_few(len(self.reference), self._max_loss):  # They are no ground for being bolder than the defaults.
            exits = exits[: exits.index(AutoExit()) + 1]
            floors = [width for width in narrower if width >= self._card.floor]
            safes = [width for width in narrower if width >= self._card.safe]
        if thinks:
            best = self._walk((widest, widest, early_exit) for early_exit in exits)
        if not has_phases:  # No token would run at the floor.
            return self._walk((width, width, best.early_exit) for width in safes)
        best = self._walk((widest, width, best.early_exit) for width in floors)
        return self._walk((width, best.floor, best.early_exit) for width in safes if width >= best.floor)

    def _walk(self, steps: Iterable[_Step]) -> Trial:
        """The cheapest trial so far. It stops at the first failure, since a later pass would likely be luck."""
        for step in steps:
            trial = self._try(*step)
            self.trials.append(trial)
            self._tell(trial)
            if not trial.passed:
                break
        return min((trial for trial in self.trials if trial.passed), key=lambda trial: trial.cost)

    def _try(self, safe: int, floor: int, early_exit: AutoExit) -> Trial:
        precision = AutoPrecision(safe_kl=self._budgets[safe], floor_kl=self._budgets[floor])
        result = self._run(precision=precision, early_exit=early_exit)
        if failed := [row for row in result.rows if row.outcome == "failed"]:
            raise ModelError(f"Row {failed[0].problem.row} got no reply: {failed[0].error}")
        right = [row.outcome == "right" for row in result.rows]
        is_reference = not self.trials
        if is_reference:
            if result.accuracy <= self._max_loss:
                raise InputError(
                    f"At {safe} bits the model gets {sum(right)} of {len(right)} problems right, so no setting could "
                    f"lose more than {self._max_loss:g}. Give it more problems, or easier ones."
                )
            self.reference = right
        paired = Paired.of(self.reference, right)
        loss, bound = 0.0 - paired.gain, 0.0 if is_reference else -paired.interval(0.9)[0]
        return Trial(
            precision=precision,
            early_exit=early_exit,
            safe=safe,
            floor=floor,
            accuracy=result.accuracy,
            loss=loss,
            loss_bound=bound,
            mean_tokens=result.mean_tokens or 0.0,
            mean_bits=result.mean_bits or safe,
            passed=(max(loss, bound) if self._strict else loss) <= self._max_loss,
        )
