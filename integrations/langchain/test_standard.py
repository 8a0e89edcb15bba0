"""LangChain's own conformance suites, on a real model. TELEMATH_TEST_MODEL chooses another."""

import os
from functools import partialmethod

import pytest
from langchain_tests.integration_tests import ChatModelIntegrationTests
from langchain_tests.unit_tests import ChatModelUnitTests

from telemath import backends
from telemath.langchain import ChatTSAR
from tests.conftest import SMALL_MODEL

MODEL = os.environ.get("TELEMATH_TEST_MODEL", SMALL_MODEL)


class TestUnit(ChatModelUnitTests):
    chat_model_class = ChatTSAR
    chat_model_params = property(lambda self: {"model": MODEL})


class TestIntegration(ChatModelIntegrationTests):
    chat_model_class = ChatTSAR
    chat_model_params = property(lambda self: {"model": MODEL, "max_tokens": 512})
    supports_json_mode = True
    supports_anthropic_inputs = True

    @property
    def structured_output_kwargs(self):
        """Greedy jokes of the 135M model end on one processor, and go round in circles on another."""
        return {"temperature": 1, "seed": 0} if MODEL == SMALL_MODEL else {}

    @pytest.fixture(autouse=True)
    def one_customer(self, request, monkeypatch):
        """The 135M model may describe the same customer in call after call."""
        if MODEL == SMALL_MODEL and request.function.__name__ == "test_unicode_tool_call_integration":
            monkeypatch.setattr(ChatTSAR, "bind_tools", partialmethod(ChatTSAR.bind_tools, parallel_tool_calls=False))

    @property
    def model_override_value(self):
        return str(backends.locate(MODEL))  # another name for the same weights

    @property
    def supported_usage_metadata_details(self):
        return {"invoke": ["cache_read_input"], "stream": ["cache_read_input"]}

    def invoke_with_cache_read_input(self, *, stream=False):
        model = ChatTSAR(model=MODEL, max_tokens=1, streaming=stream)
        model.invoke("Count the sheep.")
        return model.invoke("Count the sheep.")

    @pytest.mark.xfail(MODEL == SMALL_MODEL, reason="The 135M model calls a tool only when it is made to.", strict=True)
    @pytest.mark.parametrize("model", [{}, {"output_version": "v1"}], indirect=True)
    def test_agent_loop(self, model):
        super().test_agent_loop(model)
