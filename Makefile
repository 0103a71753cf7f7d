PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --constraint constraints.txt --editable
# pip compiles no bytecode for an editable install, and Python may be set never to write any.
COMPILE := $(BIN)/python -m compileall -q corefnmn nmn_lang
PYTEST := OMP_NUM_THREADS=1 $(BIN)/python -m pytest --numprocesses auto --maxprocesses 4 \
	--dist loadfile --no-loadscope-reorder

.PHONY: demo test quick lint

demo: .venv/installed
	$(BIN)/nmn run examples/05_dialog.nmn --image examples/images/grid1.png
	@echo
	@echo "To get nmn on your PATH:  source .venv/bin/activate"

test: .venv/installed-all
	$(PYTEST)

quick: .venv/installed-all
	$(PYTEST) -m 'not slow and not pretrained'

lint: .venv/installed-all
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or newer is needed: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) .
	@$(COMPILE)
	@touch $@

.venv/installed-all: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) '.[strategies,bench,dev]'
	@$(COMPILE)
	@touch $@ .venv/installed
