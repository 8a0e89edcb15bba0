import asyncio
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from telemath import Verdict, grade
from telemath.answers import worker

posix = pytest.mark.skipif(os.name != "posix", reason="needs fork and signals")
ENDLESS = r"\lfloor 9^{9^{9^9}} \pi \rfloor"


def square(n):
    return grade(f"Answer: (x+{n})^2", f"x^2+{2 * n}x+{n * n}"), grade(f"Answer: (x+{n})^2", f"x^2+{n * n}")


EXPECTED = (Verdict.RIGHT, Verdict.WRONG)


def run_script(tmp_path, body):
    """Run `body` as a script with no `__main__` guard."""
    script = tmp_path / "script.py"
    script.write_text(
        f"import os, threading\nfrom telemath import grade\nfrom telemath.answers.worker import WORKER\n{body}"
    )
    return subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=200, cwd=tmp_path)


def test_threads_and_event_loops():
    async def in_loop():
        return square(40)

    with ThreadPoolExecutor(16) as pool:
        assert set(pool.map(square, range(1, 33))) == {EXPECTED}
    assert asyncio.run(in_loop()) == EXPECTED


def test_an_endless_formula_is_killed_and_the_next_is_answered(monkeypatch):
    assert square(41) == EXPECTED
    process = worker.WORKER._process
    with monkeypatch.context() as patch:
        patch.setattr(worker, "FORMULA_SECONDS", 0.2)
        assert grade(f"Answer: {ENDLESS}", "1") is Verdict.UNDECIDED
    assert process.returncode not in (None, 0)
    assert square(42) == EXPECTED


def test_a_killed_worker_is_replaced():
    assert square(43) == EXPECTED
    worker.WORKER._process.kill()
    worker.WORKER._process.wait()
    assert square(44) == EXPECTED


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap")
def test_memory_is_capped():
    assert square(45) == EXPECTED
    assert psutil.Process(worker.WORKER._process.pid).rlimit(psutil.RLIMIT_AS) == (2**30, 2**30)


def test_a_worker_that_cannot_start_is_an_error(monkeypatch):
    monkeypatch.setattr(sys, "executable", "no-such-python")
    with pytest.raises(worker.WorkerError, match="did not start"):
        worker.Worker().ask("x+1")


@posix
def test_the_alarm_of_the_host_is_left_alone():
    previous = signal.alarm(1000)
    assert square(46) == EXPECTED
    assert signal.alarm(previous) > 0


@posix
def test_a_fork_while_the_worker_is_busy(tmp_path):
    result = run_script(
        tmp_path,
        """
assert grade("x+x", "2x")
first = WORKER._process.pid
with WORKER._lock:
    child = os.fork()
    if child == 0:
        raise SystemExit(0 if grade("y+y", "2y") and WORKER._process.pid != first else 1)
print(os.waitpid(child, 0)[1], grade("z+z", "2z").value, WORKER._process.pid == first)
""",
    )
    assert (result.stdout, result.stderr) == ("0 right True\n", "")


@posix
@pytest.mark.parametrize("formula", ["x+1", ENDLESS], ids=["idle", "busy"])
def test_the_worker_ends_when_its_parent_is_killed(tmp_path, formula):
    result = run_script(
        tmp_path,
        f"""
import telemath.answers.worker as worker
worker.FORMULA_SECONDS = 2
assert grade("x+x", "2x")
print(WORKER._process.pid, flush=True)
threading.Timer(0.2, os.kill, (os.getpid(), 9)).start()
WORKER.ask({formula!r})
""",
    )
    assert result.returncode == -signal.SIGKILL
    pid = int(result.stdout)
    for _ in range(600):
        try:
            if psutil.Process(pid).status() == psutil.STATUS_ZOMBIE:
                return
            psutil.Process(pid).wait(0.1)
        except psutil.NoSuchProcess:
            return
        except psutil.TimeoutExpired:
            continue
    pytest.fail("the worker outlived its parent")
