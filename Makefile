PYTHON ?= $(firstword $(foreach name,python3 python3.14 python3.13 python3.12 python3.11,$(shell \
	$(name) -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null && echo $(name))))
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt --editable

.PHONY: demo demo-review test test-browser test-rabbitmq test-live bench docs

demo: .venv/installed examples/shop/shop.db
	cd examples/shop && ../../$(BIN)/uptier run "Which city has the highest total order amount in the shop database?"

demo-review: .venv/installed
	cd examples/review && ../../$(BIN)/uptier review contracts --questions questions.yaml
	cd examples/review && ../../$(BIN)/uptier review contracts --questions questions.yaml --out review.xlsx

test: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest --numprocesses 2 --dist loadfile
	@echo "RabbitMQ's tests were not run. They need the rabbitmq-server package: make test-rabbitmq"
	@echo "The dashboard's browser tests were not run. They need the chromium package: make test-browser"

test-browser: .venv/installed-dev
	$(BIN)/pytest -m browser tests/test_dashboard_browser.py

test-rabbitmq: .venv/installed-dev
	$(BIN)/pytest -m rabbitmq tests/test_brokers.py

test-live: .venv/installed-dev
	$(BIN)/pytest -m live

bench: .venv/installed-bench
	$(BIN)/python -m benchmarks.engine

docs: .venv/installed-dev
	$(BIN)/python -m tests.reference

$(BIN)/python:
	@test -n "$(PYTHON)" || { echo "Uptier needs Python 3.11 or later. Install it, or name it: make PYTHON=..."; exit 1; }
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) .
	@touch $@

.venv/installed-%: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) '.[$*]'
	@touch $@

examples/shop/shop.db: examples/shop/shop.sql | $(BIN)/python
	@rm -f $@
	$(BIN)/python -c "import sqlite3; sqlite3.connect('$@').executescript(open('$<').read())"
