PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint

demo: .venv/installed
	$(BIN)/telemath solve "A baker fills 14 trays with 12 rolls each and sells 95 rolls. How many rolls are left?"

test: .venv/installed
	$(BIN)/pytest -q

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable ".[local,evals,dev]"
	touch $@
