"""How every model is asked of transformers."""

from typing import Any

WEIGHTS_ONLY: dict[str, Any] = {"use_safetensors": True, "trust_remote_code": False, "use_kernels": False}
"""No pickle and no remote code. Left alone, transformers fetches kernels from the hub on a GPU, and runs them."""
