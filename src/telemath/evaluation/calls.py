"""Makes many calls at once, and shares the time among them."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import replace
from threading import Lock
from time import perf_counter

from telemath.evaluation.models import FAILURES, first_line
from telemath.evaluation.store import Key, Reply, Store

MAX_FAILURES_IN_A_ROW = 16


class _Clock:
    """Runs at the rate of one call's share of the time, so that the seconds of all calls add up to the run's."""

    def __init__(self) -> None:
        self._lock, self._calls, self._last, self._reading = Lock(), 0, 0.0, 0.0

    def read(self, joining: int) -> float:
        with self._lock:
            now = perf_counter()
            self._reading += (now - self._last) / self._calls if self._calls else 0
            self._calls, self._last = self._calls + joining, now
            return self._reading


def ask_all(
    keys: Iterable[Key], ask: Callable[[str], Reply], store: Store, concurrency: int, on_progress: Callable[[int], None]
) -> dict[Key, str]:
    """Saves each reply, and returns the error of each call that failed. Gives up on a model that stops answering."""
    errors, in_a_row, clock = {}, 0, _Clock()

    def call(key: Key) -> None:
        start = clock.read(+1)
        try:
            reply = ask(key[0])
        finally:
            end = clock.read(-1)
        store.add(key, replace(reply, seconds=round(end - start, 6)))

    pool = ThreadPoolExecutor(concurrency)
    try:
        calls = {pool.submit(call, key): key for key in keys}
        for done, future in enumerate(as_completed(calls), 1):
            try:
                future.result()
                in_a_row = 0
            except FAILURES as error:
                errors[calls[future]] = first_line(error)
                in_a_row += 1
            on_progress(done)
            if in_a_row == MAX_FAILURES_IN_A_ROW:
                break
    finally:
        pool.shutdown(cancel_futures=True)  # Calls in flight end, and are saved.
    return errors
