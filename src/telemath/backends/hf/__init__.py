"""Models that transformers runs: any architecture, GPTQ layers, and nested layers on Triton."""
