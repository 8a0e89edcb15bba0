"""Feeds a reader damaged input, under a cap on memory and on each case's time.

    python -m tests.fuzz {text,nested,gptq} CASES [FIRST_SEED]

A case passes if it works or raises one of our own errors. A crash or a hang ends the process, with the seed on stderr.
"""

import faulthandler
import importlib
import os
import random
import resource
import sys
import tempfile
import traceback
from collections import Counter
from pathlib import Path

from telemath.errors import TelemathError

MEMORY, SECONDS = 4 << 30, 60


def main(target, cases, first="0"):
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY, MEMORY))
    faulthandler.enable()
    outcomes = Counter()
    with tempfile.TemporaryDirectory() as folder:
        module = importlib.import_module("tests.fuzz.text" if target == "text" else "tests.fuzz.checkpoints")
        case = getattr(module, target)(Path(folder))
        for seed in range(int(first), int(first) + int(cases)):
            os.write(2, f"\rseed {seed} ".encode())
            faulthandler.dump_traceback_later(SECONDS, exit=True)
            try:
                case(random.Random(seed))
                outcomes["read"] += 1
            except TelemathError:
                outcomes["refused"] += 1
            except Exception:
                outcomes["failed"] += 1
                traceback.print_exc(-3)
        faulthandler.cancel_dump_traceback_later()
    print(dict(outcomes))
    return bool(outcomes["failed"])


sys.exit(main(*sys.argv[1:]))
