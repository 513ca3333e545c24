PYTHON ?= python3
export PATH := $(CURDIR)/.venv/bin:$(PATH)
BIN := .venv/bin

.PHONY: install study study-pde reproduce quick test test-slow bench

install: .venv/installed

# pip compiles on one core, and compileall on all. Like pip, it skips the files that do not compile.
.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --no-compile --constraint constraints.txt --editable '.[dev]'
	$(BIN)/python -m compileall -qq -j 0 .venv/lib || true
	touch $@

study: install
	$(BIN)/snakemake --cores all --resources gpu=1

study-pde: install
	cd studies/pde && ../../$(BIN)/snakemake --cores all --resources gpu=1

reproduce: install
	$(BIN)/pinn-priors reproduce $(EXPERIMENTS)

quick: install
	test -e quick/params.yaml || $(BIN)/pinn-priors init quick
	cd quick && ../$(BIN)/snakemake --resources gpu=1
	@echo "Figures, tables and paper.pdf are in quick/reports"

test: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/snakefmt --check Snakefile workflow
	$(BIN)/mypy --num-workers 2
	$(BIN)/lint-imports
	$(BIN)/python -m compileall -q -j 0 src
	$(BIN)/pytest --numprocesses 2 --dist worksteal

test-slow: install
	$(BIN)/pytest --numprocesses 2 -m slow

# scimba, a peer of the part `race`, has its own environment, so that it cannot change our versions.
.venv/scimba/installed: benchmarks/scimba_requirements.txt constraints.txt
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --constraint constraints.txt --requirement $<
	$(@D)/bin/pip install --quiet --no-deps scimba==1.4.1
	touch $@

bench: install .venv/scimba/installed
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[bench]'
	$(BIN)/python benchmarks/run.py $(PARTS)
