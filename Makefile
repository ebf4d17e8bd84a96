PYTHON ?= python3
BIN := .venv/bin
export VIRTUAL_ENV := $(CURDIR)/.venv
export PYO3_PYTHON := $(CURDIR)/$(BIN)/python

.PHONY: build demo test lint bench

build: .venv/.group-build
	$(BIN)/maturin develop --release --quiet >/dev/null

demo: build
	$(BIN)/python examples/demo.py

test: build .venv/.group-test
	cargo test --locked -p reshuffle
	$(BIN)/pytest -q

lint: build .venv/.group-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	cargo fmt --check
	cargo clippy --locked --workspace --all-targets -- -D warnings

bench: build .venv/.group-bench
	$(BIN)/python benches/speed.py $(ROWS)
	$(if $(ROWS),,$(BIN)/python benches/scaling.py)

$(BIN)/python:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet "pip>=25.1"

.venv/.group-%: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --group $*
	touch $@
