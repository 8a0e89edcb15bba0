"""Models that transformers runs: any architecture, and GPTQ layers."""
