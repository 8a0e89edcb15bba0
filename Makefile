PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint gpu

demo: .venv/installed
	$(BIN)/telemath solve "A baker fills 14 trays with 12 rolls each and sells 95 rolls. How many rolls are left?"

test: .venv/installed
	$(BIN)/pytest -q

gpu: .venv/installed
	$(BIN)/python -c "import torch; assert torch.cuda.is_available(), 'There is no CUDA GPU'"
	$(BIN)/pytest -q tests/backends/test_triton.py tests/backends/test_transformers.py
	$(BIN)/python benchmarks/gpu.py

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable ".[local,cuda,evals,finetune,ray,dev]"
	touch $@
