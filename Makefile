PYTHON ?= python$(shell cat .python-version)
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
export PATH := $(BIN):$(PATH)

.PHONY: install demo test lint bench gpu-check

install: $(VENV)/installed

$(VENV)/installed: setup.py constraints.txt .python-version
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	@$(BIN)/python -c 'import sys; sys.exit(sys.version_info < (3, 14) and "$(VENV) has a Python before 3.14; delete it")'
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[all]'
	$(BIN)/pip install --quiet --no-deps fairseq==0.12.2
	touch $@

demo: install
	examples/demo/run.sh runs/demo

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test: lint
	OMP_NUM_THREADS=1 $(BIN)/pytest -q --numprocesses 2 --dist loadfile

bench: install
	$(BIN)/python -m benchmarks $(ARGS)

gpu-check: install
	PYTHONPATH=tests $(BIN)/python -m benchmarks.gpu_check
