import json
from math import log

import pytest
from typer.testing import CliRunner

from telemath.cli import app
from tests.hosts.replies import QUESTION, RIGHT
from tests.hosts.server import CutOff


def run(*arguments):
    return CliRunner().invoke(app, ["entropy", *map(str, arguments)])


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("r.json", '["Answer: 4", 4, "5"]'),
        ("R.JSONL", '\ufeff{"Response": "4"}\r\n\r\n{" text": 4}\r\n"5"\r\n'),
        ("r.txt", "Answer: 4\n\n4\r\n5"),
    ],
)
def test_files_as_people_save_them(tmp_path, name, text):
    (tmp_path / name).write_bytes(text.encode())
    result = json.loads(run(tmp_path / name, "--json").stdout)
    assert (result["n"], result["share"]) == (3, 2 / 3)


def test_each_of_several_files_is_one_response(tmp_path):
    (tmp_path / "a").write_text(RIGHT)
    (tmp_path / "b").write_text("Answer: \x1b[2J")
    assert run(tmp_path / "a", tmp_path / "b").stdout.splitlines() == [
        " 50%  \\x1b[2J",
        " 50%  48",
        "entropy 0.693 nats over 2 responses, clustered by answer",
    ]


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [("r.txt", RIGHT, "not whole responses"), ("r.csv", "a\n1\n2", "JSON array"), ("r.json", "[{}]", "row 1 must")],
)
def test_a_file_that_could_mislead_is_refused(tmp_path, name, text, cause):
    (tmp_path / name).write_text(text)
    assert cause in str(run(tmp_path / name).exception)


def test_a_served_model_is_sampled(server):
    server.script(RIGHT, CutOff("Answer: 48"))
    result = run("--question", QUESTION, "--model", "test", "--api-base", server.url, "--samples", 2, "--json")
    assert json.loads(result.stdout)["entropy"] == pytest.approx(log(2))
    assert [request["temperature"] for request in server.requests] == [1, 1]
