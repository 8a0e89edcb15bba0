"""Runs SymPy in a process that can be killed, since it has no bound on time or memory of its own.

The process is a plain subprocess rather than `multiprocessing`, which would import the user's script again.
No signal handler or alarm is touched, so any thread may call.
"""

import atexit
import json
import os
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from telemath.errors import TelemathError

START_SECONDS = 120.0
FORMULA_SECONDS = 5.0


class WorkerError(TelemathError):
    """The worker did not start, so nothing is known about the request."""


class Worker:
    """One process, started on first use and again after it dies. Requests take turns."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None

    def ask(self, request: str) -> tuple[Any, float]:
        """The worker's reply, which is None if it ran out of time or memory, and the seconds that it worked."""
        with self._lock:
            try:
                if self._process is None or self._process.poll() is not None:
                    self._start()
                start = time.monotonic()
                reply = self._exchange(json.dumps(request).encode() + b"\n", FORMULA_SECONDS)
                return reply, time.monotonic() - start
            except BaseException:  # after Ctrl-C, the next request must not read this one's reply
                self.stop()
                raise

    def stop(self) -> None:
        process, self._process = self._process, None
        if process is not None:
            with suppress(OSError), process:
                process.kill()

    def disown(self) -> None:
        """In a forked child: leave the parent's process to the parent, and drop a lock that may be held."""
        if self._process is not None:
            self._process.returncode = 0
            for pipe in filter(None, (self._process.stdin, self._process.stdout)):
                pipe.close()
        self._lock, self._process = threading.Lock(), None

    def _start(self) -> None:
        self.stop()
        script = Path(__file__).with_name("symbolic.py")
        try:
            self._process = subprocess.Popen(
                [sys.executable, "-P", str(script), str(FORMULA_SECONDS)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                bufsize=0,  # a buffer has a lock, which a fork could copy while it is held
                env=os.environ | {"PYTHONPATH": os.pathsep.join(path for path in sys.path if os.path.isabs(path))},
                start_new_session=True,  # Ctrl-C in a terminal or notebook is for the parent
            )
        except OSError as error:
            raise WorkerError(f"The process that compares formulas did not start: {error}") from error
        if self._exchange(b"", START_SECONDS) != "ready":
            raise WorkerError(f"The process that compares formulas did not start. To see why: python -P {script} 5")

    def _exchange(self, request: bytes, seconds: float) -> Any:
        process = self._process
        assert process and process.stdin and process.stdout
        deadline = threading.Timer(seconds, process.kill)
        deadline.daemon = True
        deadline.start()
        try:
            process.stdin.write(request)
            return json.loads(process.stdout.readline())
        except (OSError, ValueError):
            self.stop()
            return None
        finally:
            deadline.cancel()


WORKER = Worker()
atexit.register(WORKER.stop)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=WORKER.disown)
