PYTHON ?= python3
BIN := .venv/$(if $(filter Windows_NT,$(OS)),Scripts,bin)

.PHONY: demo test test-bounds check bench

demo: .venv/installed
	$(BIN)/steepest demo

test: .venv/installed-test
	$(BIN)/python -m pytest -q -n 2

# The loops check every access. `make test-bounds TESTS=tests` runs the whole suite that way.
TESTS ?= tests/native/test_passes.py tests/estimators/test_online.py tests/estimators/test_margins.py tests/unsupervised \
	tests/test_released_models.py
test-bounds: .venv/installed-test
	STEEPEST_CHECK_BOUNDS=1 $(BIN)/python -m pytest -q -n 2 $(TESTS)

check: .venv/installed-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/installed-test .venv/installed-bench
	$(BIN)/python -m benchmarks $(CASES)

.venv/pyvenv.cfg:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | .venv/pyvenv.cfg
	$(BIN)/python -m pip install --quiet --editable .
	@echo > $@

.venv/installed-%: pyproject.toml | .venv/pyvenv.cfg
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	@echo > $@
