PYTHON ?= python3
BIN := .venv/bin
PEERS := tests/support/peers

.PHONY: demo test lint docs

demo: .venv/has-fast
	$(BIN)/somwatch demo $(ARGS)

test: .venv/has-test $(if $(shell command -v npm),$(PEERS)/node_modules)
	$(BIN)/pytest -n auto --dist worksteal $(ARGS)

lint: .venv/has-test .venv/has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/has-fast
	$(BIN)/python docs/generate.py

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/has-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --progress-bar off --editable ".[$*]"
	touch $@

$(PEERS)/node_modules: $(PEERS)/package-lock.json
	cd $(PEERS) && npm ci
