"""Lets Ctrl-C reach requests that wait in other threads, as those of a batch do."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar, copy_context
from threading import Lock
from typing import TypeVar

from telemath.engine.job import Job

T = TypeVar("T")


class _Group:
    def __init__(self) -> None:
        self.lock = Lock()
        self.jobs: set[Job] = set()
        self.cancelled = False


_group: ContextVar[_Group | None] = ContextVar("telemath_requests", default=None)


def cancelled_together(work: Callable[[], T]) -> T:
    """Run `work`. If the caller is interrupted, end every request made by it or by threads that copy its context.

    `work` gets a thread of its own, because a thread pool that is interrupted waits for its workers.
    """
    group, context = _Group(), copy_context()
    context.run(_group.set, group)
    with ThreadPoolExecutor(1) as pool:
        try:
            return pool.submit(context.run, work).result()
        finally:
            with group.lock:
                group.cancelled = True
                for job in group.jobs:
                    job.cancelled = True


def join(job: Job) -> None:
    """Make `job` one of the current group, if there is one."""
    if group := _group.get():
        with group.lock:
            group.jobs.add(job)
            job.cancelled |= group.cancelled


def leave(job: Job) -> None:
    if group := _group.get():
        with group.lock:
            group.jobs.discard(job)
