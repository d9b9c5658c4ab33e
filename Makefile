# Each target first sets up the virtual environment that it needs.
PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin

ON = UV=$(abspath $(BIN))/uv tests/platforms/on
SPREAD = --numprocesses auto --dist worksteal
SWEEP = tests/compiler/test_targets.py
PROGRAMS ?= 44

.PHONY: demo browsers lint test lint-scripts test-newest test-targets bench install-test reference
.PHONY: test-platforms test-wheels test-colab test-oldest test-windows test-arm

demo: $(VENV)/.data
	$(BIN)/python examples/demo.py

# After this, `make test` also tries the pages, in those of chromium and firefox-esr that are on the PATH.
browsers: $(VENV)/.browsers

lint: $(VENV)/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test: lint
	$(BIN)/pytest $(SPREAD)

# From here to test-arm, they need micromamba. The top of tests/platforms/on says what else.
lint-scripts: $(VENV)/linters
	$</bin/shellcheck .ci/run tests/platforms/on
	$</bin/actionlint -shellcheck $</bin/shellcheck

test-newest: $(VENV)/.test
	$(ON) newest -m pytest $(SPREAD) tests/compiler tests/training

# llvmlite 0.44 has LLVM 15, 0.45 to 0.47 have LLVM 20, and the next have LLVM 22.
test-targets: export TINYGRAD_EDU_PROGRAMS = $(PROGRAMS)
test-targets: $(VENV)/.test
	$(BIN)/pytest $(SPREAD) $(SWEEP)
	$(ON) llvmlite-0.45 -m pytest $(SPREAD) $(SWEEP)
	$(ON) llvmlite-0.44 -m pytest $(SPREAD) $(SWEEP)

test-platforms: test-wheels test-colab test-oldest test-windows test-arm

test-wheels: $(VENV)/.test
	$(BIN)/pytest $(SPREAD) tests/platforms/check_wheels.py

test-colab: $(VENV)/.test
	$(ON) colab -m pytest $(SPREAD) tests/platforms/check_colab.py tests/compiler tests/training

test-oldest: $(VENV)/.test
	$(ON) oldest -m pytest $(SPREAD)

# Emulation is slow, so it gets the tests that concern the processor or the system.
test-windows test-arm: test-%: $(VENV)/.test
	$(ON) $* -m pytest $(SPREAD) tests/compiler --ignore $(SWEEP) tests/training/test_fit.py \
		tests/checkpoints tests/viz/test_draw_model.py tests/platforms

bench: $(VENV)/.data $(VENV)/.peers
	$(BIN)/python -m tests.benchmarks $(ARGS)

install-test: $(VENV)/.test
	$(BIN)/pytest tests/install/check_install.py

reference: $(VENV)/.test
	$(BIN)/python docs/make_reference.py

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/linters: | $(BIN)/python
	micromamba create --quiet --yes --prefix $(abspath $@) --channel conda-forge actionlint shellcheck

$(VENV)/.%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
