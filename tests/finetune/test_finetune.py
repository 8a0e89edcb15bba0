"""Real TRL training, of a tiny random model."""

import json

import dspy
import pytest
from safetensors.torch import load_file
from typer.testing import CliRunner

from telemath.cli import app
from telemath.dspy import TeleMathLangSolve, local_lm
from telemath.engine.chat.template import Template
from telemath.errors import InputError, NoAnswerError, TelemathError
from telemath.evaluation import evaluate, read_problems
from telemath.finetune import EXAMPLES, finetune, training
from telemath.finetune.examples import converted
from telemath.langchain import ChatTSAR, telemathlang_chain
from telemath.quant.texts import load_tokenizer
from tests.hosts.replies import MISCALCULATED, RIGHT

pytestmark = pytest.mark.usefixtures("model_cache")
ROWS = [
    ("Pens?", "There are 12*4 = <<12*4=48>>48 pens in the boxes.\n#### 48"),
    ("Cost?", "Let c be the cost.\nHe pays $<<(5+1)*8=48>>48.00.\nThat is all.\n#### 48"),
    ("Wrong?", "It is <<6*8=42>>42.\n#### 42"),
]


@pytest.fixture
def data(tmp_path):
    path = tmp_path / "train.jsonl"
    path.write_text("".join(json.dumps({"question": question, "answer": answer}) + "\n" for question, answer in ROWS))
    return path


def weights(folder):
    return load_file(folder / "model.safetensors")["model.layers.0.mlp.up_proj.weight"]


def test_worked_solutions_are_converted_and_false_ones_dropped(data):
    assert [each.solution for each in converted(read_problems(data), ["cot", "telemathlang"])] == [
        "There are 12*4 = 48 pens in the boxes.\nAnswer: \\boxed{48}",
        "Then: 12 * 4 = 48 pens in the boxes\nAnswer: \\boxed{48}",
        "Let c be the cost.\nHe pays $48.00.\nThat is all.\nAnswer: \\boxed{48}",
        "Let: c be the cost.\nThen: (5 + 1) * 8 = 48\nSo: That is all.\nAnswer: \\boxed{48}",
    ]


def test_the_loss_covers_the_solution_alone(data, tiny_model, tmp_path):
    tokenizer, examples = load_tokenizer(tiny_model), converted(read_problems(data, 1), ["telemathlang"])
    settings = {"epochs": 1, "learning_rate": 1e-3, "batch_size": 1, "lora": False}
    trainer = training.trainer(tiny_model, tokenizer, examples, tmp_path, "cpu", settings)
    (labels,) = next(iter(trainer.get_train_dataloader()))["labels"]
    assert tokenizer.decode(labels[labels >= 0]) == f"{examples[0].solution}</s>"


def test_every_entry_point_prompts_the_result_as_it_was_trained(data, tiny_model, tmp_path, monkeypatch):
    out, turns, prompt = tmp_path / "tuned", [], Template.prompt
    arguments = ["finetune", str(tiny_model), "--data", str(data), "--out", str(out), "--epochs", "1", "--json"]
    assert json.loads(CliRunner().invoke(app, arguments).stdout)["examples"] == {"cot": 2, "telemathlang": 2}
    assert not weights(out).equal(weights(tiny_model))

    monkeypatch.setattr(Template, "prompt", lambda self, asked: turns.append(asked.messages) or prompt(self, asked))
    CliRunner().invoke(app, ["solve", "Pens?", "--model", str(out), "--max-tokens", "1"])
    evaluate(data, str(out), limit=1, max_tokens=1, out=tmp_path / "evals")
    with pytest.raises(NoAnswerError):
        telemathlang_chain(ChatTSAR(model=out, max_tokens=1), repair=False).invoke("Pens?")
    with pytest.raises(NoAnswerError), dspy.context(lm=local_lm(out, max_tokens=1, cache=False)):
        TeleMathLangSolve(repair=False)(question="Pens?")
    system = json.loads((out / "config.json").read_text())["telemath"]["system_prompts"]["telemathlang"]
    assert [[turn.content for turn in each] for each in turns if each[-1].content != "?"] == [[system, "Pens?"]] * 4


@pytest.mark.parametrize("lora", [False, True])
def test_an_interrupted_run_goes_on_to_the_same_weights(data, tiny_model, tmp_path, monkeypatch, lora):
    def run(name):
        return finetune(tiny_model, data, tmp_path / name, epochs=1, batch_size=1, lora=lora).folder

    def step(*arguments, **options):
        steps.append(None)
        if len(steps) == 3:
            raise KeyboardInterrupt
        return original(*arguments, **options)

    monkeypatch.setattr(training, "_SAVE_STEPS", 2)
    whole, steps, original = run("whole"), [], training.SFTTrainer.training_step
    monkeypatch.setattr(training.SFTTrainer, "training_step", step)
    with pytest.raises(KeyboardInterrupt):
        run("cut")
    with pytest.raises(TelemathError, match="unfinished"):
        ChatTSAR(model=tmp_path / "cut").invoke("?")
    assert weights(run("cut")).equal(weights(whole))
    assert not weights(whole).equal(weights(tiny_model))
    assert len(steps) == 5


def test_a_teachers_solutions_are_kept_only_if_right_and_valid(data, tiny_model, tmp_path, server):
    replies = {"Pens?": RIGHT, "Cost?": MISCALCULATED.replace("{46}", "{48}"), "Wrong?": RIGHT}
    server.respond = lambda messages: replies[messages[-1]["content"]]
    options = {"mode": "telemathlang", "teacher": "test", "api_base": server.url, "epochs": 1}
    folder = finetune(tiny_model, data, tmp_path / "tuned", **options).folder
    assert list(map(json.loads, (folder / EXAMPLES).read_text().splitlines())) == [
        {"question": "Pens?", "style": "telemathlang", "solution": RIGHT, "labels": "model-labelled by test"}
    ]


def test_bad_input_is_refused_before_anything_is_written(data, tiny_model, tiny_checkpoint, tmp_path):
    (bare := tmp_path / "bare.csv").write_text("question,answer\nPens?,48\n")
    for model, file, options, cause in [
        (tiny_model, bare, {}, "Name a teacher"),
        (tiny_model, data, {"mode": "terse"}, "Unknown mode"),
        (tiny_model, data, {"epochs": 0}, "epochs must"),
        (tiny_model, data, {"epoch": 1}, "Unknown option epoch"),
        (tiny_checkpoint, data, {}, "already quantized"),
    ]:
        with pytest.raises(InputError, match=cause):
            finetune(model, file, tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()
