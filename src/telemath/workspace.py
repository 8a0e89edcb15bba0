"""An output folder that one process fills, and that a killed run goes on in."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from telemath.engine import chat
from telemath.errors import InputError
from telemath.quant.format import MANIFEST, UNFINISHED
from telemath.quant.store import write_atomically

_LOCK = ".lock"


class Workspace:
    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = Path(os.path.expanduser(folder)).resolve()
        self._require_unused()

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Call `begin` inside it, before writing. The folder is finished if the block ends without an error."""
        self.folder.mkdir(parents=True, exist_ok=True)
        try:
            with FileLock(self.folder / _LOCK, timeout=0):
                self._require_unused()
                yield
                (self.folder / UNFINISHED).unlink()
        except Timeout:
            message = f"Another process is writing to {self.folder}. Wait for it, or choose another folder."
            raise InputError(message) from None
        (self.folder / _LOCK).unlink(missing_ok=True)
        chat.forget(self.folder)

    def begin(self, job: Mapping[str, Any]) -> None:
        write_atomically(self.folder / UNFINISHED, json.dumps(job).encode())

    def earlier(self) -> dict[str, Any]:
        """What a killed run passed to `begin`."""
        try:
            return dict(json.loads((self.folder / UNFINISHED).read_bytes()))
        except (FileNotFoundError, ValueError, TypeError):
            return {}

    def _require_unused(self) -> None:
        if self.folder.is_file():
            raise InputError(f"{self.folder} is a file. Choose a new folder.")
        names = {path.name for path in self.folder.glob("[!.]*")}
        if names and UNFINISHED not in names:
            held = "already holds a checkpoint" if MANIFEST in names else "is not empty"
            raise InputError(f"{self.folder} {held}. Choose a new folder.")
