"""`telemath calibrate` on the real loop, with a backend whose accuracy at each width is known."""

import json
import re

import pytest
from typer.testing import CliRunner

from telemath.calibrate import Calibration, calibrate, search
from telemath.calibrate.search import EXITS, NO_PROBES
from telemath.cli import app
from telemath.dspy import local_lm
from telemath.engine.chat import Settings, registry
from telemath.engine.chat.model import Model
from telemath.errors import InputError
from telemath.evaluation.paired import Paired
from telemath.langchain import ChatTSAR
from tests.chat.scripted import OPENS_THINKING, PLAIN, ScriptedBackend, save_tokenizer
from tests.tsar.scripted import card

PROBLEMS = 4
PONDER = "We compute the sum." + " So the answer is near, as we can all see by now." * 11


class Student(ScriptedBackend):
    """Asked "Say 2.", it answers 2, if 2 is below `knows` at the width of the pass."""

    widths = (3, 4, 6, 8)
    card = card(w3=0.5, w4=0.05, w6=0.01, w8=0.001)

    def forward(self, runs):
        results, passes = [], self.passes
        for run in runs:
            text = self.tokenizer.decode([*run.cache, *run.tokens])
            asked = re.findall(r"Say (\d)\.", text)
            number = int(asked[-1]) if asked else 0
            self.says(*self.scripts(number if number < self.knows[run.widths[-1]] else 9, text))
            results += super().forward([run])
        self.passes = passes + 1
        return results

    def scripts(self, answer, text):
        return [f"Then: it is plain\nAnswer: \\boxed{{{answer}}}"]


class Thinker(Student):
    """Knows the answer from its second thought on, and thinks on for three more."""

    def scripts(self, answer, text):
        so_far = text.rpartition("assistant\n")[2]
        answer = answer if so_far.count("Wait") > 1 else 9
        if "</think>" in so_far:
            return [f"{so_far.partition('</think>')[0]}</think>\n\nAnswer: \\boxed{{{answer}}}"]
        if "**Final Answer**" in so_far:
            return [f"{so_far.partition('**Final')[0]}**Final Answer**\n\\boxed{{{answer}}}"]
        return ["<think>\n" + "\n\nWait, ".join(f"{index}: {PONDER}" for index in range(5)) + "\n</think>"]


@pytest.fixture(scope="module")
def student(tmp_path_factory):
    folder = tmp_path_factory.mktemp("student")
    model = Model.start(Student(folder, save_tokenizer(folder, PLAIN)))
    yield model
    model.runner.close()


@pytest.fixture
def fit(student, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(registry._by_name, "student", student)
    (tmp_path / "problems.csv").write_text("question,answer\n" + "".join(f"Say {n}.,{n}\n" for n in range(PROBLEMS)))

    def fit(knows, model="student", enough=1, **options):
        monkeypatch.setattr(search, "ENOUGH_PROBLEMS", enough)
        registry.load(model).runner.backend.knows = dict(zip((8, 6, 4, 3), knows, strict=True))
        return calibrate(model, "problems.csv", shots=0, **options)

    return fit


def widths(found):
    return [(trial.safe, trial.floor) for trial in found.trials]


def test_the_interval_by_hand():
    # With one pair added to each side: 6/100 fixed and 11/100 broken, so -0.05 +- 1.96 sqrt((0.17 - 0.0025) / 100).
    paired = Paired.of([False] * 5 + [True] * 93, [True] * 5 + [False] * 10 + [True] * 83)
    assert (paired, paired.gain) == (Paired(98, 5, 10), -5 / 98)
    assert paired.interval() == pytest.approx((-0.1302, 0.0302), abs=1e-4)


@pytest.mark.parametrize(
    ("max_loss", "tried", "loss"),
    [(0, [(8, 8), (8, 6), (8, 4), (6, 6)], 0), (0.25, [(8, 8), (8, 6), (8, 4), (8, 3), (6, 4), (4, 4)], 0.25)],
)
def test_the_floor_and_then_the_safe_width_fall_as_far_as_the_limit_allows(fit, max_loss, tried, loss):
    found = fit((4, 4, 3, 0), max_loss=max_loss)
    best = found.trials[found.chosen]
    assert (widths(found), best, best.loss) == (tried, found.trials[-1], loss)
    assert Student.card.narrowest(found.precision.floor_kl) == best.floor == best.mean_bits


def test_a_pass_beyond_a_failure_is_not_trusted(fit):
    found = fit((4, 2, 4, 4))
    assert (widths(found), found.chosen) == ([(8, 8), (8, 6)], 0)


def test_without_phases_there_is_one_width(fit):
    found = fit((4, 4, 4, 1), style="cot")
    assert (widths(found), found.chosen) == ([(8, 8), (6, 6), (4, 4), (3, 3)], 2)


@pytest.mark.parametrize(("options", "chosen"), [({}, (6, 4)), ({"style": "cot"}, (6, 6)), ({"max_loss": 0.5}, (3, 3))])
def test_a_few_lucky_answers_do_not_overrule_the_error_card(fit, options, chosen):
    found = fit((4, 4, 4, 4), enough=100, **options)
    assert widths(found)[found.chosen] == chosen


def test_strict_needs_more_problems_than_these(fit):
    found = fit((4, 4, 4, 4), strict=True, max_loss=0.25)
    assert (found.chosen, found.trials[1].loss) == (0, 0)
    assert found.trials[1].loss_bound == pytest.approx(1.645 * (2 / 36) ** 0.5, abs=1e-3)


def test_a_thinking_model_gets_the_boldest_exit_that_keeps_its_answers(fit, tmp_path, monkeypatch):
    (folder := tmp_path / "checkpoint").mkdir()
    model = Model.start(Thinker(folder, save_tokenizer(folder, OPENS_THINKING)))
    monkeypatch.setitem(registry._by_name, "thinker", model)
    found = fit((4, 0, 0, 0), "thinker", style="cot", limit=1)
    model.runner.close()
    assert [trial.early_exit for trial in found.trials[:5]] == [NO_PROBES, *EXITS[:4]]
    assert [trial.passed for trial in found.trials[:5]] == [True, True, True, True, False]
    assert found.early_exit == EXITS[1]
    reference, four_probes, three_probes = (trial.mean_tokens for trial in found.trials[:3])
    assert three_probes < four_probes < reference
    saved = [json.loads(path.read_text().splitlines()[1])["reply"] for path in tmp_path.glob(".telemath/evals/*")]
    assert three_probes in {reply["tokens"] + reply["probe_tokens"] for reply in saved if reply["probe_tokens"]}


def test_a_second_run_asks_nothing_again(fit, student):
    first = fit((4, 0, 0, 0))
    passes = student.runner.backend.passes
    assert (fit((4, 0, 0, 0)), student.runner.backend.passes) == (first, passes)


def test_the_command_saves_settings_that_every_host_takes(fit, tmp_path):
    found = fit((4, 4, 0, 0), enough=100)
    command = ["calibrate", "student", "--data", "problems.csv", "--shots", "0"]
    assert json.loads(CliRunner().invoke(app, [*command, "--json"]).stdout) == found.model_dump(mode="json")
    shown = CliRunner().invoke(app, command).stdout
    assert "Chose safe 6, floor 6: 25% fewer" in shown and "only 4 problems this choice is largely chance" in shown

    assert Calibration.load("tsar.json") == found
    by_file = {"precision": "tsar.json", "early_exit": tmp_path / "tsar.json"}
    assert Settings(**by_file) == Settings(**found.settings)
    assert local_lm("student", **by_file).kwargs == local_lm("student", **found.settings).kwargs
    assert ChatTSAR(model="student", **by_file).invoke("Say 1.").response_metadata["tsar"]["mean_bits"] == 6


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_loss": 2}, "0.02 for two points"),
        ({"max_loss": float("nan")}, "max_loss"),
        ({"style": "terse"}, "Unknown style"),
        ({"limit": 0}, "limit"),
        ({"out": "problems.csv"}, "must end in .json"),
        ({"out": "notes.json"}, "not replaced"),
        ({}, "0 of 4 problems right"),
    ],
)
def test_bad_input_is_named(fit, tmp_path, options, message):
    (tmp_path / "notes.json").write_text("{}")
    with pytest.raises(InputError, match=message):
        fit((0, 0, 0, 0), **options)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "cannot be read"),
        ("{", "not valid JSON"),
        ("[]", "format"),
        ('{"format": "telemath-calibration-2"}', "format"),
        ('{"format": "telemath-calibration-1", "precision": "other.json"}', "no settings under 'precision'"),
        ('{"format": "telemath-calibration-1", "precision": {"safe_kl": -1}, "early_exit": {}}', "equal to 0"),
    ],
)
def test_a_bad_file_is_named(tmp_path, content, message):
    path = tmp_path / "tsar.json"
    if content:
        path.write_text(content)
    with pytest.raises(InputError, match=message):
        Settings(precision=path)
    with pytest.raises(InputError, match=message):
        Calibration.load(path)
