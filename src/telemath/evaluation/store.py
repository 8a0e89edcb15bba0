"""The replies of one run, kept in a JSON Lines file that is only ever appended to."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from threading import Lock
from typing import Any

from telemath.errors import InputError, naming_file

FORMAT = 1

Key = tuple[str, int]
"""A question, and how many times the run has asked it before."""


@dataclass(frozen=True, slots=True)
class Reply:
    text: str
    cut_off: bool
    tokens: int | None
    """Output tokens, hidden reasoning included. None when the server does not say."""
    prompt_tokens: int | None
    mean_bits: float | None
    """None for a hosted model."""
    probe_tokens: int = 0
    """What a local model spent on forks, to decide on an early exit. Not part of `tokens`."""
    seconds: float | None = None
    """Its share of the run's time, which the calls in flight divide evenly."""
    exit: str | None = None
    """Why a local model's reasoning was ended for it."""
    phases: dict[str, list[int]] = field(default_factory=dict, hash=False)
    """For each phase of its reasoning: the tokens, and the sum of their widths."""
    logprob: float | None = None
    """The mean over its tokens, if log-probabilities were asked for."""

    @property
    def spent(self) -> int | None:
        """Output tokens, with those of the probes."""
        return self.tokens and self.tokens + self.probe_tokens


class Store:
    """The file's name is a hash of `settings`, so a run never meets replies that were made under other settings.

    Gold answers and verdicts are not kept: a corrected label takes effect without a new call.
    """

    def __init__(self, folder: Path, settings: Mapping[str, Any], fresh: bool = False) -> None:
        digest = hashlib.sha256(json.dumps(settings, sort_keys=True, default=repr).encode()).hexdigest()
        self.path = folder / f"{digest[:16]}.jsonl"
        self.replies: dict[Key, Reply] = {}
        self._lock = Lock()
        folder.mkdir(parents=True, exist_ok=True)
        if fresh:
            self.path.unlink(missing_ok=True)
        if self.path.exists():
            self._load()
        else:
            self._append({"settings": settings})

    def add(self, key: Key, reply: Reply) -> None:
        """Save a reply at once. Safe from any thread."""
        with self._lock:
            self._append({"question": key[0], "repeat": key[1], "reply": asdict(reply)})
            self.replies[key] = reply

    def _append(self, record: Mapping[str, Any]) -> None:
        with naming_file(self.path), self.path.open("ab") as file:  # One write, so two processes cannot interleave.
            file.write(json.dumps({"format": FORMAT, **record}, default=repr).encode() + b"\n")

    def _load(self) -> None:
        content = self.path.read_bytes()
        for number, line in enumerate(content.splitlines(), 1):
            try:
                record = json.loads(line)
            except ValueError:
                continue  # A write that a kill cut short. Its question is asked again.
            try:
                if record["format"] == FORMAT and "reply" in record:
                    self.replies.setdefault((record["question"], record["repeat"]), Reply(**record["reply"]))
                elif record["format"] != FORMAT:
                    raise InputError(f"{self.path} has format {record['format']!r}, and this release reads {FORMAT}")
            except (KeyError, TypeError) as error:
                raise InputError(f"{self.path}: line {number} is damaged. Delete the line, or start afresh.") from error
        if not content.endswith(b"\n"):
            with self.path.open("ab") as file:
                file.write(b"\n")
