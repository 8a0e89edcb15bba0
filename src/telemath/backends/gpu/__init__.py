"""Nested checkpoints on CUDA, with kernels in Triton."""
