PYTHON ?= python3
VENV ?= .venv
NOTEBOOKS ?= notebooks
# uv is faster, but ignores pip's settings: behind a mirror, try `make INSTALLER=pip`.
INSTALLER ?= uv

BIN := $(abspath $(VENV))/bin
# Notebook kernels are started as `python`, so the environment has to come first.
export PATH := $(BIN):$(PATH)
PY := "$(BIN)/python"
install.pip := $(PY) -m pip install -q -c constraints.txt
# Bytecode is compiled now, as pip does it: PYTHONDONTWRITEBYTECODE would forbid it later.
install.uv := $(install.pip) uv && "$(BIN)/uv" pip install -q -p $(PY) -c constraints.txt \
	--compile-bytecode
# What a chapter's output depends on. With the folders, a deleted file counts too.
# The top ones are left out: `perf` would name the target, and run the benchmarks.
BOOK_INPUTS := $(shell find src reference perf -mindepth 1 -name __pycache__ -prune -o -print)
BOOK_INPUTS += $(wildcard book/*.py book/*/*.py book/recorded/* book/logs/*)

.PHONY: help book lab test test-book lint format perf claims setup pins clean

help:
	@echo "make book       build the book"
	@echo "make lab        open the chapters in JupyterLab; your work stays in $(NOTEBOOKS)/"
	@echo "make test       run the tests; options go in ARGS, as in ARGS='-k concat'"
	@echo "make test-book  build the book, and open every page in a browser"
	@echo "make lint       check style, types and the direction of imports"
	@echo "make format     fix the style"
	@echo "make perf       race oneDNN and record the results; see ARGS=--help"
	@echo "make claims     build the book on an idle machine, and record its timings"
	@echo "make setup      only install; each target above installs what it needs"
	@echo "make pins       refresh constraints.txt"
	@echo "make clean      remove the built book and all downloads but $(VENV)"

book: $(VENV)/.with-book book/_build/.inputs
	@$(PY) scripts/native.py opencl
	"$(BIN)/jupyter-book" build book --all --quiet --warningiserror --nitpick --keep-going
	@echo "The book is at $(CURDIR)/book/_build/html/index.html"

lab: $(VENV)/.with-notebooks
	@$(PY) scripts/native.py opencl
	"$(BIN)/tilebook" notebooks "$(NOTEBOOKS)"
	cd "$(NOTEBOOKS)" && "$(BIN)/jupyter" lab index.ipynb $(ARGS)

test: $(VENV)/.with-dev
	@$(PY) scripts/native.py opencl onednn oclgrind chromium
	$(PY) -m pytest -q -n auto --maxprocesses 8 $(ARGS)

test-book: book $(VENV)/.with-dev
	@$(PY) scripts/native.py chromium
	$(PY) -m pytest -q -n auto --maxprocesses 4 \
		tests/site tests/notebooks/test_course.py tests/test_install.py $(ARGS)

lint: $(VENV)/.with-dev
	"$(BIN)/ruff" check .
	"$(BIN)/ruff" format --check .
	"$(BIN)/mypy"
	"$(BIN)/lint-imports"

format: $(VENV)/.with-dev
	"$(BIN)/ruff" check --fix-only .
	"$(BIN)/ruff" format .

# Left set, these two would tune NumPy's BLAS for another processor.
perf: $(VENV)/.with-perf
	@$(PY) scripts/native.py opencl onednn clblast
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(PY) -m perf $(ARGS)

claims:
	rm -rf book/_build book/recorded/claims.json
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE TILEBOOK_RECORD_CLAIMS=1 $(MAKE) book

setup: $(VENV)/.with-dev $(VENV)/.with-book
	@$(PY) scripts/native.py opencl onednn oclgrind chromium

pins: $(VENV)/.with-dev
	"$(BIN)/uv" pip compile -q pyproject.toml --all-extras --universal --upgrade \
		--python-version 3.11 --no-header --no-annotate -o constraints.txt

clean:
	rm -rf book/_build .cache

$(VENV)/bin/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
		{ echo "Python 3.11 or later is needed: make PYTHON=python3.12"; exit 1; }
	$(PYTHON) -m venv $(VENV)

$(VENV)/.with-%: pyproject.toml constraints.txt | $(VENV)/bin/pip
	$(install.$(INSTALLER)) -e '.[$*]'
	@touch $@

# The execution cache sees only the text of cells, so new code or results must empty it.
book/_build/.inputs: $(BOOK_INPUTS) constraints.txt
	rm -rf book/_build
	@mkdir -p $(@D) && touch $@
