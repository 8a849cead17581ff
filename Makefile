PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip
# Two test files at a time. `ARGS=-n0` runs them in one process.
PYTEST := -m pytest -n 2 --dist loadfile

.PHONY: setup run bytecode test test-all test-conda test-newest chaos lint bench lock

setup: .venv/installed

# torch goes first and alone, so that the build for this machine is chosen before anything else asks for one.
.venv/installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "sweep needs Python 3.11 or later: try `make PYTHON=python3.11`.")'
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info >= (3, 15) and "The torch of constraints.txt has no build for Python 3.15 or later: try `make PYTHON=python3.14`.")'
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(PIP) install --quiet --constraint constraints.txt torch
	$(PIP) install --quiet --constraint constraints.txt --editable '.[dev,megatron]'
	touch $@

run: setup
	$(BIN)/sweep run afqmc.yaml $(ARGS)

# Tests start hundreds of processes, and where Python may not write bytecode each would compile our source anew.
bytecode: setup
	$(BIN)/python -m compileall -q sweeps trainables dashboards search_spaces

test: bytecode
	$(BIN)/python $(PYTEST) -m 'not heavy' $(ARGS)

test-all: bytecode .venvs/installed .venvs/frameworks/installed .venvs/transformers4/installed
	$(BIN)/python $(PYTEST) $(ARGS)
	$(MAKE) test-conda test-newest

# conda's builds of Python lack calls that others have. It needs micromamba, or another `CONDA`.
CONDA ?= micromamba
CONDA_PYTHON ?= 3.11
CONDA_ENV = .venvs/conda-$(CONDA_PYTHON)
test-conda:
	test -x $(CONDA_ENV)/bin/python || \
	  $(CONDA) create --quiet --yes --prefix $(abspath $(CONDA_ENV)) --channel conda-forge python=$(CONDA_PYTHON) pip
	$(CONDA_ENV)/bin/python -m pip install --quiet --constraint constraints.txt torch
	$(CONDA_ENV)/bin/python -m pip install --quiet --constraint constraints.txt --editable . pytest pytest-xdist hypothesis
	rm -rf $(CONDA_ENV)/afqmc && $(CONDA_ENV)/bin/sweep run afqmc.yaml --dir $(CONDA_ENV)/afqmc
	$(CONDA_ENV)/bin/python $(PYTEST) -m 'not heavy' \
	  tests/sweeps/test_gangs.py tests/sweeps/test_fresh_processes.py tests/sweeps/test_commands.py

# What a plain `pip install` would get today, where our code leans on the libraries most. torch takes several GB.
NEWEST_TESTS = tests/sweeps/test_thorough.py tests/sweeps/test_kuberay.py tests/sweeps/test_loopback.py \
  tests/sweeps/test_ray_internals.py tests/sweeps/test_gangs.py tests/sweeps/test_mirror_errors.py \
  tests/sweeps/test_activity.py
test-newest:
	test -x .venvs/newest/bin/python || $(PYTHON) -m venv .venvs/newest
	.venvs/newest/bin/pip install --quiet --upgrade --upgrade-strategy eager \
	  --editable '.[megatron,kuberay]' pytest pytest-xdist hypothesis kubernetes-validate
	.venvs/newest/bin/python $(PYTEST) $(NEWEST_TESTS)
	.venvs/newest/bin/python $(PYTEST) -m 'not heavy' tests/trainables

# What the heavy tests need besides: Debian's browsers, database and Slurm, and a venv for each of two launchers.
.venvs/installed:
	command -v chromium && command -v firefox-esr && command -v slurmd && ls /usr/lib/postgresql/*/bin/initdb || \
	  { apt-get update -qq && DEBIAN_FRONTEND=noninteractive apt-get install -y -qq \
	    chromium firefox-esr postgresql iproute2 slurmctld slurmd slurm-client munge; }
	$(PYTHON) -m venv .venvs/paddle && .venvs/paddle/bin/pip install --quiet paddlepaddle==3.3.1 setuptools
	$(PYTHON) -m venv .venvs/mindspore && .venvs/mindspore/bin/pip install --quiet mindspore==2.10.0 'numpy<2'
	touch $@

# The venvs for the hooks' tests. They take torch and the rest from .venv, by a .pth file.
.venvs/frameworks/installed: PACKAGES = trl==1.20.0 lightning==2.6.6
.venvs/transformers4/installed: PACKAGES = transformers==4.57.6
.venvs/%/installed: .venv/installed
	$(BIN)/python -m venv --without-pip $(@D)
	realpath .venv/lib/python*/site-packages > "$$(echo $(@D)/lib/python*/site-packages)/main.pth"
	$(@D)/bin/python -m pip install --quiet --no-warn-conflicts $(PACKAGES)
	touch $@

chaos: setup
	$(BIN)/python -m tests.chaos $(ARGS)

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: setup .venvs/frameworks/installed
	$(BIN)/python -m benchmarks $(ARGS)

# Pins what is installed. torch loses its build label and its CUDA libraries are left out, so any build fits.
lock:
	{ echo '# The versions that were tested. `make lock` writes this file.'; \
	  $(PIP) freeze --exclude-editable | sed -E 's/\+[a-z0-9.]+$$//' | grep -viE '^(nvidia-.*-cu[0-9]+|cuda-|triton)'; \
	} > constraints.txt
