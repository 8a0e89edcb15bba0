import dspy
import pytest

from tests.hosts.server import Server


@pytest.fixture
def server():
    with Server() as running:
        yield running


@pytest.fixture
def lm(server):
    """A real `dspy.LM` on the server, configured for the test."""
    model = dspy.LM("openai/test", "chat", api_base=server.url, api_key="key", cache=False, num_retries=0)
    with dspy.context(lm=model):
        yield model
