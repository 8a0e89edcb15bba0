"""Recipes against a server on loopback, with figures that can be worked out by hand."""

import json
import re

import pytest
from typer.testing import CliRunner

from telemath.cli import app
from telemath.errors import InputError
from telemath.lang.styles import rules
from telemath.recipes import Recipe, run_recipe
from tests.hosts.server import Refusal

RECIPE = """
title = "Long <b>against</b> $short_$"
data = { "problems.csv" = 20 }
local = { precision = 4 }
show = ["seconds", "levels", "syntax"]

[arms]
long = { style = "cot" }
"short | $x_$" = { paper."problems.csv" = "half" }
"""
SHORT = "short | $x_$"


def _respond(turns):
    """In 8 words, CoT gets problems 0 to 9 right. In 4, TeleMathLang gets 1 to 17."""
    k, is_long = int(turns[-1]["content"]), rules("cot") in turns[0]["content"]
    if is_long:
        return f"It is worked out like so.\nAnswer: {k if k < 10 else -1}"
    return f"Then: done\nAnswer: {k if 1 <= k < 18 else -1}"


@pytest.fixture
def run(server, tmp_path):
    server.respond = _respond
    rows = "".join(f"{k},{k},Level {1 + k // 10}\n" for k in range(30))
    (tmp_path / "problems.csv").write_text(f"question,answer,level\n{rows}")
    (tmp_path / "recipe.toml").write_text(RECIPE)

    def run(*changes, **options):
        recipe = Recipe.read(tmp_path / "recipe.toml", changes)
        return run_recipe(recipe, "test", api_base=server.url, data_dir=tmp_path, out=tmp_path / "runs", **options)

    return run


@pytest.fixture
def command(run, server, tmp_path):
    place = ["--model", "test", "--api-base", server.url, "--data-dir", tmp_path, "--out", tmp_path / "runs"]
    return lambda *more: CliRunner().invoke(app, ["eval", *map(str, [*place, *more])], catch_exceptions=False)


def test_arms_are_compared_problem_by_problem(run):
    long, short = run().summary()["results"]["problems.csv"].values()
    assert (long["accuracy"], short["accuracy"], short["gain"], short["against"]) == (0.5, 0.85, 0.35, "long")
    assert short["p"] == pytest.approx(2 * (1 + 9) / 2**9)  # 8 won and 1 lost
    assert (short["fewer_tokens"], short["fewer_tokens_interval"]) == (0.5, [0.5, 0.5])
    assert (long["syntax"], short["syntax"]) == ({"valid": 0, "prose": 20}, {"valid": 20, "prose": 0})
    assert short["levels"] == {
        "1": {"n": 10, "right": 9, "mean_tokens": 4},
        "2": {"n": 10, "right": 8, "mean_tokens": 4},
    }
    assert "gain" not in long and "efficiency" not in short


def test_a_failed_call_leaves_its_problem_out_of_the_pairs(run, server):
    server.respond = lambda turns: Refusal() if "done" in (text := _respond(turns)) and "-1" in text else text
    short = run().summary()["results"]["problems.csv"][SHORT]
    assert (short["n"], short["failed"], short["gain"]) == (17, 3, 8 / 17)


def test_a_report_is_saved_with_its_text_kept_as_text(run, tmp_path):
    table, figures, picture = run().save(tmp_path / "new/v1.5")
    lines = table.read_text().splitlines()
    assert (table.name, lines[0]) == ("v1.5.md", r"# Long \<b\>against\</b\> \$short\_\$")
    header, _, *rows = [re.split(r" \| ", line) for line in lines if line.startswith("|")][:4]
    cells = dict(zip(header, rows[1], strict=True))
    assert (cells["Right"], cells["p"], cells["Paper |"]) == ("85.0% (64.0% to 94.8%)", "0.039", "half |")
    assert json.loads(figures.read_text())["results"]["problems.csv"]["long"]["n"] == 20
    assert picture.read_bytes().startswith(b"\x89PNG")


def test_a_budget_is_another_arms_mean(run, server):
    run(f'arms.capped = {{ style = "cot", shots = 0, budget_of = "{SHORT}" }}')
    assert {server.requests[-1].get(key) for key in ("max_tokens", "max_completion_tokens")} == {4, None}


def test_starting_afresh_keeps_the_replies_of_every_data_set(run, server, tmp_path):
    (tmp_path / "more.csv").write_text("question,answer\n77,77\n")
    run('data."more.csv" = "all"', fresh=True, limit=2)
    run('data."more.csv" = "all"', limit=2)
    assert len(server.requests) == 2 * 3


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("settings.api_base = 'http://elsewhere'", "no setting 'api_base'"),
        ("arms.long.out = '/'", "no setting 'out'"),
        ("arms.long.against = 'none'", "must name an arm"),
        ("arms.long.budget_of = 'long'", "an earlier one"),
        ("arms.last.style = 'terse'", "The arm 'last': Unknown style"),
        ("arms.last.top_p = 7", "The arm 'last': Invalid top_p"),
        ("arms.last.precision = 4", "needs a local model"),
        ("arms.last.finetune = 'cot'", "needs a local model"),
        ("data.lost = 5", "does not exist"),
        ("data.'problems.csv' = 0", "no problems"),
        ("titel = 'a'", "titel"),
        ("title", "not valid TOML"),
    ],
)
def test_a_mistake_is_refused_before_any_call(run, server, change, message):
    with pytest.raises(InputError, match=message):
        run(change)
    assert server.requests == []


def test_the_command_compares_styles_or_runs_part_of_a_recipe(command, tmp_path):
    styles = command("--data", "problems.csv", "--style", "cot", "--style", "telemathlang", "--limit", 20)
    assert "| telemathlang | 20 | 85.0%" in styles.stdout
    part = ["--recipe", tmp_path / "recipe.toml", "--arm", SHORT, "--set", "data.'problems.csv' = 4"]
    figures = json.loads(command(*part, "--json", "--report", tmp_path / "part").stdout)["results"]["problems.csv"]
    assert {name: (each["n"], each["against"]) for name, each in figures.items()} == {SHORT: (4, None)}
    assert (tmp_path / "part.png").exists()
