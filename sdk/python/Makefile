# Lints all of the repository's Python and runs the SDK's unit tests, with the example's tools.
EXAMPLE := ../../examples/python
BIN := $(EXAMPLE)/.venv/bin
APPS := $(wildcard ../../examples/*/app.py ../../tests/*/app.py)
export PYTHONDONTWRITEBYTECODE := 1

.PHONY: check
check:
	$(MAKE) -C $(EXAMPLE) bindings .venv/requirements-lint.txt
	$(BIN)/ruff format --check
	$(BIN)/ruff check
	$(BIN)/mypy
	$(BIN)/ruff format --check --config pyproject.toml $(APPS)
	$(BIN)/ruff check --config pyproject.toml $(APPS)
	$(foreach app,$(APPS),$(BIN)/mypy $(app) &&) true
	PYTHONPATH=$(EXAMPLE)/bindings $(BIN)/python -m unittest discover --start-directory tests
