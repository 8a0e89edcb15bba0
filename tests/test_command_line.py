"""What the installed command does with mistakes and with a full disk, and what it reaches for."""

import json
import resource
import subprocess
import sys

import pytest

from tests.hosts.conftest import server
from tests.hosts.replies import RIGHT

__all__ = ["server"]

_WATCHED = """
import sys
def watch(event, arguments):
    if event == "socket.getaddrinfo" and arguments[0] != "127.0.0.1":
        print("looked up", arguments[0], file=sys.stderr)
        raise OSError("only loopback is allowed")
sys.addaudithook(watch)
"""


def telemath(*arguments, before="", largest_file=None, **options):
    """A limit on the size of files makes writes fail as a full disk does."""
    limit = largest_file and (lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (largest_file, largest_file)))
    command = [sys.executable, "-B", "-c", f"{before}\nfrom telemath.cli import main\nmain()", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, preexec_fn=limit, **options)


@pytest.fixture
def evaluation(server, tmp_path):
    server.script(RIGHT)
    (data := tmp_path / "data.csv").write_text("question,answer\n" + "".join(f"q{k},48\n" for k in range(40)))
    return ["eval", "--data", data, "--model", "test", "--api-base", server.url, "--out", tmp_path, "--json"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["slove"], "No such command"),
        (["solve"], "Missing argument"),
        (["eval", "--model", "m", "--limit", "many"], "--limit"),
        (["eval", "--model", "m"], "Give --data"),
        (["validate", "no\x1b[2J\nfile"], "No such file"),
    ],
)
def test_a_mistake_gives_one_line(arguments, cause):
    outcome = telemath(*arguments)
    [line] = outcome.stderr.splitlines()
    assert (outcome.returncode, outcome.stdout) == (2, "")
    assert line.startswith("telemath: ") and cause in line and line.isprintable()


@pytest.mark.parametrize("arguments", [[], ["--help"], ["validate"]])
def test_light_commands_import_no_heavy_library(arguments):
    blocked = 'import sys; sys.modules.update(dict.fromkeys(["numpy", "dspy", "sympy", "rich"]))'
    outcome = telemath(*arguments, before=blocked, input=RIGHT)
    assert (outcome.returncode, outcome.stderr) == (0, "")
    assert "valid" in outcome.stdout


@pytest.mark.parametrize("arguments", [["bench"], ["solve", "1?"], ["quantize", "m", "--out", "o"]])
def test_a_missing_extra_is_named(arguments):
    outcome = telemath(*arguments, before='import sys; sys.modules.update(dict.fromkeys(["numba", "safetensors"]))')
    [line] = outcome.stderr.splitlines()
    assert line.endswith('pip install ".[local]"')


def test_an_eval_reaches_only_the_named_server(evaluation, monkeypatch):
    monkeypatch.delenv("LITELLM_LOCAL_MODEL_COST_MAP")
    outcome = telemath(*evaluation, before=_WATCHED)
    assert (json.loads(outcome.stdout)["n"], "looked up" in outcome.stderr) == (40, False)


def test_an_eval_that_fills_the_disk_keeps_what_it_saved(evaluation, tmp_path):
    stopped = telemath(*evaluation, largest_file=8000)
    [saved] = tmp_path.glob("*.jsonl")
    assert (stopped.returncode, "Traceback" in stopped.stderr) == (2, False)
    assert stopped.stderr.endswith(f"File too large: '{saved}'\n")
    whole = saved.read_text().count("}}\n") - 1
    figures = json.loads(telemath(*evaluation).stdout)
    assert (figures["n"], figures["accuracy"], figures["reused"]) == (40, 1, whole)
    assert 0 < whole < 40


def test_a_conversion_that_fills_the_disk_goes_on_afterwards(tiny_model, tiny_checkpoint, model_cache):
    from telemath import backends

    stopped = telemath("solve", "1 + 1?", "--model", tiny_model, largest_file=100_000)
    assert (stopped.returncode, "Traceback" in stopped.stderr) == (2, False)
    assert f"File too large: '{model_cache}" in stopped.stderr
    assert not list(model_cache.rglob("*.tmp"))
    assert (backends.locate(tiny_model) / "telemath.json").read_text() == (
        tiny_checkpoint / "telemath.json"
    ).read_text()
