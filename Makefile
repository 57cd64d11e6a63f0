PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
OPEN_WEBUI ?= .venv-open-webui/bin/open-webui

.PHONY: demo bank test check test-messages test-local test-servers test-kills test-workers test-soak test-retries test-flood test-open-webui bench bench-tasks constraints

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

test-retries: $(VENV)/dev-ready  ## 200 requests that time out and are retried, on two servers and one store
	$(BIN)/python -m tests.server.retries 200

test-flood: $(VENV)/dev-ready  ## 500 unfinished uploads and 500 streams, on a server that may use 512 MB (Linux)
	$(BIN)/python -m benchmarks.server_flood

test-open-webui: $(VENV)/dev-ready $(OPEN_WEBUI)  ## The real Open WebUI in Chromium (a download of several GB)
	$(BIN)/python -m tests.server.open_webui $(OPEN_WEBUI)

bench: $(VENV)/dev-ready  ## CPU per conversation, beside four peers
	$(BIN)/python -m benchmarks.peers

bench-tasks: $(VENV)/dev-ready  ## Conversations finished on a real model, beside two peers (6.2 GB, and hours)
	$(BIN)/python -m benchmarks.tasks

constraints:  ## Pin the newest versions that pyproject.toml allows
	$(PYTHON) -m venv --clear .venv-pins
	.venv-pins/bin/pip install -q -e ".[dev]"
	.venv-pins/bin/pip freeze --exclude-editable > constraints.txt

.venv-open-webui/bin/open-webui:
	$(PYTHON) -m venv .venv-open-webui
	.venv-open-webui/bin/pip install -q torch==2.13.0 open-webui==0.12.4

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/demo-ready: EXTRAS = local
$(VENV)/bank-ready: EXTRAS = bank
$(VENV)/dev-ready: EXTRAS = dev
$(VENV)/demo-ready $(VENV)/bank-ready $(VENV)/dev-ready: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install -q -c constraints.txt -e ".[$(EXTRAS)]"
	touch $@
