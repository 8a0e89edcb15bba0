"""`evaluate` and `telemath eval` against a server on loopback."""

import json
import subprocess
import sys
import threading
import time
from functools import partial

import pytest
from typer.testing import CliRunner

from telemath.cli import app
from telemath.errors import InputError, ModelError
from telemath.evaluation import calls, evaluate
from telemath.evaluation.models import is_hosted
from telemath.lang import styles
from tests.hosts.server import CutOff, Refusal


def _echo(turns):
    """Problem k is "k", and so is its answer."""
    return f"Answer: \\boxed{{{turns[-1]['content']}}}"


def _asked(server):
    return sorted(int(turns[-1]["content"]) for turns in server.prompts)


@pytest.fixture
def data(tmp_path):
    path = tmp_path / "problems.csv"
    path.write_text("question,answer\n" + "".join(f"{k},#### {k}\n" for k in range(100)))
    return path


@pytest.fixture
def measure(server, data, tmp_path):
    server.respond = _echo
    return partial(evaluate, data=data, model="test", api_base=server.url, out=tmp_path / "runs", limit=10)


@pytest.fixture
def arguments(server, data, tmp_path):
    server.respond = _echo
    return ["eval", "--data", str(data), "--model", "test", "--api-base", server.url, "--out", str(tmp_path / "runs")]


def test_each_kind_of_outcome_is_counted_apart(server, measure):
    odd = {"0": Refusal(), "1": CutOff("Answer: \\boxed{1}"), "2": "Answer: 77", "3": "Then: 1 + 2 = 3"}
    server.respond = lambda turns: odd.get(turns[-1]["content"]) or _echo(turns)
    result = measure(style="cot", shots=8, limit=11)
    assert [row.outcome for row in result.rows] == ["failed", "cut_off", "wrong", "no_answer", *["right"] * 7]
    assert (result.n, result.accuracy, result.mean_tokens, result.mean_bits) == (10, 0.7, 2.4, None)
    assert result.interval == pytest.approx((0.3968, 0.8922), abs=1e-4)
    assert styles.messages("5", "cot", 8) in server.prompts
    assert server.requests[0]["temperature"] == 0


@pytest.mark.parametrize(("reply", "outcome"), [("B", "right"), (r"\text{dark blue}", "right"), ("red", "wrong")])
def test_an_option_may_be_named_by_its_words(server, measure, data, reply, outcome):
    data.write_text("question,A,B,answer\nSky?,red,Dark blue.,B\n")
    server.script(f"Answer: \\boxed{{{reply}}}")
    assert measure().rows[0].outcome == outcome


def test_further_samples_are_kept_beside_the_graded_one(server, measure):
    measure(limit=2, temperature=1)
    server.requests.clear()
    result = measure(limit=2, temperature=1, samples=3)
    assert (_asked(server), result.n, [len(row.others) for row in result.rows]) == ([0, 0, 1, 1], 2, [2, 2])


def test_calls_in_flight_share_the_time(monkeypatch):
    monkeypatch.setattr(calls, "perf_counter", iter([10, 11, 15, 18]).__next__)
    clock = calls._Clock()
    first_in, second_in, first_out, second_out = map(clock.read, [1, 1, -1, -1])
    assert (first_out - first_in, second_out - second_in) == (1 + 2, 2 + 3)


def test_replies_that_the_first_release_saved_are_reused(server, measure):
    path = measure(limit=1).path
    reply = (
        '{"text": "Answer: 1", "cut_off": false, "tokens": 2, "prompt_tokens": 9, "mean_bits": null, "probe_tokens": 0}'
    )
    with path.open("a") as file:
        file.write(f'{{"format": 1, "question": "1", "repeat": 0, "reply": {reply}}}\n')
    result = measure(limit=2)
    assert (result.reused, result.accuracy, result.rows[1].reply.seconds) == (2, 1, None)


def test_calls_run_at_once(server, measure):
    together = threading.Barrier(16, timeout=60)
    server.respond = lambda turns: (together.wait(), _echo(turns))[1]
    progress = []
    assert measure(limit=32, on_progress=lambda *counts: progress.append(counts)).accuracy == 1
    assert progress == [(done, 32) for done in range(33)]


def test_only_new_and_failed_rows_are_asked_again(server, measure):
    server.respond = lambda turns: Refusal() if turns[-1]["content"] == "3" else _echo(turns)
    measure()
    server.respond = _echo
    server.requests.clear()
    result = measure(limit=12, concurrency=2)
    assert (_asked(server), result.n, result.reused) == ([3, 10, 11], 12, 9)
    assert measure(limit=4).n == 4


def test_an_edited_file_is_graded_by_its_new_labels_and_rows(server, measure, data):
    measure()
    data.write_text("question,answer\n5,6\n4,4\n4,4\n")
    result = measure()
    assert ([row.outcome for row in result.rows], result.reused) == (["wrong", "right", "right"], 2)


@pytest.mark.parametrize(
    "change",
    [
        {"style": "cot"},
        {"shots": 0},
        {"max_tokens": 9},
        {"temperature": 1},
        {"model": "b"},
        {"fresh": True},
        {"latency": True},
    ],
)
def test_changed_settings_reuse_nothing(measure, change):
    measure(limit=2)
    assert measure(limit=2, **change).reused == 0


def test_a_changed_prompt_or_server_reuses_nothing(measure, server, monkeypatch):
    measure(limit=2)
    with type(server)() as other:
        other.respond = _echo
        assert measure(limit=2, api_base=other.url).reused == 0
    monkeypatch.setattr(styles, "TASK", "Solve this.")
    assert measure(limit=2).reused == 0


def test_a_run_that_is_killed_resumes_with_nothing_lost_or_doubled(server, arguments, measure, tmp_path):
    release = threading.Event()
    server.respond = lambda turns: (int(turns[-1]["content"]) < 20 or release.wait(), _echo(turns))[1]
    command = [sys.executable, "-c", "from telemath.cli import main; main()", *arguments, "--limit", "40"]
    with subprocess.Popen(command) as process:
        while len(server.requests) < 20 + 16 and process.poll() is None:
            time.sleep(0.02)
        process.kill()
    release.set()
    [saved] = (tmp_path / "runs").iterdir()
    with saved.open("a") as file:
        file.write('{"format": 1, "question": "20", "rep')
    server.requests.clear()
    result = measure(limit=40)
    assert (_asked(server), result.n, result.accuracy) == (list(range(20, 40)), 40, 1)
    assert measure(limit=40).reused == 40


@pytest.mark.parametrize(("line", "message"), [('{"format": 2}', "format 2"), ("[]", "line 3 is damaged")])
def test_saved_replies_that_cannot_be_read_are_refused(measure, line, message):
    with measure(limit=1).path.open("a") as file:
        file.write(line + "\n")
    with pytest.raises(InputError, match=message):
        measure()


def test_a_model_that_never_answers_is_given_up_on(server, measure):
    server.script(Refusal(401))
    with pytest.raises(ModelError, match="refused"):
        measure(limit=100, concurrency=1)
    assert calls.MAX_FAILURES_IN_A_ROW <= len(server.requests) < 100


def test_keys_go_only_where_they_are_sent_and_are_never_saved(server, measure, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "for-openai")
    measure(limit=1, model="openai/test")
    result = measure(limit=2, api_key="for-this-server")
    assert server.keys == ["Bearer none", "Bearer for-this-server"]
    assert "for-" not in result.path.read_text()


def test_hosted_models_are_told_from_local_ones(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "openai/mine").mkdir(parents=True)
    names = ["openai/gpt-4o-mini", "anthropic/claude", "Qwen/Qwen3-4B", "google/gemma-3", "openai/mine"]
    assert [is_hosted(name) for name in names] == [True, True, False, False, False]


@pytest.mark.parametrize(
    "settings",
    [
        {"checked": True},
        {"precision": 4},
        {"limit": 0},
        {"concurrency": 0},
        {"max_tokens": 0},
        {"style": "terse"},
        {"api_base": "here"},
        {"hosted": False},
        {"model": ""},
        {"samples": 2},
        {"samples": 2, "temperature": 1, "seed": 0},
        {"style": "think", "shots": 4},
    ],
)
def test_bad_settings_are_refused_before_any_call(server, measure, settings):
    with pytest.raises(InputError):
        measure(**settings)
    assert server.requests == []


def test_the_command_prints_json_or_text(arguments):
    figures = json.loads(CliRunner().invoke(app, [*arguments, "--limit", "4", "--json"]).stdout)
    assert {"accuracy": 1, "n": 4, "mean_tokens": 2, "right": 4, "failed": 0}.items() <= figures.items()
    assert "100.0% of 4 (95% interval 51.0% to 100.0%)" in CliRunner().invoke(app, [*arguments, "--limit", "4"]).stdout


def test_the_command_fails_if_a_call_did_and_shows_no_escape_codes(server, arguments):
    server.respond = lambda turns: Refusal() if turns[-1]["content"] == "1" else _echo(turns)
    outcome = CliRunner().invoke(app, [*arguments, "--limit", "4", "--json"])
    assert (outcome.exit_code, json.loads(outcome.stdout)["failed"]) == (1, 1)
    assert "Row 3" in outcome.stderr
    assert "\x1b" not in outcome.stderr
