import json
import subprocess
import sys

from telemath.lang.reply import MAX_CHARACTERS

GOOD = "Then: 6 × 8 = 48\nAnswer: 48\n"


def run(*arguments, stdin=""):
    command = [sys.executable, "-c", "from telemath.cli import main; main()", "validate", *map(str, arguments)]
    return subprocess.run(command, input=stdin, capture_output=True, encoding="utf-8")


def test_standard_input():
    result = run(stdin=GOOD)
    assert (result.returncode, result.stdout) == (0, "<stdin>: valid syntax, 0 problems, answer 48\n")


def test_an_answer_that_the_terminal_cannot_encode(monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    assert run(stdin="Answer: 2π").stdout.endswith("answer 2\\u03c0\n")


def test_json_has_a_line_for_each_file(tmp_path):
    (tmp_path / "windows.txt").write_text(GOOD, "utf-8-sig", newline="\r\n")
    result = run(tmp_path / "windows.txt", "-", "--json", stdin="Then: 6 * 8 = 46\nAnswer: 46")
    good, bad = map(json.loads, result.stdout.splitlines())
    assert result.returncode == 1
    assert (good["valid"], good["answer"], good["problems"]) == (True, "48", [])
    assert good["steps"][0] == {"line": 1, "keyword": "Then", "text": "6 × 8 = 48"}
    assert (bad["file"], bad["problems"][0]["code"]) == ("<stdin>", "arithmetic")


def test_unreadable_files_are_named_and_the_rest_are_checked(tmp_path):
    (tmp_path / "wide").write_text(GOOD, "utf-16")
    (tmp_path / "long").write_text("a" * (MAX_CHARACTERS + 1))
    result = run(tmp_path / "wide", tmp_path / "long", tmp_path / "absent", "-", stdin=GOOD)
    wide, long, absent = result.stderr.splitlines()
    assert result.returncode == 2
    assert "wide: This is not UTF-8" in wide
    assert "long: The text is longer" in long
    assert "absent: No such file" in absent
    assert "answer 48" in result.stdout


def test_escape_codes_do_not_reach_the_terminal():
    assert run(stdin="Answer: \x1b[2J[bold]hi").stdout.endswith("answer \\x1b[2J[bold]hi\n")
