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


def test_a_pipe_gets_long_lines_whole(scripted, solve):
    line = "Given: " + " ".join(f"box {index} is full," for index in range(12))
    scripted(f"{line}\nAnswer: \\boxed{{1}}")
    assert solve()[1].splitlines()[0].endswith(line)


def test_json_from_the_small_model(solve):
    code, out, _ = solve("--json", "--max-tokens", "80", question="What is 6 * 7?", model=SMALL_MODEL)
    result = json.loads(out)
    assert code == 0 and result["reasoning"].endswith(f"\\boxed{{{result['answer']}}}")
    assert result["tsar"]["thoughts"][-1]["phase"] == "CF"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_question_on_standard_input(scripted, solve, monkeypatch, tmp_path, encoding):
    backend = scripted(TRACE).runner.backend
    (tmp_path / "question").write_bytes("It costs 5 €.\r\nHow much?\r\n".encode(encoding))
    with (tmp_path / "question").open() as file:
        monkeypatch.setattr(sys, "stdin", file)
        code, _, err = solve(question="-")
    if encoding.startswith("utf-8"):
        assert code == 0 and "user\nIt costs 5 €.\nHow much?<|im_end|>" in backend.tokenizer.decode(backend.last_seen)
    else:
        assert code == 2 and "not UTF-8" in err


@pytest.mark.parametrize(
    ("files", "cause"), [({}, "has no config.json"), ({"telemath.json": "{"}, "is damaged")], ids=["unknown", "damaged"]
)
def test_a_bad_model_is_a_one_line_error(solve, tmp_path, files, cause):
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    code, out, err = solve(model=str(tmp_path))
    assert code == 2 and not out and cause in err and err.count("\n") == 1


def test_a_question_longer_than_the_context_is_a_one_line_error(scripted, solve):
    scripted()
    code, _, err = solve(question="word " * 3000)
    assert code == 2 and "context holds 2048" in err and err.count("\n") == 1


def test_what_the_model_writes_cannot_steer_the_terminal(scripted, solve):
    scripted("Given: [red]\x1b[2J\nAnswer: \\boxed{\x1b[31m1}")
    code, out, _ = solve("--no-checked")
    assert code == 0 and "\x1b" not in out and "[red]\\x1b[2J" in out


@pytest.mark.parametrize("output", [[], ["--json"]])
@pytest.mark.parametrize(
    ("script", "arguments", "cause"),
    [
        ("", [], "No answer: the reply states none"),
        ("Then: I cannot tell", [], "No answer: the reply states none"),
        ("Answer: \\boxed{123456789}", ["--max-tokens", "9"], "No answer: the reply was cut off"),
        (TRACE, ["--precision", "fast"], "precision 'fast'"),
    ],
)
def test_no_answer_and_bad_input_are_one_line_errors(scripted, solve, script, arguments, cause, output):
    scripted(script)
    code, out, err = solve("--no-checked", *arguments, *output)
    assert code == 2 and cause in err and err.count("\n") == 1 and not (output and out)
