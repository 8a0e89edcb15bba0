"""Runs the layers on the device. A pass is recorded once for each width and row count, and replayed as a CUDA graph."""

from collections.abc import Sequence
from functools import partial
from threading import Lock

import numpy as np
import torch
import triton
from numpy.typing import NDArray
from torch import Tensor

from telemath.backends.base import Run
from telemath.backends.gpu.attention import attend, page_size
from telemath.backends.gpu.plan import upload
from telemath.backends.gpu.product import multiply
from telemath.backends.paged import PagedDecoder
from telemath.quant.checkpoint import Weights
from telemath.quant.format import padded

_MAX_ROWS = 512
_recording = Lock()  # torch records one graph at a time


class GpuDecoder(PagedDecoder):
    """All the tokens of one call must have the same width, which a `Ladder` sees to."""

    def __init__(self, weights: Weights, device: torch.device) -> None:
        shape = self._shape = weights.architecture
        numbers = page_size(shape, shape.layers)
        super().__init__(weights, _MAX_ROWS, 2 * numbers, partial(_new_page, numbers, device))
        self._layers = [upload(block, shape, device) for block in weights.layers]
        self._head = upload(weights.ends, shape, device).stacks["final"]
        self._hidden = padded(shape.hidden_size)
        # A graph reads these two. A row of the state is the residual stream, and then its rotary turns.
        self._state = torch.zeros(_MAX_ROWS, self._hidden + padded(shape.head_size), dtype=torch.float32, device=device)
        self._places = torch.zeros(_MAX_ROWS, 2, dtype=torch.int64, device=device)
        self._graphs: dict[tuple[int, int], torch.cuda.CUDAGraph] = {}
        self._stream = torch.cuda.Stream(device) if device.type == "cuda" else None  # to record on

    def device_bytes(self) -> int | None:
        return torch.cuda.mem_get_info(self._state.device)[0] if self._state.is_cuda else None

    def close(self) -> None:
        self._graphs.clear()

    def forward(self, runs: Sequence[Run]) -> list[NDArray[np.float32]]:
        with torch.cuda.device_of(self._state):  # Triton launches on the current device
            return super().forward(runs)

    def _pass(self, rows: NDArray[np.int64], pages: NDArray[np.int64]) -> NDArray[np.float32]:
        tokens, widths, positions, sequences, silent = rows.T
        shape, count, size, width = self._shape, len(rows), triton.next_power_of_2(len(rows)), int(widths[0])
        wanted = np.flatnonzero(silent == 0)
        chosen = np.resize(wanted, triton.next_power_of_2(len(wanted)))
        tables = torch.from_numpy(np.concatenate([pages.ravel(), chosen])).to(self._state.device)

        state, places = np.zeros((size, self._state.shape[1]), np.float32), np.full((size, 2), -1, np.int64)
        state[:count, : shape.hidden_size] = self.weights.embed(tokens)
        state[:count, self._hidden :][:, : shape.head_size] = self._rope(positions).reshape(count, -1)
        places[:count, 0], places[:count, 1] = positions, tables.data_ptr() + sequences * pages[0].nbytes
        self._state[:size].copy_(torch.from_numpy(state))
        self._places[:size].copy_(torch.from_numpy(places))

        self._replay(width, size)
        if not len(wanted):
            return np.empty((0, self._head.outputs), np.float32)
        logits = multiply(self._state[tables[pages.size :]], self._head, width, "normalized", shape.norm_epsilon)
        return logits[: len(wanted)].cpu().numpy()

    def _replay(self, width: int, rows: int) -> None:
        if graph := self._graphs.get((width, rows)):
            graph.replay()
            return
        self._run(width, rows)  # it compiles the kernels too, which recording cannot do
        if self._state.is_cuda:
            graph, pool = torch.cuda.CUDAGraph(), next((other.pool() for other in self._graphs.values()), None)
            with _recording, torch.cuda.graph(graph, pool, self._stream, capture_error_mode="thread_local"):
                self._run(width, rows)
            self._graphs[width, rows] = graph

    def _run(self, width: int, rows: int) -> None:
        state, places = self._state[:rows], self._places[:rows]
        times = partial(multiply, width=width, epsilon=self._shape.norm_epsilon)
        for index, layer in enumerate(self._layers):
            qkv = times(state, layer.stacks["attention"], kind="normalized")
            attended = attend(qkv, state[:, self._hidden :], places, layer.head_norms, self._shape, index)
            times(attended, layer.stacks["attended"], kind="plain", onto=state)
            gated = times(state, layer.stacks["mlp"], kind="normalized")
            times(gated, layer.stacks["activated"], kind="gated", onto=state)


def _new_page(numbers: int, device: torch.device) -> tuple[Tensor, int]:
    page = torch.empty(numbers, dtype=torch.float16, device=device)
    return page, page.data_ptr()
