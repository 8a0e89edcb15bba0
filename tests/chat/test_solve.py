import json
import sys

import pytest
from rich.text import Text

from telemath.cli import main
from tests.conftest import SMALL_MODEL

TRACE = "Given: 14 trays of 12\nThen: rolls = 14 * 12 = 168\nAnswer: \\boxed{168}"


@pytest.fixture
def solve(monkeypatch, capsys):
    def run(*arguments, question="How many?", model="scripted"):
        monkeypatch.setattr(sys, "argv", ["telemath", "solve", question, "--model", model, "--shots", "1", *arguments])
        with pytest.raises(SystemExit) as exit:
            main()
        return exit.value.code, *capsys.readouterr()

    return run


@pytest.mark.parametrize("terminal", [False, True])
def test_each_line_shows_its_phase_and_bits(scripted, solve, monkeypatch, terminal):
    monkeypatch.setenv("TTY_COMPATIBLE", str(int(terminal)))
    scripted(TRACE)
    code, out, _ = solve("--precision", "4")
    lines = [" ".join(line.split()) for line in Text.from_ansi(out).plain.splitlines()]
    expected = [f"{phase} 4 bits {text}" for phase, text in zip(["PD", "SC", "CF"], TRACE.splitlines(), strict=True)]
    assert code == 0 and set(expected) <= set(lines) and lines[-1] == "168"
    assert terminal or lines[:3] == expected


def test_json_from_the_small_model(solve):
    code, out, _ = solve("--json", "--max-tokens", "80", question="What is 6 * 7?", model=SMALL_MODEL)
    result = json.loads(out)
    assert code == 0 and result["reasoning"].endswith(f"\\boxed{{{result['answer']}}}")
    assert result["tsar"]["thoughts"][-1]["phase"] == "CF"


def test_what_the_model_writes_cannot_steer_the_terminal(scripted, solve):
    scripted("Given: [red]\x1b[2J\nAnswer: \\boxed{\x1b[31m1}")
    code, out, _ = solve("--no-checked")
    assert code == 0 and "\x1b" not in out and "[red]\\x1b[2J" in out


@pytest.mark.parametrize("output", [[], ["--json"]])
@pytest.mark.parametrize(
    ("script", "arguments", "cause"),
    [
        ("", [], "No answer: the reply states none"),
        ("Then: 2 + 2 = 4", [], "No answer: the reply states none"),
        ("Answer: \\boxed{123456789}", ["--max-tokens", "9"], "No answer: the reply was cut off"),
        (TRACE, ["--precision", "fast"], "precision 'fast'"),
    ],
)
def test_no_answer_and_bad_input_are_one_line_errors(scripted, solve, script, arguments, cause, output):
    scripted(script)
    code, out, err = solve("--no-checked", *arguments, *output)
    assert code == 2 and cause in err and err.count("\n") == 1 and not (output and out)
