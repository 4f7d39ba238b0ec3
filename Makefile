# Every target sets up what it needs in .venv. PYTHON chooses the interpreter.
PYTHON ?= python3
BIN := .venv/bin
# Compiling only the modules that get imported saves minutes, provided that the result is kept.
unexport PYTHONDONTWRITEBYTECODE
INSTALL := $(BIN)/python -m pip install --quiet --no-compile
BUILD_INPUTS := pyproject.toml setup.py $(wildcard dataflow/kernels/c/*/*)

.PHONY: demo test lint wheel clean

# Runs without the C kernels too, and tries to build them again the next time.
demo: .venv/package
	$(BIN)/dataflow run $(FOLDER)

test: .venv/development
	$(BIN)/python -m pytest -n 2 --dist worksteal -rfEs $(ARGS)

lint: .venv/development
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy -p dataflow
	$(BIN)/lint-imports

wheel:
	scripts/build-wheel $(PYTHON) dist

clean:
	rm -rf .venv build dist *.egg-info dataflow/kernels/*.so

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 10))' || \
	    { echo "Python 3.10 or later is needed. Name it with: make PYTHON=python3.12"; exit 1; }
	@$(PYTHON) -m venv .venv || { echo "On Debian or Ubuntu: apt install python3-venv"; exit 1; }

.venv/package: $(BUILD_INPUTS) | $(BIN)/pip
	$(INSTALL) --editable .
	@if scripts/check-toolchain $(BIN)/python; then touch $@; fi

.venv/development: $(BUILD_INPUTS) | $(BIN)/pip
	@scripts/check-toolchain $(BIN)/python
	@echo "Installing the test tools. The first time takes minutes, since PyTorch is among them."
	DATAFLOW_REQUIRE_KERNELS=1 $(INSTALL) --editable '.[test,lint]'
	@touch $@ .venv/package
