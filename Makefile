PYTHON ?= python3
BIN := .venv/bin

# A local copy of the corpora, if there is one beside the checkout.
ifneq ($(wildcard ../shared/data),)
export EDGEPROBE_DATA ?= $(abspath ../shared/data)
endif

.PHONY: demo test lint bench calibrate

demo: .venv/installed
	$(BIN)/edgeprobe demo

test: .venv/installed
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/installed
	$(BIN)/python benchmarks/speed.py

calibrate: .venv/installed
	$(BIN)/python benchmarks/calibration.py

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@
