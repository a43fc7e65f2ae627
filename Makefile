PYTHON ?= python3
VENV := .venv

# Tests and the demo start many processes, each of which would compile the source again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint install clean

demo: $(VENV)/.has-base
	$(VENV)/bin/wayseal demo $${FILE:+"$$FILE"}

test: $(VENV)/.has-test
	$(VENV)/bin/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

lint: $(VENV)/.has-dev
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports

install: $(VENV)/.has-base

$(VENV)/bin/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.has-base: pyproject.toml | $(VENV)/bin/pip
	$(VENV)/bin/pip install --quiet --disable-pip-version-check -e .
	touch $@

$(VENV)/.has-%: pyproject.toml | $(VENV)/bin/pip
	$(VENV)/bin/pip install --quiet --disable-pip-version-check -e '.[$*]'
	touch $@

clean:
	rm -rf $(VENV) dist
