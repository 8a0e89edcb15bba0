"""What a recipe's TOML file holds."""

import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, ValidationError, model_validator

from telemath.engine.chat import Settings
from telemath.entropy import SemanticEntropy
from telemath.errors import InputError, first_problem
from telemath.evaluation.models import LOCAL_SETTINGS
from telemath.finetune import MODES

_RUNNING = ("style", "shots", "samples", "concurrency", "latency")
# A recipe may come from a stranger, so it cannot say where calls and keys go, or where files are written.
_SETTINGS = {*Settings.model_fields, *LOCAL_SETTINGS, *_RUNNING, "reasoning_effort"}
_TRAINING = {"data", "teacher", "limit", "epochs", "learning_rate", "batch_size", "lora", "device"}


class Arm(BaseModel):
    """Any other key is a setting for `evaluate`."""

    model_config = ConfigDict(frozen=True, extra="allow")

    against: str | None = None
    """The arm that it is compared with. By default the first."""
    budget_of: str | None = None
    """An earlier arm, whose mean tokens are this one's budget."""
    finetune: str | None = None
    """A mode of `telemath finetune`, in which the model is trained first."""
    paper: dict[str, str] = {}
    """The paper's figure, by data set."""

    @property
    def settings(self) -> dict[str, Any]:
        return dict(self.model_extra or {})


class Recipe(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    title: str
    note: str = ""
    data: dict[str, NonNegativeInt | Literal["all"]]
    """How many problems to take of each data set."""
    arms: dict[str, Arm] = Field(min_length=1)
    settings: dict[str, Any] = {}
    """For every arm."""
    local: dict[str, Any] = {}
    """For every arm, unless the model is hosted."""
    finetune: dict[str, Any] = {}
    show: tuple[Literal["seconds", "syntax", "levels", "phases"], ...] = ("seconds",)
    embedding_model: str = SemanticEntropy.embedding_model
    """For the distance between samples."""

    @classmethod
    def read(cls, path: str | Path, changes: Iterable[str] = ()) -> Self:
        """Each change is a line of TOML, such as `data.gsm8k = 1319`."""
        try:
            text = Path(path).expanduser().read_text(encoding="utf-8-sig")
        except UnicodeDecodeError:
            raise InputError(f"{path} is not UTF-8 text") from None
        fields = _toml(text, str(path))
        for change in changes:
            fields = _merged(fields, _toml(change, f"The change {change!r}"))
        try:
            return cls.model_validate(fields)
        except ValidationError as error:
            raise InputError(f"{path}: {first_problem(error)}") from None

    def only(self, names: Iterable[str]) -> Self:
        """With just these arms, and those whose budgets they take."""
        kept = set(names)
        if unknown := kept - self.arms.keys():
            raise InputError(f"There is no arm {min(unknown)!r}. The arms are: {', '.join(map(repr, self.arms))}.")
        for name, arm in reversed(self.arms.items()):
            kept |= {arm.budget_of} if name in kept and arm.budget_of else set()
        first = next(iter(self.arms))
        arms = {name: arm.model_copy(update={"against": arm.against or first}) for name, arm in self.arms.items()}
        return self.model_copy(update={"arms": {name: arm for name, arm in arms.items() if name in kept}})

    @model_validator(mode="after")
    def _names_are_known(self) -> Self:
        given = {*self.settings, *self.local, *(key for arm in self.arms.values() for key in arm.settings)}
        if unknown := (given - _SETTINGS) | (self.finetune.keys() - _TRAINING):
            raise ValueError(f"a recipe has no setting {min(unknown)!r}")
        for index, (name, arm) in enumerate(self.arms.items()):
            if arm.against not in (None, *self.arms) or arm.budget_of not in (None, *list(self.arms)[:index]):
                raise ValueError(f"in the arm {name!r}, `against` must name an arm, and `budget_of` an earlier one")
            if arm.finetune not in (None, *MODES):
                raise ValueError(f"in the arm {name!r}, `finetune` must be one of {', '.join(MODES)}")
        return self


def _toml(text: str, name: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{name} is not valid TOML: {error}") from None


def _merged(old: Mapping[str, Any], new: Mapping[str, Any]) -> dict[str, Any]:
    nested = {key for key in old.keys() & new.keys() if isinstance(old[key], dict) and isinstance(new[key], dict)}
    return {**old, **new, **{key: _merged(old[key], new[key]) for key in nested}}
