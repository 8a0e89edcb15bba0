"""Nested checkpoints: their format, and how they are made."""
