"""Runs the loop on a thread of its own, so that jobs from any thread share its forward passes."""

import atexit
import os
import threading
from concurrent.futures import Future
from pathlib import Path
from queue import SimpleQueue

import psutil

from telemath.backends.base import Backend
from telemath.engine.job import Job, Outcome
from telemath.engine.loop import Loop
from telemath.engine.vocabulary import Vocabulary
from telemath.errors import InputError, LimitError, TelemathError

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


class Runner:
    def __init__(self, backend: Backend, vocabulary: Vocabulary, memory: int | None = None) -> None:
        """`memory` is the budget, in bytes, for keys and values."""
        self.backend, self.vocabulary = backend, vocabulary
        self._inbox: SimpleQueue[tuple[Job, Future[Outcome]] | None] = SimpleQueue()
        self._lock, self._closed, self._process = threading.Lock(), False, os.getpid()
        loop = Loop(backend, vocabulary, memory or _memory_budget(backend))
        self._thread = threading.Thread(target=self._serve, args=(loop,), name="telemath-loop", daemon=True)
        self._thread.start()
        atexit.register(self.close)

    def submit(self, job: Job) -> Future[Outcome]:
        if os.getpid() != self._process:
            raise TelemathError("This model was loaded before the process forked; load it again in the child")
        if len(job.prompt) >= self.backend.context:
            raise LimitError(
                f"The prompt has {len(job.prompt)} tokens, which leaves no room in the model's context of "
                f"{self.backend.context}"
            )
        if not job.prompt or not 0 <= min(job.prompt) <= max(job.prompt) < self.backend.vocab_size:
            raise InputError(f"A prompt needs at least one token, with ids from 0 to {self.backend.vocab_size - 1}")
        if job.width not in self.backend.widths:
            raise InputError(f"This checkpoint has the widths {self.backend.widths}, not {job.width}")
        future: Future[Outcome] = Future()
        with self._lock:
            if self._closed:
                raise TelemathError("This model has been released")
            self._inbox.put((job, future))
        return future

    def close(self) -> None:
        """Fail the jobs that are left, and stop the threads."""
        atexit.unregister(self.close)
        if os.getpid() != self._process:
            return
        with self._lock:
            self._closed = True
            self._inbox.put(None)
        if threading.current_thread() is not self._thread:
            self._thread.join()

    def _serve(self, loop: Loop) -> None:
        while self._receive(loop):
            try:
                loop.step()
            except BaseException as error:  # no caller may be left waiting
                loop.abort(error)
        loop.abort(TelemathError("The model was released before this request finished"))
        self.backend.close()

    def _receive(self, loop: Loop) -> bool:
        """Pass new jobs to the loop, waiting for one if it is idle. False once the runner is closed."""
        while not loop.busy or not self._inbox.empty():
            if (item := self._inbox.get()) is None:
                return False
            loop.add(*item)
        return True


def _memory_budget(backend: Backend) -> int:
    """TELEMATH_MEMORY_MB, or else half of what the GPU, the machine or the container has left beside the weights."""
    if wanted := os.environ.get("TELEMATH_MEMORY_MB"):
        if not wanted.isdecimal() or not int(wanted):
            raise InputError(f"TELEMATH_MEMORY_MB must be a positive whole number, not {wanted!r}")
        return int(wanted) << 20
    if (free := backend.device_bytes()) is not None:
        return free // 2
    limits = [text for path in map(Path, _CONTAINER_LIMITS) if path.is_file() and (text := path.read_text().strip())]
    available = min([psutil.virtual_memory().available, *(int(limit) for limit in limits if limit.isdecimal())])
    weights = sum(path.stat().st_size for path in backend.folder.glob("*.safetensors"))
    return max((available - weights) // 2, 256 << 20)
