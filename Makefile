PYTHON ?= python3
BIN := .venv/bin
export VIRTUAL_ENV := $(CURDIR)/.venv
export PYO3_PYTHON := $(CURDIR)/$(BIN)/python

.PHONY: build demo test lint bench survey calibrate header capi dist

build: .venv/.group-build
	$(BIN)/maturin develop --release --quiet >/dev/null

demo: build
	$(BIN)/python examples/demo.py

test: build .venv/.group-test
	cargo test --locked -p reshuffle -p reshuffle-capi
	$(BIN)/pytest -q

lint: build .venv/.group-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	cargo fmt --check
	cargo fmt --check --manifest-path examples/rust/Cargo.toml
	cargo clippy --locked --workspace --all-targets -- -D warnings
	cargo clippy --manifest-path examples/rust/Cargo.toml --target-dir target -- -D warnings

bench: build .venv/.group-bench
	$(BIN)/python benches/speed.py $(ROWS)
	$(if $(ROWS),,$(BIN)/python benches/scaling.py)

survey: build capi .venv/.group-bench
	cargo build --locked --release -p reshuffle --example survey
	$(BIN)/python benches/survey.py $(CELLS)

calibrate: build .venv/.group-bench
	$(BIN)/python benches/calibration.py

capi:
	cargo build --locked --release -p reshuffle-capi

header:
	WRITE_HEADER=1 cargo test -p reshuffle-capi --test header

dist: .venv/.group-build
	$(BIN)/maturin build --release --locked --sdist --out dist
	cargo package --locked -p reshuffle
	$(BIN)/python tests/installs.py

$(BIN)/python:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet "pip>=25.1"

.venv/.group-%: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --group $*
	touch $@
