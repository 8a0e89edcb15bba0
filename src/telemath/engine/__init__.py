"""The generation loop, and chat on top of it."""

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
