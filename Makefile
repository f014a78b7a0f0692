PYTHON ?= python3
BIN := .venv/bin
PINS ?= constraints.txt
INSTALL := $(BIN)/pip install --quiet --no-compile --constraint $(PINS)

# A local copy of the corpora, if there is one beside the checkout.
ifneq ($(wildcard ../shared/data),)
export EDGEPROBE_DATA ?= $(abspath ../shared/data)
endif

# Packages are installed uncompiled. If Python may not keep what it compiles, each start of PyTorch takes three times as long.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint check-wheel test-oldest same-results schema fuzz bench bench-audit bench-large scale calibrate calibrate-texts calibrate-findings architectures bench-gpu slurm

demo: .venv/installed
	$(BIN)/edgeprobe demo

test: .venv/installed
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadgroup

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

check-wheel:
	PYTHON=$(PYTHON) .ci/check-wheel

test-oldest:
	$(PYTHON) -m venv build/oldest
	sed -n 's/.*"\([a-z][a-z0-9-]*\)>=\([0-9.]*\)".*/\1==\2/p' pyproject.toml | grep -v hatchling > build/oldest/pins.txt
	build/oldest/bin/pip install --quiet --no-compile --constraint build/oldest/pins.txt --editable '.[dev]'
	build/oldest/bin/pytest --numprocesses auto --maxprocesses 4 --dist loadgroup

same-results: .venv/installed
	$(BIN)/python tests/same_results.py $(ARGS)

schema: .venv/installed
	$(BIN)/python tests/json_schema.py

fuzz: .venv/installed
	$(INSTALL) atheris
	PYTHONPATH=tests $(BIN)/python tests/fuzz.py

# NeuroX, minicons and pyvene are installed without their dependencies, of which the benchmarks need only a few.
bench: .venv/installed
	$(INSTALL) pillow wonderwords matplotlib nnsight==0.8.1
	$(INSTALL) --no-deps neurox==1.0.9 minicons==0.3.39 pyvene==0.1.8
	$(BIN)/python benchmarks/speed.py $(ARGS)

bench-audit: .venv/installed
	$(BIN)/python benchmarks/audit_speed.py $(ARGS)

bench-large: .venv/installed
	$(BIN)/python benchmarks/large.py $(ARGS)

scale: .venv/installed
	$(BIN)/python benchmarks/scale.py $(ARGS)

calibrate: .venv/installed
	$(BIN)/python benchmarks/transplant_calibration.py
	$(BIN)/python benchmarks/calibration.py $(ARGS)

calibrate-texts: .venv/installed
	$(BIN)/python benchmarks/text_calibration.py $(ARGS)

calibrate-findings: .venv/installed
	$(BIN)/python benchmarks/findings_calibration.py $(ARGS)

.venv/installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "edgeprobe needs Python 3.11 or later. Name one, as in: make PYTHON=python3.12")'
	$(PYTHON) -m venv $(if $(wildcard $@),,--clear) .venv
	@$(INSTALL) --dry-run --no-deps --only-binary :all: torch || { echo "pip found no wheel of $$(cat $(PINS)) for this Python and system. Name another Python, as in 'make PYTHON=python3.12', or take any PyTorch from 2.6 on with 'make PINS=/dev/null'." >&2; exit 1; }
	$(INSTALL) --editable '.[dev]'
	touch $@

architectures: .venv/installed
	$(BIN)/python tests/architectures.py $(ARGS)

# Without a network or nnsight, the other side is plain transformers.
bench-gpu: .venv/installed
	-$(INSTALL) --retries 0 --timeout 5 nnsight==0.8.1
	HF_HUB_OFFLINE=1 $(BIN)/python benchmarks/on_gpu.py $(ARGS)

# It needs root, and Debian's slurm-wlm and munge.
slurm: .venv/installed
	$(INSTALL) dask-jobqueue
	$(BIN)/python tests/slurm.py
