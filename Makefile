# Each target sets up what it needs in .venv.
PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
SOURCES = pyproject.toml setup.py $(wildcard csrc/* pcfast/_native/*.pyx pcfast/_native/*.pxd)
# These two variables, where set, hold the peers' BLAS to old instructions.
BENCH = env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python -m pytest bench --benchmark-quiet

.PHONY: demo test lint bench bench-compare

demo: $(VENV)/with-nothing
	$(BIN)/python -m pcfast

test: $(VENV)/with-test
	$(BIN)/python -m pytest

lint: $(VENV)/with-test
	$(BIN)/ruff check
	$(BIN)/ruff format --check --exclude '*.md'
	PATH="$(abspath $(BIN)):$$PATH" cython-lint pcfast/_native/*.pyx pcfast/_native/*.pxd
	$(BIN)/mypy

bench: $(VENV)/with-bench
	$(BENCH) --benchmark-autosave $(ARGS)

bench-compare: $(VENV)/with-bench
	$(BENCH) -k pcfast --benchmark-compare --benchmark-compare-fail=median:15% $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/with-%: $(SOURCES) | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.$(filter-out [nothing],[$*])'
	touch $@
