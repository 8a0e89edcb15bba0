import pytest

SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.fixture(scope="session")
def runner():
    from telemath import backends
    from telemath.engine.runner import Runner
    from telemath.engine.vocabulary import Vocabulary

    backend = backends.load(SMALL_MODEL)
    runner = Runner(backend, Vocabulary(backend.folder))
    yield runner
    runner.close()
