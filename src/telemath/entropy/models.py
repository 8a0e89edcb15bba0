"""The embedding and entailment models. Each is loaded once, when a measure first needs it, and reads text whole."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from itertools import pairwise, product
from threading import RLock
from typing import Any

import numpy as np

from telemath.errors import InputError, LimitError, ModelError, require_extra
from telemath.loading import WEIGHTS_ONLY

MAX_WINDOWS = 8
"""Of one statement. Comparing two takes a pass for each pair of their windows."""
_MARGIN = 8  # tokens: the special ones, and those that a window gains from starting inside a word
_BATCH = 16
_lock = RLock()  # a tokenizer cannot be shared between threads, and a pass uses every core anyway


def mean_pairwise_distance(model: str, texts: Sequence[str]) -> float:
    """The mean cosine distance over all pairs. A long text's embedding is the mean of its windows'."""
    if len(texts) < 2:
        raise InputError(f"The pairwise distance needs two responses that are not empty, and got {len(texts)}")
    with _lock:
        embedder = _embedder(model)
        size = (embedder.max_seq_length or 1 << 20) - _MARGIN
        pieces = {text: _windows(embedder.tokenizer, text, size) for text in sorted(set(texts))}
        every = [piece for each in pieces.values() for piece in each]
        vectors = embedder.encode(every, normalize_embeddings=True, show_progress_bar=False).astype(np.float64)
    ends = np.cumsum([len(each) for each in pieces.values()])
    sums = dict(zip(pieces, (rows.sum(0) for rows in np.split(vectors, ends[:-1])), strict=True))
    units = np.array([sums[text] / np.linalg.norm(sums[text]) for text in sorted(texts)])
    # Between unit vectors the cosine distance is half the squared distance, so its mean over pairs is their variance.
    return float((units - units[0]).var(axis=0, ddof=1).sum())


def entailed(model: str, question: str, pairs: Sequence[tuple[str, str]]) -> list[bool]:
    """Whether each premise entails its hypothesis, as answers to `question`.

    Where they are too long for one pass, every window of the hypothesis must follow from some window of the premise.
    """
    with _lock:
        tokenizer, classifier, label = _entailment(model)
        half = min(tokenizer.model_max_length, classifier.config.max_position_embeddings) // 2
        lead = f"{_windows(tokenizer, question, half // 2)[-1]} ".lstrip()  # a long prompt ends with what it asks
        room = half - _MARGIN - len(tokenizer.tokenize(lead))
        pieces = {text: _windows(tokenizer, text, room) for text in {text for pair in pairs for text in pair}}
        if any(len(each) > MAX_WINDOWS for each in pieces.values()):
            raise LimitError(f"A response is longer than the {MAX_WINDOWS * room} tokens that entailment can compare")

        every = {each for first, second in pairs for each in product(pieces[first], pieces[second])}
        follows = {(first, second) for first, second in every if first == second}
        asked = sorted(every - follows, key=lambda pair: (len(pair[0]) + len(pair[1]), pair))
        for start in range(0, len(asked), _BATCH):
            batch = asked[start : start + _BATCH]
            inputs = tokenizer([(lead + a, lead + b) for a, b in batch], padding=True, return_tensors="pt")
            labels = classifier(**inputs.to(classifier.device)).logits.argmax(-1).tolist()
            follows |= {pair for pair, found in zip(batch, labels, strict=True) if found == label}
    return [
        all(any((premise, claim) in follows for premise in pieces[first]) for claim in pieces[second])
        for first, second in pairs
    ]


def _windows(tokenizer: Any, text: str, size: int) -> list[str]:
    """`text` in equal pieces of at most `size` tokens."""
    spans = tokenizer(text, add_special_tokens=False, return_offsets_mapping=True, verbose=False)["offset_mapping"]
    if len(spans) <= size:
        return [text]
    count = math.ceil(len(spans) / size)
    cuts = [0, *(spans[len(spans) * index // count][0] for index in range(1, count)), len(text)]
    return [text[start:stop] for start, stop in pairwise(cuts)]


@cache
def _embedder(name: str) -> Any:
    require_extra("local", "torch", "sentence_transformers")
    from sentence_transformers import SentenceTransformer

    with _loading(name):
        return SentenceTransformer(name, model_kwargs=dict(WEIGHTS_ONLY))


@cache
def _entailment(name: str) -> tuple[Any, Any, int]:
    require_extra("local", "torch", "transformers")
    import torch
    from transformers import AutoConfig, AutoModelForSequenceClassification, AutoTokenizer

    with _loading(name):
        labels = {label.lower(): index for index, label in AutoConfig.from_pretrained(name).id2label.items()}
        if "entailment" not in labels:
            raise ValueError("it has no label named entailment")
        classifier = AutoModelForSequenceClassification.from_pretrained(name, **WEIGHTS_ONLY)
        tokenizer = AutoTokenizer.from_pretrained(name)
    classifier.to("cuda" if torch.cuda.is_available() else "cpu").requires_grad_(False)
    return tokenizer, classifier, int(labels["entailment"])


@contextmanager
def _loading(name: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise ModelError(f"The model {name!r} cannot be used: {cause}") from None
