"""The CPU backend: the whole decoder step in compiled code, over nested bit-planes."""
