PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo bank test check test-messages test-local test-servers test-kills test-workers test-soak bench bench-tasks constraints

demo: $(VENV)/demo-ready  ## One real conversation, on your provider or on a small local model
	$(BIN)/python -m examples.demo

bank: $(VENV)/bank-ready  ## A bank's support app, in your browser
	$(BIN)/python -m examples.bank

test: $(VENV)/dev-ready  ## No key, no large download
	$(BIN)/pytest -n auto --maxprocesses 4

check: $(VENV)/dev-ready  ## Lint, types and import layers
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test-messages: $(VENV)/dev-ready  ## The same scenarios, on Anthropic's Messages API
	$(BIN)/pytest -n auto --maxprocesses 4 --messages

test-local: $(VENV)/dev-ready  ## The real local model (a 3.4 GB download)
	$(BIN)/pytest -m real_model -s

test-servers: $(VENV)/dev-ready  ## Real Ollama and llama-server
	$(BIN)/pytest -m real_server -s tests/real_servers

test-kills: $(VENV)/dev-ready  ## 200 SIGKILLs at seeded points of a stored run
	$(BIN)/python -m tests.store.kills 200

test-workers: $(VENV)/dev-ready  ## 500 conversations on three workers, one of them killed
	$(BIN)/python -m tests.workers.takeover 500

test-soak: $(VENV)/dev-ready  ## 10,000 runs, with memory, threads and sockets watched
	$(BIN)/python -m tests.soak 10000

bench: $(VENV)/dev-ready  ## CPU per conversation, beside four peers
	$(BIN)/python -m benchmarks.peers

bench-tasks: $(VENV)/dev-ready  ## Conversations finished on a real model, beside two peers (6.2 GB, and hours)
	$(BIN)/python -m benchmarks.tasks

constraints:  ## Pin the newest versions that pyproject.toml allows
	$(PYTHON) -m venv --clear .venv-pins
	.venv-pins/bin/pip install -q -e ".[dev]"
	.venv-pins/bin/pip freeze --exclude-editable > constraints.txt

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/demo-ready: EXTRAS = local
$(VENV)/bank-ready: EXTRAS = bank
$(VENV)/dev-ready: EXTRAS = dev
$(VENV)/demo-ready $(VENV)/bank-ready $(VENV)/dev-ready: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install -q -c constraints.txt -e ".[$(EXTRAS)]"
	touch $@
