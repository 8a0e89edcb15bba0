"""Every recipe in evals/, on the real engine with a tiny random model."""

import json
import shutil
from pathlib import Path

import pytest

from telemath.evaluation import evaluate
from telemath.recipes import Recipe, run_recipe
from tests.conftest import SMALL_MODEL, private_cache
from tests.quant.tiny import save_model

RECIPES = sorted(Path(__file__).parents[2].glob("evals/*/*.toml"))
SMALL = ["settings.max_tokens = 4", "finetune.limit = 2", "embedding_model = 'sentence-transformers/all-MiniLM-L6-v2'"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("recipes")
    save_model(folder / "model", max_position_embeddings=8192)
    rows = [{"question": f"{k} + 1?", "answer": f"<<{k}+1={k + 1}>>{k + 1}\n#### {k + 1}", "level": k} for k in (1, 2)]
    for name in ("problems", "problems-train"):
        (folder / name).write_text(json.dumps(rows))
    with private_cache(tmp_path_factory.mktemp("cache")):
        yield folder


@pytest.mark.parametrize("path", RECIPES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_shipped_recipe_runs(path, folder):
    recipe = Recipe.read(path, SMALL)
    assert {data for arm in recipe.arms.values() for data in arm.paper} <= recipe.data.keys()
    recipe = recipe.model_copy(update={"data": {"problems": 2}})
    report = run_recipe(recipe, str(folder / "model"), data_dir=folder, out=folder / "runs")
    figures = report.summary()["results"]["problems"]
    assert {name: each["n"] for name, each in figures.items()} == dict.fromkeys(recipe.arms, 2)
    assert all(each["efficiency"] > 0 for each in figures.values())
    assert all(path.stat().st_size for path in report.save(folder / "report"))


def test_table_6_takes_the_papers_settings_and_trains_each_model_once(folder, tmp_path, monkeypatch):
    calls = []

    def finetune(model, data, out, **options):
        calls.append((data.name, options))
        shutil.copytree(model, out)

    monkeypatch.setattr("telemath.recipes.run.finetune", finetune)
    paper = {"limit": 1000, "learning_rate": 5e-5, "batch_size": 8, "teacher": "anthropic/claude"}
    changes = [f"finetune.{name} = {value!r}" for name, value in {**paper, "epochs": 10}.items()]
    [path] = [path for path in RECIPES if path.stem == "table6"]
    recipe = Recipe.read(path, [*SMALL, *changes, "data = { gsm8k = 0, problems = 'all' }"])
    run_recipe(recipe, str(folder / "model"), data_dir=folder, out=tmp_path)
    modes = {"cot": 10, "telemathlang": 10, "conditional": 5}
    assert calls == [("problems-train", {**paper, "mode": mode, "epochs": epochs}) for mode, epochs in modes.items()]


def test_a_model_that_is_shown_how_thinks_aloud_and_its_phases_are_counted(tmp_path):
    (data := tmp_path / "buns.csv").write_text("question,answer\nA tray holds 24 buns. How many are on 3 trays?,72")
    settings = {"precision": 8, "early_exit": {"kind": "s1", "budget": 12}, "max_tokens": 24}
    reply = evaluate(data, SMALL_MODEL, "think", out=tmp_path, **settings).replies[0]
    tokens, bits = map(sum, zip(*reply.phases.values(), strict=True))
    assert (reply.exit, bits) == ("budget", 8 * tokens)
    assert 6 <= tokens <= 16
