PYTHON ?= python3
VENV ?= .venv
# Further requirements, such as PINS='jax==0.10.2 jaxlib==0.10.2'.
PINS ?=

BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check

.PHONY: run test lint

run: $(VENV)/installed
	$(BIN)/jaxmdp evaluate access-control --method both

test: lint
	$(BIN)/pytest -q -n logical --maxprocesses 8 --dist loadfile

lint: $(VENV)/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed: pyproject.toml | $(BIN)/python
	$(PIP) -e . $(PINS)
	touch $@

# The tests need only mdpax's problems, and its own requirements bring CUDA.
$(VENV)/installed-dev: pyproject.toml | $(BIN)/python
	$(PIP) -e '.[dev]' $(PINS)
	$(PIP) --no-deps mdpax
	touch $@ $(VENV)/installed
