PYTHON ?= python3
BIN := .venv/bin
PYTEST := $(BIN)/pytest --dist loadfile
# Python compiles the modules that are imported, a small part of those installed.
PIP_INSTALL := $(BIN)/pip install --quiet --disable-pip-version-check --no-compile

# The tests start many processes, and without cached bytecode each would compile its imports again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run test test-unit lint lint-numpy

run: .venv/installed
	$(BIN)/vintage-audit serve

# Modules are scheduled in collection order, so the long browser modules start first.
# The third process uses the time that browser tests spend waiting. Background jobs lower their own
# priority, and the other tests would starve them unless all run at the lowest.
test: .venv/installed-dev
	@command -v "$${CHROMIUM:-chromium}" >/dev/null || command -v chromium-headless-shell >/dev/null \
		|| $(BIN)/playwright install chromium --no-shell \
		|| echo "No Chromium could be installed, so the browser tests will be skipped."
	nice -n 19 $(PYTEST) -n 3 --no-loadscope-reorder

test-unit: .venv/installed-dev
	$(PYTEST) -n 2 tests/unit

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	MYPYPATH=stubs $(BIN)/mypy
	$(BIN)/lint-imports

# With NumPy's own stubs, which also check the calls into NumPy, mypy takes minutes without a cache.
lint-numpy: .venv/installed-dev
	$(BIN)/mypy --cache-dir .mypy_cache/numpy

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: requirements.txt pyproject.toml | $(BIN)/pip
	$(PIP_INSTALL) -r requirements.txt -e .
	touch $@

.venv/installed-dev: .venv/installed requirements-dev.txt
	$(PIP_INSTALL) -r requirements-dev.txt
	touch $@
