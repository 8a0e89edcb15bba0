"""Segments real reasoning traces, and compares their phases with a model-labelled sample.

    python evals/tsar/phases.py TRACES

TRACES is a folder of `reasoning-*.jsonl` files with a `response` in each row; evals/README.md names their sources.
`labels.csv` finds each labelled thought by the SHA-1 of its text.
"""

import csv
import hashlib
import json
import sys
from collections import Counter
from pathlib import Path
from statistics import median

from scipy.stats import binomtest

from telemath.tsar.exits import thinking_loop
from telemath.tsar.phases import DEFAULT, NAMES, PAPER
from telemath.tsar.text import END_THINK, THINK
from telemath.tsar.thoughts import segment


def main(folder: Path) -> None:
    rows = (row for path in sorted(folder.glob("reasoning-*.jsonl")) for row in path.read_bytes().splitlines())
    replies = [json.loads(row)["response"] for row in rows]
    with Path(__file__).with_name("labels.csv").open(encoding="utf-8", newline="") as file:
        labels = list(csv.DictReader(file))

    loops: Counter[tuple[bool, bool]] = Counter()
    for reply in replies:
        thinking, closed, _ = reply.partition(END_THINK)
        loop = thinking_loop()
        loop.feed(thinking)
        loops[bool(closed), loop.found] += 1
    for closed, which in ((True, "closes"), (False, "never closes")):
        print(f"loops in thinking that {which}: {loops[closed, True]} of {loops[closed, True] + loops[closed, False]}")

    for name, classifier in (("default", DEFAULT), ("paper", PAPER)):
        traces = [segment(reply, thinking=not reply.startswith(THINK), classify=classifier) for reply in replies]
        counts = Counter(phase for trace in traces for phase, _ in trace)
        print(f"{name}: {len(traces)} traces, {counts.total()} thoughts, median {median(map(len, traces)):g} a trace")
        print("  " + ", ".join(f"{phase} {counts[phase] / counts.total():.0%}" for phase in NAMES))

        found = {
            (index, hashlib.sha1(text.encode()).hexdigest()[:12]): phase
            for index, trace in enumerate(traces)
            for phase, text in trace
        }
        for sample in ("tuning", "report"):
            chosen = [row for row in labels if row["sample"] == sample]
            pairs = Counter((row["phase"], found[int(row["trace"]), row["sha1"]]) for row in chosen)
            agreed = sum(pairs[phase, phase] for phase in NAMES)
            low, high = binomtest(agreed, len(chosen)).proportion_ci(method="wilson")
            recall = (f"{p} {pairs[p, p]}/{sum(pairs[p, other] for other in NAMES)}" for p in NAMES)
            print(f"  {sample}: {agreed}/{len(chosen)} agree ({low:.0%}-{high:.0%}); {', '.join(recall)}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
