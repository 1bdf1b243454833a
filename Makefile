PYTHON ?= python3
BIN := .venv/bin
# The tests start hundreds of processes, which would each compile all that they import.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: install demo check test lint faults benchmarks figures generate lock

install: .venv/installed  ## Create .venv from the lock file

.venv/installed: requirements.lock pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --no-compile --require-hashes --requirement requirements.lock
	$(BIN)/pip install --quiet --no-deps --no-build-isolation --editable .
	touch $@

demo: install  ## The whole loop on an embedded broker
	$(BIN)/afterwit demo

check: lint  ## Lint and the fast tests, which need no server
	$(BIN)/pytest --numprocesses 2 --dist loadfile --quiet -m "not (kafka or postgres or browser or slow)"

test: install  ## All tests; those on Apache Kafka need Java 17+ and Maven
	$(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

faults: install  ## The long fault test: 1,000,000 turns and 100 faults on three Kafka nodes; 25 minutes
	$(BIN)/python -m tests.benchmarks.faults

benchmarks: install  ## Speed, memory and cost; run it on an idle machine
	for name in speed spans memory wide hanging_model cost tracing learning reads store; do $(BIN)/python -m tests.benchmarks.$$name || exit; done

figures: install  ## Accuracy, and speed on real files; needs the evaluation data (docs/development.md)
	for name in otlp formats transcripts ranker effect policies files; do $(BIN)/python -m tests.benchmarks.$$name || exit; done

generate: install  ## Rewrite schemas/ and the references in docs/ from the code
	$(BIN)/python -m tests.support.generated

lock:  ## Needs uv
	uv pip compile --quiet --universal --python-version 3.11 --generate-hashes --no-header --no-annotate \
		pyproject.toml --group dev --output-file requirements.lock
