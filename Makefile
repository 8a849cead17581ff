PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip

.PHONY: setup run test test-all lint bench lock

setup: .venv/installed

# torch goes first and alone, so that the build for this machine is chosen before anything else asks for one.
.venv/installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "sweep needs Python 3.11 or later: try `make PYTHON=python3.11`.")'
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(PIP) install --quiet --constraint constraints.txt torch
	$(PIP) install --quiet --constraint constraints.txt --editable '.[dev,megatron]'
	touch $@

run: setup
	$(BIN)/sweep run afqmc.yaml $(ARGS)

test: setup
	$(BIN)/python -m pytest -m 'not heavy' $(ARGS)

test-all: setup
	$(BIN)/python -m pytest $(ARGS)

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: setup
	$(BIN)/python benchmarks/startup.py

# Pins what is installed. torch loses its build label and its CUDA libraries are left out, so any build fits.
lock:
	{ echo '# The versions that were tested. `make lock` writes this file.'; \
	  $(PIP) freeze --exclude-editable | sed -E 's/\+[a-z0-9.]+$$//' | grep -viE '^(nvidia-.*-cu[0-9]+|cuda-|triton)'; \
	} > constraints.txt
