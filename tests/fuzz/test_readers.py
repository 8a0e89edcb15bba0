import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.parametrize(("target", "cases"), [("text", 100), ("nested", 200), ("gptq", 30)])
def test_damaged_input_is_read_or_refused(target, cases):
    command = [sys.executable, "-m", "tests.fuzz", target, str(cases)]
    outcome = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert outcome.returncode == 0, outcome.stderr[-3000:]
    assert "read" in outcome.stdout
