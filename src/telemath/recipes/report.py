"""What a recipe found."""

import json
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any

from telemath.errors import naming_file
from telemath.evaluation import Result
from telemath.recipes.figures import Figures, figures_of
from telemath.recipes.markdown import markdown
from telemath.recipes.plot import plot
from telemath.recipes.recipe import Recipe


@dataclass(frozen=True)
class Report:
    recipe: Recipe
    model: str
    results: dict[str, dict[str, Result]]
    """By data set, then by arm."""

    def summary(self) -> dict[str, Any]:
        """The figures, ready for JSON."""
        about = {"title": self.recipe.title, "note": self.recipe.note, "model": self.model}
        return {**about, "telemath": version("telemath"), "results": self._figures}

    def markdown(self) -> str:
        return markdown(self.summary())

    def save(self, name: str | Path) -> list[Path]:
        """Writes `name` with the endings .md, .json and .png."""
        name = Path(name).expanduser()
        name = name.with_suffix("") if name.suffix in (".md", ".json", ".png") else name
        table, figures, picture = paths = [Path(f"{name}{ending}") for ending in (".md", ".json", ".png")]
        name.parent.mkdir(parents=True, exist_ok=True)
        with naming_file(name):
            table.write_text(f"{self.markdown()}\n![Accuracy against cost](<{picture.name}>)\n", encoding="utf-8")
            figures.write_text(json.dumps(self.summary(), indent=1) + "\n", encoding="utf-8")
            plot(self.summary(), picture)
        return paths

    @cached_property
    def _figures(self) -> dict[str, dict[str, Figures]]:
        return {data: {name: self._of(data, name) for name in arms} for data, arms in self.results.items()}

    def _of(self, data: str, name: str) -> Figures:
        arms, arm = self.results[data], self.recipe.arms[name]
        against = arm.against or next(iter(arms))
        reference = None if against == name else arms.get(against)
        found = figures_of(arms[name], reference, self.recipe)
        if reference is None and against != name:  # its reference was not run
            found.pop("efficiency", None)
        return {**found, "against": against if reference else None, "paper": arm.paper.get(data)}
