"""Where converted models live, and how files get there whole."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import platformdirs
import xxhash

from telemath.errors import naming_file


def cache_root() -> Path:
    """Holds instant checkpoints and compiled kernels. All of it can be deleted."""
    return Path(os.environ.get("TELEMATH_CACHE") or platformdirs.user_cache_dir("telemath")).expanduser().resolve()


def cache_entry(source: Path) -> Path:
    """The cache's folder for the model files in `source`."""
    return cache_root() / "models" / xxhash.xxh3_64_hexdigest(os.fsencode(source.resolve()))


@contextmanager
def locked_entry(source: Path) -> Iterator[Path]:
    """`cache_entry`, for writing: other processes and threads wait their turn."""
    from filelock import FileLock

    entry = cache_entry(source)
    entry.mkdir(parents=True, exist_ok=True)
    with FileLock(entry / "lock"):
        yield entry


def write_atomically(path: Path, content: bytes) -> None:
    """Callers hold a lock on the folder, so one temporary name serves."""
    temporary = path.with_name(f".{path.name}.tmp")
    try:
        with naming_file(path), temporary.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)
