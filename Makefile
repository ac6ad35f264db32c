PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin

export AWS_EC2_METADATA_DISABLED = true

.PHONY: demo test test-flink test-slow lint bench

demo: $(VENV)/.demo
	$(BIN)/python pipelines/demo.py

test: $(VENV)/.dev
	$(BIN)/pytest -n 2 --dist loadgroup -m "not slow"

test-flink: $(VENV)/.dev
	$(BIN)/pytest -m "flink and not slow"

test-slow: $(VENV)/.dev
	$(BIN)/pytest -m slow

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: $(VENV)/.dev
	$(BIN)/python -m benchmarks $(CASES)

$(VENV)/.demo $(VENV)/.dev: $(VENV)/.%: pyproject.toml
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --disable-pip-version-check -e ".[$*]"
	touch $@
