"""A loaded model that answers requests: whole or streamed, from any thread or event loop."""

import asyncio
import weakref
from collections.abc import AsyncGenerator, Generator, Iterator, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager
from functools import cached_property
from importlib.metadata import version
from queue import Empty, SimpleQueue
from typing import Self

from xxhash import xxh3_64_hexdigest

from telemath.backends.base import Backend
from telemath.engine.chat import cancel
from telemath.engine.chat.generation import Generation
from telemath.engine.chat.grammar import Lexicon
from telemath.engine.chat.messages import Delta, Event, Reply, Request, ToolCall
from telemath.engine.chat.template import Template
from telemath.engine.job import Outcome
from telemath.engine.runner import Runner
from telemath.engine.vocabulary import Vocabulary
from telemath.lang.tuning import recorded_shots

_Piece = Delta | ToolCall | None  # None follows the last one


class Model:
    """However a call ends, by Ctrl-C, a timeout, a cancelled task or a dropped stream, its job ends with it."""

    def __init__(self, runner: Runner) -> None:
        self.runner = runner
        weakref.finalize(self, runner.close)  # each call in progress holds the model
        self.context = runner.backend.context
        self.template = Template(runner.vocabulary.tokenizer)
        self.shots = recorded_shots(runner.backend.folder)
        """How many built-in demos it gets by default."""
        files = [(file.name, file.stat().st_mtime_ns) for file in sorted(runner.backend.folder.iterdir())]
        parts = [version("telemath"), runner.backend.name, runner.backend.folder, files]
        self.fingerprint = xxh3_64_hexdigest(ascii(parts).encode())
        """Changes with the checkpoint and with the release, so that a cache on disk holds no stale reply."""

    @classmethod
    def start(cls, backend: Backend) -> Self:
        runner = Runner(backend, Vocabulary(backend.folder))
        try:
            return cls(runner)
        except BaseException:
            runner.close()
            raise

    @cached_property
    def lexicon(self) -> Lexicon:
        return Lexicon(self.runner.vocabulary)

    def complete(self, request: Request) -> Reply:
        return self.complete_all([request])[0]

    def complete_all(self, requests: Sequence[Request]) -> list[Reply]:
        """Answer `requests` in shared passes. If one fails, the rest are ended."""
        with ExitStack() as stack:
            started = []
            for request in requests:
                generation = Generation(self, request)
                started.append((generation, stack.enter_context(self._running(generation, request))))
            return [generation.finish(future.result(generation.time_left()))[1] for generation, future in started]

    async def acomplete(self, request: Request) -> Reply:
        generation = await asyncio.to_thread(Generation, self, request)
        with self._running(generation, request) as future:
            async with asyncio.timeout(generation.time_left()):
                return generation.finish(await asyncio.wrap_future(future))[1]

    def stream(self, request: Request) -> Generator[Event, None, None]:
        queue: SimpleQueue[_Piece] = SimpleQueue()
        generation = Generation(self, request, queue.put)
        with self._running(generation, request) as future:
            future.add_done_callback(lambda _: queue.put(None))
            while piece := queue.get(timeout=generation.time_left()):
                yield piece
            rest, reply = generation.finish(future.result())
        yield from [*rest, reply]

    async def astream(self, request: Request) -> AsyncGenerator[Event, None]:
        queue: asyncio.Queue[_Piece] = asyncio.Queue()
        loop = asyncio.get_running_loop()

        def put(piece: _Piece) -> None:
            try:
                loop.call_soon_threadsafe(queue.put_nowait, piece)
            except RuntimeError:  # the event loop was closed, and nobody is listening
                generation.job.cancelled = True

        generation = await asyncio.to_thread(Generation, self, request, put)
        with self._running(generation, request) as future:
            future.add_done_callback(lambda _: put(None))
            while True:
                async with asyncio.timeout(generation.time_left()):
                    piece = await queue.get()
                if piece is None:
                    break
                yield piece
            rest, reply = generation.finish(future.result())
        for event in [*rest, reply]:
            yield event

    @contextmanager
    def _running(self, generation: Generation, request: Request) -> Iterator[Future[Outcome]]:
        try:
            cancel.join(generation.job)
            yield self.runner.submit(generation.job)
        except (TimeoutError, Empty):
            if request.settings.timeout is None:  # that of another request in `complete_all`
                raise
            raise TimeoutError(f"The reply was not finished within {request.settings.timeout:g} seconds.") from None
        finally:
            generation.job.cancelled = True
            cancel.leave(generation.job)
