PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready

.PHONY: install demo test test-slow test-gpu test-servers lint bench lock

install: $(READY)

$(READY): pyproject.toml requirements.lock
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint requirements.lock --editable '.[dev]'
	touch $@

demo: $(READY)
	$(BIN)/python -m demo

test: $(READY)
	$(BIN)/pytest -n 2 --dist loadgroup -m 'not slow and not gpu and not servers'

test-slow: $(READY)
	$(BIN)/pytest -m slow

test-gpu: $(READY)
	$(BIN)/pytest -m gpu

test-servers: $(READY)
	$(BIN)/python -m tests.servers.install
	$(BIN)/pytest -m servers

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Every interface, on toy models. docs/results/ gives the commands for real ones, which train for hours.
bench: $(READY)
	$(BIN)/python -m benchmarks.interfaces

# Pins what .venv holds. The build tag goes, so that each machine takes its own build of torch.
lock:
	$(BIN)/pip list --format=freeze --exclude chainmark --exclude pip | sed 's/+.*//' > requirements.lock
