"""Both frameworks and the eval over HTTP, using only the base install. Run as `python -m tests.hosts.base_install`."""

import json
import os
import tempfile
import urllib.request
from pathlib import Path

import dspy
from langchain_core.language_models import SimpleChatModel
from langchain_core.messages import convert_to_openai_messages

from telemath.dspy import TeleMathLangSolve
from telemath.evaluation import evaluate
from telemath.langchain import telemathlang_chain
from tests.hosts.replies import MISCALCULATED, QUESTION, RIGHT
from tests.hosts.server import Server


class ChatOverHTTP(SimpleChatModel):
    """The base install has no provider package."""

    url: str

    def _call(self, messages, stop=None, run_manager=None):
        body = json.dumps({"model": "test", "messages": convert_to_openai_messages(messages)}).encode()
        with urllib.request.urlopen(f"{self.url}/chat/completions", body) as response:
            return json.load(response)["choices"][0]["message"]["content"]

    @property
    def _llm_type(self):
        return "http"


def main():
    os.environ["LITELLM_LOCAL_MODEL_COST_MAP"] = "true"  # or DSPy downloads a price list on its first call
    with Server() as server, tempfile.TemporaryDirectory() as folder:
        server.script(MISCALCULATED, RIGHT, MISCALCULATED, RIGHT)
        dspy.configure(lm=dspy.LM("openai/test", "chat", api_base=server.url, api_key="key", cache=False))
        data = Path(folder, "problems.csv")
        data.write_text(f"question,answer\n{QUESTION},48\n")
        results = {
            "dspy": TeleMathLangSolve()(question=QUESTION).answer,
            "langchain": telemathlang_chain(ChatOverHTTP(url=server.url)).invoke(QUESTION).answer,
            "accuracy": evaluate(data, "test", api_base=server.url, out=folder).accuracy,
        }
    print(json.dumps(results))


if __name__ == "__main__":
    main()
