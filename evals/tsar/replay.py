"""Compares the exit rules on real thinking, teacher-forced through a stand-in model.

    python evals/tsar/replay.py MODEL TRACES OUT.jsonl [COUNT]

TRACES is as for phases.py. Each rule is the real policy. It reads the trace with the stand-in's log-probabilities, and
its probes run on the stand-in. Where it exits, its closing words and "Answer: \\boxed" are appended, and the stand-in
fills the box. Run it again to resume.
"""

import json
import random
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

from telemath import backends, grade
from telemath.backends.base import Backend, Cache, Run
from telemath.backends.measure import log_softmax
from telemath.engine.vocabulary import Vocabulary
from telemath.evaluation.paired import Paired
from telemath.lang.styles import messages
from telemath.policy import Force, Probe, Token
from telemath.tsar import Tsar
from telemath.tsar.settings import AutoExit, EarlyExit, S1Exit
from telemath.tsar.text import ANSWER_LINE, CLOSE, END_THINK, THINK, Box
from telemath.tsar.thoughts import segment

WIDTH, LONGEST, CHUNK, ANSWER_TOKENS = 8, 2000, 128, 32
RULES: dict[str, EarlyExit] = {
    "none": None,
    "auto": "auto",
    "auto, threshold 0.9": AutoExit(threshold=0.9),
    "auto, one probe": AutoExit(agreement=1),
    "deer": "deer",
    "paper": "paper",
    "s1, 512": S1Exit(budget=512),
    "nothinking": "nothinking",
}


class Replay:
    """One trace. Every rule shares its forward passes, and any probe that two rules ask for at the same place."""

    def __init__(self, backend: Backend, vocabulary: Vocabulary, question: str, thinking: str) -> None:
        self.backend, self.vocabulary = backend, vocabulary
        chat = messages(question, "cot", shots=0)
        prompt = vocabulary.tokenizer.apply_chat_template(chat, add_generation_prompt=True, tokenize=False)
        self.prompt, self.script = vocabulary.encode(f"{prompt}{THINK}\n"), vocabulary.encode(thinking)
        self.cache = backend.new_cache()
        self.tokens = list(self._teacher_forced())
        self._boxes: dict[tuple[int, tuple[int, ...], int], list[Token]] = {}

    def under(self, rule: EarlyExit) -> dict[str, Any]:
        card, room = self.backend.card, self.backend.context
        policy = Tsar(WIDTH, rule, card=card, vocabulary=self.vocabulary, thinking=True, max_tokens=room)
        action: object = policy.start()
        read = 0
        while not isinstance(action, Force) and read < len(self.tokens):
            action = policy.accept(self.tokens[read])
            read += 1
            if isinstance(action, Probe):
                action = policy.probed(self.box(read, tuple(action.tokens), action.max_tokens))
        closing = action.tokens if isinstance(action, Force) else self.vocabulary.encode(CLOSE)
        written = self.box(read, (*closing, *self.vocabulary.encode(ANSWER_LINE)), ANSWER_TOKENS)
        box = Box("".join(token.text for token in written))
        return {
            "exited": isinstance(action, Force),
            "thinking": read + len(closing),
            "probes": policy.report()["probe_tokens"],
            "answer": box.content if box.closed else "",
        }

    def box(self, read: int, opening: tuple[int, ...], most: int) -> list[Token]:
        if (read, opening, most) not in self._boxes:
            self._boxes[read, opening, most] = self._box(read, opening, most)
        return self._boxes[read, opening, most]

    def _teacher_forced(self) -> Iterator[Token]:
        decode, inputs = self.vocabulary.decoder(), [self.prompt[-1], *self.script[:-1]]
        self._run(self.cache, self.prompt[:-1], 0)
        for start in range(0, len(inputs), CHUNK):
            chunk = inputs[start : start + CHUNK]
            for token, row in zip(self.script[start:], self._run(self.cache, chunk, len(chunk)), strict=False):
                yield Token(token, decode(token), WIDTH, partial(log_softmax, row))

    def _box(self, read: int, opening: tuple[int, ...], most: int) -> list[Token]:
        """Greedy tokens up to the end of a box, after `read` tokens of the trace and then `opening`."""
        fork, decode = self.cache.fork(), self.vocabulary.decoder()
        fork.trim(len(self.prompt) + read - 1)
        waiting = [[*self.prompt, *self.script][len(fork)], *opening]
        tokens: list[Token] = []
        while len(tokens) < most and not Box("".join(token.text for token in tokens)).closed:
            row = self._run(fork, waiting, 1)[0]
            waiting = [int(row.argmax())]
            tokens.append(Token(waiting[0], decode(waiting[0]), WIDTH, partial(log_softmax, row)))
            if waiting[0] in self.vocabulary.eos:
                break
        return tokens

    def _run(self, state: Cache, tokens: list[int], outputs: int) -> Any:
        return self.backend.forward([Run(state, tokens, [WIDTH] * len(tokens), outputs)])[0][:, : self.vocabulary.size]


def eligible(folder: Path, vocabulary: Vocabulary) -> list[dict[str, Any]]:
    """In a fixed random order: traces that close their thinking within `LONGEST` tokens, and have a transition."""
    lines = (line for path in sorted(folder.glob("reasoning-*.jsonl")) for line in path.read_bytes().splitlines())
    traces = []
    for index, row in enumerate(map(json.loads, lines)):
        thinking, closed, _ = row["response"].removeprefix(THINK).partition(END_THINK)
        if closed and len(vocabulary.encode(thinking)) <= LONGEST and len(segment(thinking, thinking=True)) > 1:
            traces.append({**row, "trace": index, "thinking": thinking.strip()})
    random.Random(0).shuffle(traces)
    return traces


def report(rows: list[dict[str, Any]]) -> None:
    def right(name: str) -> list[bool]:
        return [bool(grade(f"{ANSWER_LINE}{{{row[name]['answer']}}}", row["gold"])) for row in rows]

    def mean(name: str, key: str) -> float:
        return fmean(row[name][key] for row in rows)

    for name in RULES:
        exits = [is_right for row, is_right in zip(rows, right(name), strict=True) if row[name]["exited"]]
        saved = 1 - (mean(name, "thinking") + mean(name, "probes")) / mean("none", "thinking")
        paired = Paired.of(right("none"), right(name))
        low, high = paired.interval()
        print(
            f"{name}: {len(exits)} exits, {sum(exits)} of them right; {mean(name, 'thinking'):.0f} thinking and "
            f"{mean(name, 'probes'):.0f} probe tokens, {saved:.0%} saved; {sum(right(name))}/{len(rows)} right, "
            f"{paired.fixed} fixed, {paired.broken} broken, {paired.gain:+.1%} ({low:+.1%} to {high:+.1%})"
        )


def main(model: str, folder: str, out: str, count: str = "60") -> None:
    backend, path = backends.load(model), Path(out)
    vocabulary = Vocabulary(backend.folder)
    rows = [json.loads(line) for line in path.read_bytes().splitlines()] if path.exists() else []
    traces = eligible(Path(folder), vocabulary)
    print(f"{count} of {len(traces)} eligible traces")
    for trace in traces[len(rows) : int(count)]:
        replay = Replay(backend, vocabulary, trace["question"], trace["thinking"])
        rows.append({"trace": trace["trace"], "gold": trace["answer"]})
        rows[-1] |= {name: replay.under(rule) for name, rule in RULES.items()}
        with path.open("a", encoding="utf-8") as file:
            print(json.dumps(rows[-1]), file=file)
    backend.close()
    report(rows[: int(count)])


if __name__ == "__main__":
    main(*sys.argv[1:])
