"""Runs each example. On the small model that checks the plumbing; TELEMATH_TEST_MODEL also checks the answers."""

import os
import runpy
import sys
from pathlib import Path

import dspy
import pytest

import telemath
from tests.conftest import SMALL_MODEL

EXAMPLES = Path(__file__).parents[2] / "examples"
MODEL = os.environ.get("TELEMATH_TEST_MODEL", SMALL_MODEL)
CAPABLE = MODEL != SMALL_MODEL

pytestmark = pytest.mark.usefixtures("dspy_cache")


@pytest.fixture
def run(monkeypatch):
    monkeypatch.setattr(sys, "argv", ["example", MODEL])
    yield lambda name: runpy.run_path(str(EXAMPLES / name))
    dspy.configure(lm=None, adapter=None)


def test_swap_model(run, capsys):
    assert run("swap_model.py")["person"].age == 31
    assert "prime" in capsys.readouterr().out


def test_agent_with_tools(run):
    messages = run("agent_with_tools.py")["messages"]
    assert messages[-1].type == "ai" and messages[-1].text
    if CAPABLE:
        assert [message.type for message in messages] == ["human", "ai", "tool", "ai"] and "417" in messages[-1].text


def test_react_with_solver(run):
    result = run("react_with_solver.py")["result"]
    names = [call.name for turn in result.history.messages for call in turn["tool_calls"].tool_calls]
    assert names[-1] == "submit" and isinstance(result.answer, int)
    if CAPABLE:
        assert names[0] == "solve" and result.answer == 84


def test_tune_demos(run):
    example = run("tune_demos.py")
    demos = example["solve"].predict.demos
    assert demos and all(telemath.grade(demo.reasoning, example["problems"][demo.question]) for demo in demos)
