PYTHON ?= python3
BIN := .venv/bin
INSTALL = $(BIN)/uv pip install --quiet --python $(BIN)/python
# The tests start hundreds of Python processes, which must not compile every module again.
PYTEST = env -u PYTHONDONTWRITEBYTECODE $(BIN)/pytest -n auto --dist loadfile

.PHONY: demo test test-slow test-all lint install pins reference

demo: .venv/installed-for-demo
	$(BIN)/seatrial demo

test: install
	$(PYTEST) -m "not slow"

# The real local model, PostgreSQL, Chromium, installs, fuzzing and long simulations.
test-slow: install
	$(PYTEST) -m slow

test-all: test test-slow

lint: install
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

install: .venv/installed

.venv/installed: pyproject.toml requirements-dev.txt | $(BIN)/uv
	$(INSTALL) --requirements requirements-dev.txt --editable .
	touch $@

# Seatrial and the local model alone, at the pinned versions.
.venv/installed-for-demo: pyproject.toml requirements-dev.txt | $(BIN)/uv
	$(INSTALL) --constraints requirements-dev.txt --editable '.[local]'
	touch $@

# uv installs many times faster than pip, and pip is all that a new machine has.
$(BIN)/uv:
	$(PYTHON) -c 'import sys; sys.exit("Seatrial needs Python 3.11 or newer." if sys.version_info < (3, 11) else 0)'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint requirements-dev.txt uv

pins: install
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --all-extras --group dev --no-header --no-annotate \
		--output-file requirements-dev.txt pyproject.toml

reference: install
	$(BIN)/python docs/reference.py
