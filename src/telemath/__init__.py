"""Cheaper LLM reasoning: terse checked traces, and precision that follows the reasoning phase."""
