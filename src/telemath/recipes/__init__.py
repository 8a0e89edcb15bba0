"""Comparisons of several arms on several data sets, with their tables and plots."""

from telemath.recipes.recipe import Arm, Recipe
from telemath.recipes.report import Report
from telemath.recipes.run import run_recipe

__all__ = ["Arm", "Recipe", "Report", "run_recipe"]
