# Each target sets up what it needs in .venv. Choose another interpreter with PYTHON=python3.13.
PYTHON ?= python3
BIN := .venv/bin

.PHONY: verify test lint lab notebooks check-notebooks check-install check-oldest check-wheels

verify: .venv/.core
	$(BIN)/svmqp verify

# Two processes with one BLAS thread each are quicker here than one with two.
test: .venv/.dev
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -q -n 2 --dist worksteal

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# JupyterLab opens no file above its root, and the notebooks link to ../docs.
lab: .venv/.notebooks
	$(BIN)/jupyter lab --ServerApp.root_dir=. --LabApp.default_url=/lab/tree/notebooks

notebooks: .venv/.dev
	$(BIN)/python notebooks/refresh.py

check-notebooks: .venv/.dev
	$(BIN)/python notebooks/refresh.py --check

check-install: .venv/.dev
	bash .ci/check-install $(BIN)/python

check-oldest: .venv/.dev
	bash .ci/check-oldest $(BIN)

check-wheels: .venv/.dev
	bash .ci/check-wheels $(BIN)/uv

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "svmqp needs Python 3.11 or later: try make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/.core: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	@touch $@

.venv/.%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[$*]'
	@touch $@ .venv/.core
