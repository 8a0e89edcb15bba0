import os
from contextlib import contextmanager

import pytest
import torch

os.environ["LITELLM_LOCAL_MODEL_COST_MAP"] = "true"  # or DSPy downloads a price list on its first call
if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"  # before anything imports Triton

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


@contextmanager
def private_cache(folder):
    """Converted models go to `folder`. Compiled kernels, which are slow to make, stay in the user's cache."""
    from telemath.quant.store import cache_root

    kernels = cache_root() / "kernels"
    kernels.mkdir(parents=True, exist_ok=True)
    (folder / "kernels").symlink_to(kernels, target_is_directory=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TELEMATH_CACHE", str(folder))
        yield folder


@pytest.fixture
def model_cache(tmp_path_factory):
    with private_cache(tmp_path_factory.mktemp("cache")) as folder:
        yield folder


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory):
    """The folder of a random two-layer Llama. Copy it before changing it."""
    from tests.quant.tiny import save_model

    return save_model(tmp_path_factory.mktemp("tiny"))


@pytest.fixture(scope="session")
def tiny_checkpoint(tiny_model, tmp_path_factory):
    """The folder of its instant checkpoint."""
    from telemath import backends

    with private_cache(tmp_path_factory.mktemp("cache")):
        return backends.locate(tiny_model)
