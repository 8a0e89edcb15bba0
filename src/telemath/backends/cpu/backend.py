"""Turns runs of tokens into batches of rows for the compiled decoder."""

import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from telemath.backends.base import Run
from telemath.backends.cpu import decoder, matmul
from telemath.backends.cpu.attention import PAGE
from telemath.backends.cpu.cache import PagedCache, aligned_zeros
from telemath.backends.cpu.layout import MAX_ROWS, Batch
from telemath.backends.cpu.plan import plan_model, plan_space
from telemath.backends.cpu.shelf import DiskShelf
from telemath.backends.cpu.threads import Team, thread_count
from telemath.backends.ladder import Ladder, home, settle
from telemath.errors import InputError, ModelError
from telemath.quant.checkpoint import Checkpoint, Weights
from telemath.quant.format import TILE, UNIT, padded


class Decoder:
    """Runs nested weights. A row's logits depend on its own sequence alone, bit for bit."""

    def __init__(self, weights: Weights) -> None:
        shape, threads = weights.architecture, thread_count()
        self.weights = weights
        self.widths, self.context, self.vocab_size = weights.widths, shape.context, shape.vocab_size
        self._model, row_size = plan_model(weights, threads)
        self._state = aligned_zeros(4 * MAX_ROWS * row_size).view(np.float32).reshape(MAX_ROWS, row_size)
        self._blocks = self._model.channel_scales.shape[2] // UNIT
        self._records = aligned_zeros(self._blocks * MAX_ROWS * matmul.RECORD)
        self._page_bytes = shape.layers * shape.kv_heads * 4 * PAGE * padded(shape.head_size, PAGE)
        self._team = Team([plan_space(self._model) for _ in range(threads)])
        self._finalizer = weakref.finalize(self, self._team.close)

    def new_cache(self) -> PagedCache:
        return PagedCache(self._page_bytes)

    def cache_bytes(self, caches: Iterable[PagedCache], growth: Iterable[int] = ()) -> int:
        held = {address for cache in caches for address in cache.addresses}
        return self._page_bytes * (len(held) + sum(-(-tokens // PAGE) + 1 for tokens in growth))

    def device_bytes(self) -> None:
        return None

    def close(self) -> None:
        self._finalizer()

    def forward(self, runs: Sequence[Run]) -> list[NDArray[np.float32]]:
        rows = np.array([row for index, run in enumerate(runs) for row in self._rows(index, run)], np.int64)
        for run in runs:
            run.cache.extend(len(run.tokens))
        pages = np.zeros((len(runs), max(len(run.cache.addresses) for run in runs) + 1), np.int64)
        for table, run in zip(pages, runs, strict=True):
            table[: len(run.cache.addresses)] = run.cache.addresses

        passes = [self._pass(rows[start : start + MAX_ROWS], pages) for start in range(0, len(rows), MAX_ROWS)]
        logits = passes[0] if len(passes) == 1 else np.concatenate(passes)
        return np.split(logits[:, : self.vocab_size], np.cumsum([run.outputs for run in runs[:-1]], dtype=int))

    def _rows(self, sequence: int, run: Run) -> Iterable[tuple[int, ...]]:
        """Compiled code checks no bounds, so everything that indexes memory is checked here."""
        if not set(run.widths) <= set(self.widths):
            raise InputError(f"This checkpoint has the widths {self.widths}, not {sorted(set(run.widths))}")
        if not 0 <= min(run.tokens) <= max(run.tokens) < self.vocab_size:
            raise InputError(f"Token ids must be from 0 to {self.vocab_size - 1}")
        start, silent = len(run.cache), len(run.tokens) - run.outputs
        for index, (token, width) in enumerate(zip(run.tokens, run.widths, strict=True)):
            # Every later token attends to the first, whose activations are huge: it always gets every plane.
            yield token, width if start + index else self.widths[-1], start + index, sequence, index < silent

    def _pass(self, rows: NDArray[np.int64], pages: NDArray[np.int64]) -> NDArray[np.float32]:
        order = np.lexsort((rows[:, 1], rows[:, 4]))
        tokens, widths, positions, sequences, silent = np.ascontiguousarray(rows[order].T)
        count, outputs, shape = len(rows), len(rows) - int(silent.sum()), self.weights.architecture
        self._state[:count, : shape.hidden_size] = self.weights.embed(tokens)
        self._state[:count, shape.hidden_size : self._model.columns[0]] = 0
        angles = (positions[:, None].astype(np.float32) * self.weights.frequencies).astype(np.float64)
        batch = Batch(
            state=self._state[:count],
            records=self._records[: self._blocks * count * matmul.RECORD].reshape(self._blocks, count, -1),
            widths=widths,
            positions=positions,
            sequences=sequences,
            rope=(np.stack([np.cos(angles), np.sin(angles)], axis=1) * shape.rope_scale).astype(np.float32),
            pages=pages,
            logits=np.empty((outputs, padded(self.vocab_size, TILE)), np.float32),
        )
        self._team.run(decoder.forward, self._model, batch)
        wanted = order[:outputs]
        return batch.logits if (np.diff(wanted) > 0).all() else batch.logits[np.argsort(wanted)]


class CpuBackend(Decoder):
    name = "cpu"

    def __init__(self, checkpoint: Checkpoint) -> None:
        super().__init__(checkpoint.weights)
        self.folder, self.card = checkpoint.folder, checkpoint.manifest.card
        self.shelf = DiskShelf(checkpoint.manifest.model_dump_json(), partial(PagedCache, self._page_bytes))


def gptq_ladder(sources: Mapping[int, Path], repacked: Callable[[Path], Checkpoint]) -> Ladder:
    """Every rung uses the widest one's embeddings and head, so the others' stay on disk."""
    folder = home(sources, "cpu")
    weights = {width: repacked(source).weights for width, source in sources.items()}
    widest = weights[max(weights)]
    head, rungs = widest.ends.matrices["head"], {}
    for width, own in weights.items():
        if own.architecture.model_dump(exclude={"context"}) != widest.architecture.model_dump(exclude={"context"}):
            raise ModelError(f"{sources[width]} and {sources[max(sources)]} were not made from the same model")
        ends = replace(widest.ends, matrices={"head": replace(head, levels={width: head.levels[max(weights)]})})
        rungs[width] = Decoder(replace(widest, widths=own.widths, layers=own.layers, ends=ends))
    return settle(Ladder("cpu", rungs), folder, sources[max(sources)])
