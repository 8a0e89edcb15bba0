from contextlib import ExitStack, closing

import pytest

from telemath import backends
from telemath.engine.runner import Runner
from telemath.engine.vocabulary import Vocabulary
from tests.engine.support import Watched


@pytest.fixture(scope="package")
def backend(tiny_checkpoint):
    """For working out what a runner should give."""
    with closing(backends.load(tiny_checkpoint)) as backend:
        yield backend


@pytest.fixture(scope="package")
def vocabulary(tiny_checkpoint):
    """No token ends a reply, since a random model would write one at any time."""
    vocabulary = Vocabulary(tiny_checkpoint)
    vocabulary.eos = frozenset()
    return vocabulary


@pytest.fixture
def start(tiny_checkpoint, vocabulary):
    """Starts a runner with empty caches."""
    with ExitStack() as stack:

        def start(memory=None, vocabulary=vocabulary):
            runner = Runner(Watched(backends.load(tiny_checkpoint)), vocabulary, memory)
            stack.callback(runner.close)
            stack.callback(runner.backend.open.set)
            return runner

        yield start
