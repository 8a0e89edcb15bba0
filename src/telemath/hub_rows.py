"""Reads a data set from the hub."""

from collections.abc import Iterator
from typing import Any
from unittest.mock import patch

from telemath.errors import InputError, require_extra


def hub_rows(name: str, split: str | None = None) -> Iterator[dict[str, Any]]:
    """`name` may end in ":config". A named split is downloaded and cached; otherwise the training split is streamed."""
    require_extra("evals", "datasets")
    import datasets

    path, _, config = name.partition(":")
    try:
        with patch.object(datasets.config, "HF_UPDATE_DOWNLOAD_COUNTS", False):  # a call to a server beside the hub
            found = datasets.load_dataset(path, config or None, split=split, streaming=split is None)
        yield from found if split else found["train" if "train" in found else next(iter(found))]
    except (OSError, ValueError, RuntimeError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise InputError(f"it is neither a file nor a readable data set on the hub: {cause}") from None
