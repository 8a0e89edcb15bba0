import json
import subprocess
import sys
from pathlib import Path

_WITHOUT_EXTRAS = """
import sys
sys.modules.update(dict.fromkeys(["torch", "numba", "transformers", "llguidance", "safetensors"]))
from tests.hosts.base_install import main
main()
"""


def test_hosted_models_need_nothing_from_the_local_extra():
    root = Path(__file__).parents[2]
    output = subprocess.check_output([sys.executable, "-c", _WITHOUT_EXTRAS], cwd=root)
    assert json.loads(output) == {"dspy": "48", "langchain": "48", "accuracy": 1}
