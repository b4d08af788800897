PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
READY := $(VENV)/.ready
UV := $(BIN)/uv
LOCK := $(UV) pip compile -q --python-version 3.11 --universal --no-header --no-annotate

OLDEST := $(VENV)-oldest
# The week of Airflow 3.1.6. What it leaves unpinned has since moved on without it.
OLDEST_ERA := --exclude-newer 2026-01-20T00:00:00Z
OLDEST_IN_PROCESS := tests/operators tests/formats tests/cluster/test_tasks.py
OLDEST_UNDER_AIRFLOW := $(patsubst %,tests/e2e/test_%.py,cancelling examples history limits pages retries shared_examples triggerers)

TRIAL := $(VENV)/trial
TRIAL_INSTALL := rm -rf $(TRIAL) && $(UV) build -q --python $(BIN)/python --wheel -o $(TRIAL) && \
	$(UV) pip install -q --python $(BIN)/python --target $(TRIAL) -c requirements-dev.txt $(TRIAL)/*.whl

DEPLOYED := $(patsubst %,tests/e2e/test_%.py,deployed history pages) \
	tests/e2e/test_on_call.py::test_the_usage_of_a_known_set_of_runs

NEWEST_KUEUE := 0.19.2
CLUSTER_TESTS := $(BIN)/pytest -m "cluster and not exclusive and not slow and not deployed" -n 3 --dist loadgroup && \
	$(BIN)/pytest -m exclusive
# Starts a sandbox named after the target, which is stopped however the recipe's line ends.
OWN_SANDBOX = export SANDBOX_DIR="$(CURDIR)/.sandbox-$(@:test-%=%)"; \
	trap '$(BIN)/python -m sandbox down' EXIT; trap 'exit 130' INT TERM; \
	$(BIN)/python -m sandbox up

# Without cached bytecode, every process that imports Airflow compiles it anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-slow test-oldest test-deployed test-newest test-ipv6 check lint manual chaos soak bench up down lock parts browser offline-cache tools manifests

demo: $(READY)  ## Run three Spark jobs from Airflow on quota for one
	$(BIN)/python -m sandbox.demo

test: $(READY)  ## Lint, types, layers, all but the slow tests, and the quick part of test-oldest
	$(MAKE) --no-print-directory -j 3 check parts browser $(OLDEST)/.ready
	$(BIN)/python -m sandbox up
	$(OLDEST)/bin/pytest -n 2 $(OLDEST_IN_PROCESS)
	$(CLUSTER_TESTS)

test-slow: browser tools up  ## The tests that take minutes each
	$(BIN)/pytest -m slow -n 2 --dist loadgroup

test-oldest: $(OLDEST)/.ready browser up  ## The lifecycle on the oldest Airflow and dependencies
	$(OLDEST)/bin/pytest -m "not slow" -n 2 --dist loadgroup $(OLDEST_IN_PROCESS) $(OLDEST_UNDER_AIRFLOW)

test-deployed: browser up  ## Airflow on PostgreSQL, with two schedulers and two triggerers
	$(BIN)/python -c 'from sandbox.airflow.postgres import POSTGRESQL; POSTGRESQL.get()'
	$(BIN)/pytest --deployed -k "not autosize" $(DEPLOYED)

test-newest: $(READY) browser offline-cache tools  ## The cluster tests on the newest Kueue, with its defaults
	export SANDBOX_KUEUE=$(NEWEST_KUEUE); $(OWN_SANDBOX) && $(CLUSTER_TESTS)

test-ipv6: $(READY)  ## The tests that depend on pods' addresses, on an IPv6 cluster
	export SANDBOX_IP_FAMILY=ipv6; $(OWN_SANDBOX) && $(BIN)/pytest -m ipv6

check: lint manual offline-cache tools  ## The part that needs no cluster
	$(BIN)/pytest -m "not cluster" -n 2

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

manual: $(READY)  ## Build the manual into site/. A broken link fails it
	$(BIN)/mkdocs build --strict

chaos: up  ## 200 jobs while runners, the API server, Kueue and pods are killed
	$(BIN)/python -m tests.chaos.storm

# At Go's default, a third of the API server's CPU time goes to garbage collection.
soak: $(READY)  ## 10,000 runs of every kind on simulated nodes, under those faults and more
	export GOGC=400; $(OWN_SANDBOX) && $(BIN)/python -m tests.soak

bench: $(READY)  ## Measure against the peers and at scale, on a sandbox of its own
	$(BIN)/python -m benchmarks

up: $(READY)  ## Start the sandbox cluster
	$(BIN)/python -m sandbox up

down: $(READY)  ## Stop it
	$(BIN)/python -m sandbox down

parts: $(READY)  ## Build the sandbox's parts, on whatever CPU the checks leave
	nice $(BIN)/python -m sandbox build

tools: $(READY)  ## Fetch Helm, Prometheus and actionlint, unless they are there
	$(BIN)/python -m sandbox.tools

manifests: $(READY)  ## Generate the plain manifests in deploy/ from the chart
	$(BIN)/python -m sandbox.plain_manifests

browser:  ## Install Chromium, unless there is one
	command -v chromium || command -v chromium-browser || command -v google-chrome || \
		{ apt-get update && apt-get install -y --no-install-recommends chromium fonts-dejavu-core; }

offline-cache: $(READY)  ## Put all that tests/install needs in uv's cache, unless it is there
	(export UV_OFFLINE=1; $(TRIAL_INSTALL)) 2>/dev/null || ($(TRIAL_INSTALL))
	rm -rf $(TRIAL)

# The floors leave wrapt open, because the tests' s3fs needs an older one than Airflow would get.
lock: $(READY)  ## Pin both environments anew
	$(LOCK) pyproject.toml --group dev --group docs -o requirements-dev.txt
	$(LOCK) $(OLDEST_ERA) pyproject.toml --all-extras --resolution lowest-direct --upgrade \
		--no-emit-package wrapt -o $(VENV)/floors.txt
	$(LOCK) $(OLDEST_ERA) $(VENV)/floors.txt --group dev --upgrade -o requirements-oldest.txt

$(READY): pyproject.toml requirements-dev.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: set PYTHON")'
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	$(BIN)/pip install -q -c requirements-dev.txt uv
	$(UV) pip install -q --compile-bytecode --python $(BIN)/python -r requirements-dev.txt -e .
	touch $@

$(OLDEST)/.ready: pyproject.toml requirements-oldest.txt | $(READY)
	$(UV) venv -q --allow-existing --python $(BIN)/python $(OLDEST)
	$(UV) pip install -q --exact --python $(OLDEST)/bin/python -r requirements-oldest.txt -e .
	touch $@
