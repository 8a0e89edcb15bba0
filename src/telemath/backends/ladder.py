"""A backend with a model of its own for each width. They all append to the same caches."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby, zip_longest
from pathlib import Path
from typing import Any

import numpy as np
import xxhash
from numpy.typing import NDArray

from telemath.backends.base import Cache, Run, Runnable
from telemath.backends.measure import measure_card, shipped_text
from telemath.backends.rungs import require_one_model
from telemath.card import ErrorCard, LadderCard, WidthError
from telemath.errors import InputError
from telemath.quant import texts
from telemath.quant.source import fingerprint, save_tokenizer
from telemath.quant.store import cache_entry, locked_entry, write_atomically

_CARD = "card.json"


class Ladder:
    card: ErrorCard
    folder: Path

    def __init__(self, name: str, rungs: Mapping[int, Runnable], first_at_widest: bool = False) -> None:
        self.name, self.widths, self._rungs = name, tuple(sorted(rungs)), rungs
        self._widest, self._first_at_widest = rungs[self.widths[-1]], first_at_widest
        self.context, self.vocab_size = min(rung.context for rung in rungs.values()), self._widest.vocab_size

    def new_cache(self) -> Cache:
        return self._widest.new_cache()

    def cache_bytes(self, caches: Iterable[Any], growth: Iterable[int] = ()) -> int:
        return self._widest.cache_bytes(caches, growth)

    def device_bytes(self) -> int | None:
        return self._widest.device_bytes()

    def close(self) -> None:
        for rung in self._rungs.values():
            rung.close()

    def forward(self, runs: Sequence[Run]) -> list[NDArray[np.float32]]:
        outputs: list[list[NDArray[np.float32]]] = [[] for _ in runs]
        for stage in zip_longest(*[list(self._pieces(run)) for run in runs]):
            for width, rung in self._rungs.items():
                chosen = {index: piece for index, piece in enumerate(stage) if piece and piece.widths[0] == width}
                for index, logits in zip(chosen, rung.forward(list(chosen.values())) if chosen else (), strict=True):
                    outputs[index].append(logits)
        return [pieces[0] if len(pieces) == 1 else np.concatenate(pieces) for pieces in outputs]

    def _pieces(self, run: Run) -> Iterator[Run]:
        """`run`, cut wherever its width changes."""
        if not set(run.widths) <= set(self.widths):
            raise InputError(f"This model has the widths {self.widths}, not {sorted(set(run.widths))}")
        widths = [self.widths[-1], *run.widths[1:]] if self._first_at_widest and not len(run.cache) else run.widths
        start, silent = 0, len(run.tokens) - run.outputs
        for _, group in groupby(widths):
            stop = start + len(list(group))
            yield Run(run.cache, run.tokens[start:stop], widths[start:stop], max(stop - max(start, silent), 0))
            start = stop


def home(sources: Mapping[int, Path], place: str) -> Path:
    """A folder in the cache for these very files, run in this `place`. If it is new, the sources are checked first."""
    key = [place, *((str(source.resolve()), fingerprint(source)) for source in sources.values())]
    folder = cache_entry(sources[max(sources)]) / f"ladder-{xxhash.xxh3_64_hexdigest(ascii(key).encode())}"
    if not (folder / _CARD).is_file():
        require_one_model(sources)
    return folder


def settle(ladder: Ladder, folder: Path, source: Path) -> Ladder:
    """Give `ladder` its folder, with the tokenizer of `source`, and its card. Both are made once."""
    with locked_entry(source):
        try:
            card = LadderCard.model_validate_json((folder / _CARD).read_bytes())
        except (FileNotFoundError, ValueError):
            tokenizer = texts.load_tokenizer(source)
            save_tokenizer(tokenizer, source, folder)
            card = _measure(ladder, tokenizer)
            write_atomically(folder / _CARD, card.model_dump_json().encode())
    ladder.folder, ladder.card = folder, card
    return ladder


def _measure(ladder: Ladder, tokenizer: Any) -> LadderCard:
    *narrower, widest = ladder.widths
    errors, tokens = {}, 0
    if narrower:
        text = shipped_text(tokenizer)
        sequences = [sequence[: ladder.context] for sequence in text.held_out]
        runs = [
            Run(ladder.new_cache(), sequence, [widest] * len(sequence), max(len(sequence) - lead + 1, 1))
            for sequence, lead in zip(sequences, text.leads, strict=True)
        ]
        card = measure_card(ladder, sequences, ladder.forward(runs), narrower)
        errors, tokens = card.widths, card.tokens
    return LadderCard(tokens=tokens, widths={**errors, widest: WidthError(kl=0, top1=1)})
