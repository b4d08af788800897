PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
READY := $(VENV)/.ready
UV := $(BIN)/uv

.PHONY: demo test check lint chaos bench up down lock

demo: $(READY)  ## Run three Spark jobs from Airflow on quota for one
	$(BIN)/python -m sandbox.demo

test: check up  ## Lint, types, layers and every test
	$(BIN)/pytest -m "cluster and not exclusive" -n 3 --dist loadgroup
	$(BIN)/pytest -m "exclusive"

check: lint  ## The part that needs no cluster
	$(BIN)/pytest -m "not cluster" -n 2

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

chaos: up  ## 200 jobs while runners, the API server, Kueue and pods are killed
	$(BIN)/python -m tests.chaos.storm

bench: $(READY)  ## Measure against the peers and at scale, on a sandbox of its own
	$(BIN)/python -m benchmarks

up: $(READY)  ## Start the sandbox cluster
	$(BIN)/python -m sandbox up

down: $(READY)  ## Stop it
	$(BIN)/python -m sandbox down

lock: $(READY)  ## Pin the development environment anew
	$(UV) pip compile -q pyproject.toml --group dev --python-version 3.11 --universal \
		--no-header --no-annotate -o requirements-dev.txt

$(READY): pyproject.toml requirements-dev.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: set PYTHON")'
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	$(BIN)/pip install -q -c requirements-dev.txt uv
	$(UV) pip install -q --compile-bytecode --python $(BIN)/python -r requirements-dev.txt -e .
	touch $@
