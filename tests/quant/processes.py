"""Real processes to kill and to race. They are forked from one server, so torch is imported only once."""

import multiprocessing
import os
import signal
from pathlib import Path

import pytest

needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="no fork on this system")
_PRELOADED = ["telemath.quantize.calibration", "transformers.models.llama.modeling_llama", "pytest"]


def context():
    forking = multiprocessing.get_context("forkserver")
    forking.set_forkserver_preload(_PRELOADED)
    return forking


def spawn(function, *arguments, killed_before=None, barrier=None):
    """Call `function` in a new process, which dies when it is about to put the file `killed_before` in place."""
    process = context().Process(
        target=_child, args=(dict(os.environ), killed_before, barrier, function, arguments), daemon=True
    )
    process.start()
    return process


def exit_code(process):
    process.join(300)
    return process.exitcode


def _child(environment, killed_before, barrier, function, arguments):
    os.environ.update(environment)
    Path.replace = _watching(lambda name: name == killed_before and os.kill(os.getpid(), signal.SIGKILL))
    if barrier:
        barrier.wait(300)
    function(*arguments)


def watch_writes(monkeypatch, interrupt_before=None):
    """The names of the files that this process puts in place from now on. At `interrupt_before`, Ctrl-C, once."""
    names = []

    def see(name):
        names.append(name)
        if name == interrupt_before and names.count(name) == 1:
            raise KeyboardInterrupt

    monkeypatch.setattr(Path, "replace", _watching(see))
    return names


def _watching(see):
    def replace(path, target):
        see(Path(target).name)
        os.replace(path, target)

    return replace


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}
