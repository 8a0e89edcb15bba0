"""Hands batches of rows to the compiled decoder."""

import weakref
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from telemath.backends.cpu import decoder, matmul
from telemath.backends.cpu.layout import MAX_ROWS, Batch
from telemath.backends.cpu.plan import aligned_zeros, plan_model, plan_space
from telemath.backends.cpu.shelf import DiskShelf
from telemath.backends.cpu.threads import Team, thread_count
from telemath.backends.ladder import Ladder, home, settle
from telemath.backends.paged import PAGE, PagedCache, PagedDecoder
from telemath.errors import ModelError
from telemath.quant.checkpoint import Checkpoint, Weights
from telemath.quant.format import TILE, UNIT, padded


class Decoder(PagedDecoder):
    """A row's logits depend on its own sequence alone, bit for bit."""

    def __init__(self, weights: Weights) -> None:
        shape, threads = weights.architecture, thread_count()
        page_bytes = shape.layers * shape.kv_heads * 4 * PAGE * padded(shape.head_size, PAGE)
        super().__init__(weights, MAX_ROWS, page_bytes, partial(_new_page, page_bytes))
        self._model, row_size = plan_model(weights, threads)
        self._state = aligned_zeros(4 * MAX_ROWS * row_size).view(np.float32).reshape(MAX_ROWS, row_size)
        self._blocks = self._model.channel_scales.shape[2] // UNIT
        self._records = aligned_zeros(self._blocks * MAX_ROWS * matmul.RECORD)
        self._team = Team([plan_space(self._model) for _ in range(threads)])
        self._finalizer = weakref.finalize(self, self._team.close)

    def device_bytes(self) -> None:
        return None

    def close(self) -> None:
        self._finalizer()

    def _pass(self, rows: NDArray[np.int64], pages: NDArray[np.int64]) -> NDArray[np.float32]:
        order = np.lexsort((rows[:, 1], rows[:, 4]))
        tokens, widths, positions, sequences, silent = np.ascontiguousarray(rows[order].T)
        count, outputs, shape = len(rows), len(rows) - int(silent.sum()), self.weights.architecture
        self._state[:count, : shape.hidden_size] = self.weights.embed(tokens)
        self._state[:count, shape.hidden_size : self._model.columns[0]] = 0
        batch = Batch(
            state=self._state[:count],
            records=self._records[: self._blocks * count * matmul.RECORD].reshape(self._blocks, count, -1),
            widths=widths,
            positions=positions,
            sequences=sequences,
            rope=self._rope(positions),
            pages=pages,
            logits=np.empty((outputs, padded(self.vocab_size, TILE)), np.float32),
        )
        self._team.run(decoder.forward, self._model, batch)
        wanted = order[:outputs]
        return batch.logits if (np.diff(wanted) > 0).all() else batch.logits[np.argsort(wanted)]


def _new_page(size: int) -> tuple[NDArray[np.uint8], int]:
    page = aligned_zeros(size)
    return page, page.ctypes.data


class CpuBackend(Decoder):
    name = "cpu"

    def __init__(self, checkpoint: Checkpoint) -> None:
        super().__init__(checkpoint.weights)
        self.folder, self.card = checkpoint.folder, checkpoint.manifest.card
        self.shelf = DiskShelf(checkpoint.manifest.model_dump_json(), partial(PagedCache, self._allocate))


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
