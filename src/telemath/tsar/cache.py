"""Work that is done once for each vocabulary, and freed with it."""

from collections.abc import Callable
from functools import wraps
from typing import TypeVar
from weakref import WeakKeyDictionary

from telemath.policy import Vocabulary

T = TypeVar("T")


def per_vocabulary(build: Callable[[Vocabulary], T]) -> Callable[[Vocabulary], T]:
    """Caches what `build` returns, which must not refer to the vocabulary."""
    built: WeakKeyDictionary[Vocabulary, T] = WeakKeyDictionary()

    @wraps(build)
    def cached(vocabulary: Vocabulary) -> T:
        if vocabulary not in built:
            built[vocabulary] = build(vocabulary)
        return built[vocabulary]

    return cached
