"""What keeps samples from varying, in either host."""

from collections.abc import Mapping
from typing import Any

from telemath.errors import InputError

AT_ONCE = 32
"""Samples in flight."""
_LEAST_TOP_P = 0.5


def pinning(options: Mapping[str, Any]) -> set[str]:
    """The options, besides the temperature, that would make every sample the same or nearly so."""
    top_p = options.get("top_p")
    found = {
        "seed": options.get("seed") is not None,
        "top_k": options.get("top_k") == 1,
        "top_p": top_p is not None and top_p < _LEAST_TOP_P,
    }
    return {name for name, pins in found.items() if pins}


def unpinned(options: Mapping[str, Any]) -> dict[str, Any]:
    """A call's options, less those that would override how its model samples."""
    dropped = {*pinning(options), "temperature", "cache"}
    return {name: value for name, value in options.items() if name not in dropped}


class Watch:
    """A program may keep its model out of reach, as in a closure. If that is greedy or cached, agreement is false."""

    def __init__(self) -> None:
        self._varied: list[bool] = []  # appended to from many threads
        self._hits: list[None] = []

    def saw(self, options: Mapping[str, Any]) -> None:
        """Note a call to a model."""
        self._varied.append(options.get("temperature") != 0 and not options.get("cache") and not pinning(options))

    def saw_cache_hit(self) -> None:
        self._hits.append(None)

    def check(self, samples: int) -> None:
        """Every sample should rest on a call of its own that could have gone another way."""
        if (self._hits or not all(self._varied)) and sum(self._varied) - len(self._hits) < samples:
            raise InputError(
                "The program calls a model that is greedy, seeded or cached, from code that cannot be reached to "
                "change it, so its samples would all agree. Give that model a temperature, no seed and cache=False."
            )
